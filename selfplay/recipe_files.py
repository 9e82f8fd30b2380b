"""Reads a recipe: a shipped one or a TOML file, with some of its keys replaced."""

import logging
import tomllib
from collections import ChainMap
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import games
from agents.prompts.samples import sample_turns
from agents.registry import parse_spec
from arena.store import open_run
from arena.toml_file import parse_toml, read_toml
from games import InputError
from games.errors import unknown
from games.specs import Options, validate
from selfplay.parts import Mix
from selfplay.recipe import Recipe, make_recipe
from selfplay.rollouts.survey import size_of
from selfplay.upgrade import former_readings, upgraded

_SHIPPED = Path(__file__).parent / "recipes"
_DEFAULTS = "rae"
"""The recipe that a file extends unless it says otherwise."""
_FACTS = ("kind", "size")
"""What a `when` table may ask about the games, beside the keys."""
_log = logging.getLogger("selfplay")


class _Games(Options):
    """The one key that is needed to work out the others."""

    games: Mix


def recipes() -> dict[str, str]:
    """The recipes that ship with the package, and what each is for."""
    return {path.stem: read_toml(path)["description"] for path in sorted(_SHIPPED.glob("*.toml"))}


def load_recipe(
    source: str | Path, overrides: Mapping[str, Any], out: str | Path | None = None
) -> Recipe:
    """The recipe with `overrides`. A key of the user's that has no effect gets a warning.

    If the run in `out` began when this recipe meant something else, it keeps that meaning.
    """
    stored, where = _stored_settings(out), f"recipe {source}"
    is_shipped = _is_name(source)
    if is_shipped and stored and str(source) not in recipes():
        raise InputError(
            f"{unknown('recipe', str(source), recipes())} To continue {out} with the settings "
            "that it has stored, name no recipe."
        )
    layers = _layers(source)
    keys, recipe = _keys(layers, overrides, where), None
    for former in former_readings(str(source) if is_shipped else None, layers[0]) if stored else ():
        recipe = recipe or _if_it_began_the_run(_keys([former], overrides, where), keys, stored)
    recipe = recipe or make_recipe(keys, where)
    own = {} if is_shipped else _with_conditional_keys(layers[0], keys, where, fixed=overrides)
    for key in {**own, **overrides}:
        if needed := recipe.why_unused(key):
            _log.warning("Warning: %s has no effect in this run; it needs %s.", key, needed)
    if "games" in overrides and "baselines" not in overrides:
        return recipe.model_copy(update={"baselines": _fitting_baselines(recipe)})
    return recipe


def _is_name(source: str | Path) -> bool:
    path = Path(source).expanduser()
    return path.suffix.lower() != ".toml" and not path.is_file()


def _layers(source: str | Path) -> list[dict[str, Any]]:
    """A recipe as it is written, then the one that it extends, and so on."""
    layers, files = [], set[Path]()
    while True:
        if _is_name(source) and str(source) not in recipes():
            raise unknown("recipe", str(source), recipes())
        file = _SHIPPED / f"{source}.toml" if _is_name(source) else Path(source).expanduser()
        if file.resolve() in files:
            raise InputError(f"the recipe {source} extends itself")
        files.add(file.resolve())
        layers.append(read_toml(file))
        if (base := layers[-1].get("extends", _DEFAULTS)) is False:
            return layers
        if not isinstance(base, str):
            raise InputError(f"{file}: extends takes a recipe's name, a file or false")
        source = base if base in recipes() else file.parent / Path(base).expanduser()
        source = base if _is_name(source) else source


def _keys(
    layers: Sequence[Mapping[str, Any]], overrides: Mapping[str, Any], where: str
) -> dict[str, Any]:
    """The keys in effect. `overrides` overrule each layer, and each layer those after it."""
    plain = ChainMap(dict(overrides), *map(dict, layers))
    if "games" not in plain:
        raise InputError(f"{where} names no game; give one with --game, or as the key `games`")
    keys = dict(overrides)
    mix = validate(_Games, {"games": plain["games"]}, where).games
    played = [games.info(spec) for spec in mix]
    if "mode" not in plain and any(turn.talk for game in played for turn in sample_turns(game)):
        keys["mode"] = "reason"  # A model that only chooses would be mute.
    kinds = {game.kind for game in played}
    facts: dict[str, Any] = {"kind": kinds.pop() if len(kinds) == 1 else None}
    if any("size" in layer.get("when", ()) for layer in layers):
        facts["size"] = size_of(mix)
    for at, layer in enumerate(layers):
        values = ChainMap(facts, keys, *map(dict, layers[at:]))
        own = _with_conditional_keys(layer, values, where, fixed=keys)
        if "warm_start" in keys:  # A teacher from a `when` table only stands in for that run.
            own["warm_start_agent"] = layer.get("warm_start_agent")
        if "prompt" in keys or keys.get("whitening") or keys.get("adapter") == "answer":
            # Each of these holds the run to one prompt.
            own.pop("wordings", None)
            own.pop("unseen_wordings", None)
        keys = own | keys
    return keys | {"description": ChainMap(dict(overrides), dict(layers[0])).get("description", "")}


def _with_conditional_keys(
    written: Mapping[str, Any], values: Mapping[str, Any], where: str, fixed: Container[str]
) -> dict[str, Any]:
    """A table `[when.KEY.VALUE]` replaces keys of the file where the run has that value.

    An earlier table's keys count for the later ones, unless they are `fixed` in `values`.
    """
    keys = {key: value for key, value in written.items() if key not in ("when", "extends")}
    try:
        for key, tables in written.get("when", {}).items():
            if key not in Recipe.model_fields and key not in _FACTS:
                raise InputError(f"{where}: when: {unknown('option', key, Recipe.model_fields)}")
            given = values.get(key, getattr(Recipe.model_fields.get(key), "default", None))
            value = given if key in fixed else keys.get(key, given)
            keys = {**keys, **tables.get(str(value).lower(), {})}
    except (AttributeError, TypeError):
        raise InputError(f"{where}: `when` holds only tables such as [when.mode.reply]") from None
    return keys


def _stored_settings(out: str | Path | None) -> dict[str, Any]:
    # Without a run, training begins one; and it reports a damaged one itself.
    with suppress(InputError):
        if out is not None:
            with open_run(out) as run:
                return upgraded(run.settings()) if run.settings() else {}
    return {}


def _if_it_began_the_run(
    former: Mapping[str, Any], present: Mapping[str, Any], stored: Mapping[str, Any]
) -> Recipe | None:
    """The recipe of the `former` keys, if the run has its values wherever today's differ."""
    with suppress(InputError):
        recipe = make_recipe(former, "")
        own = recipe.identity()
        if all(own[key] == stored.get(key) for key in own if former.get(key) != present.get(key)):
            return recipe
    return None


def _fitting_baselines(recipe: Recipe) -> tuple[str, ...]:
    """A recipe's baselines were chosen for its own games. These can play some of the given ones."""
    played = [games.info(spec) for spec in (*recipe.games, *recipe.held_out)]
    fitting = tuple(
        spec
        for spec in recipe.baselines
        if not all(parse_spec(spec).settings.refusal(game) for game in played)
    )
    return ("random",) if recipe.baselines and not fitting else fitting


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`key=value` pairs. A list or table is written as in TOML; text needs no quotes."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes key=value, not {assignment!r}")
        try:
            overrides[key] = parse_toml(f"value = {value}", f"--set {key}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = value
    return overrides
