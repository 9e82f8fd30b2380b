"""Reads a recipe: a shipped one or a TOML file, with some of its keys replaced."""

import tomllib
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import games
from agents.prompts.samples import sample_turns
from agents.registry import parse_spec
from arena.store import open_run
from arena.toml_file import parse_toml, read_toml
from games import InputError
from games.errors import unknown
from games.specs import Options, validate
from selfplay.learning.options import is_pretrained
from selfplay.parts import Mix
from selfplay.recipe.conditions import check_tables, keys_of
from selfplay.recipe.keys import Recipe, make_recipe
from selfplay.rollouts.survey import size_of
from selfplay.upgrade import former_readings, upgraded

_SHIPPED = Path(__file__).parent / "shipped"
_DEFAULTS = "rae"
"""The recipe that a file extends unless it says otherwise."""

Keys = dict[str, Any]


class _Games(Options):
    """The one key that is needed to work out the others."""

    games: Mix


def recipes() -> dict[str, str]:
    """The recipes that ship with the package, and what each is for."""
    return {path.stem: read_toml(path)["description"] for path in sorted(_SHIPPED.glob("*.toml"))}


def load_recipe(
    source: str | Path, overrides: Mapping[str, Any], out: str | Path | None = None
) -> Recipe:
    """The recipe with `overrides`. A key that the user has set must have an effect.

    If the run in `out` began when this recipe meant something else, it keeps that meaning.
    """
    stored, where = _stored_settings(out), f"recipe {source}"
    name = str(source) if _is_name(source) else None
    if name and stored and name not in recipes():
        raise InputError(
            f"{unknown('recipe', name, recipes())} To continue {out} with the settings that it has "
            "stored, name no recipe."
        )
    layers = _layers(source)
    written = [layer for layer, _ in layers]
    (keys, by_layer), recipe = _keys(written, overrides, where), None
    for former in former_readings(name, written[0], _SHIPPED) if stored else ():
        earlier = upgraded(_keys([former], overrides, where)[0])
        recipe = recipe or _if_it_began_the_run(earlier, keys, stored)
    recipe = recipe or make_recipe(keys, where)
    check_effects(recipe, overrides, stored, where)
    for (layer, is_shipped), own in zip(layers, by_layer, strict=True):
        if not is_shipped:
            check_tables(layer, keys, where)
            idle = [key for key in own if recipe.why_unused(key)]
            check_effects(recipe, _idle_as_written(idle, layers, keys["games"]), stored, where)
    if "games" in overrides and "baselines" not in overrides:
        return recipe.model_copy(update={"baselines": _fitting_baselines(recipe)})
    return recipe


def check_effects(
    recipe: Recipe, keys: Iterable[str], stored: Mapping[str, Any], where: str
) -> None:
    """Refuse a key that cannot act, unless it is switched off or its run has begun with it."""
    values = recipe.model_dump(mode="json")
    for key in keys:
        if values[key] and values[key] != stored.get(key) and (needed := recipe.why_unused(key)):
            raise InputError(f"{where}: {key} would have no effect in this run. It needs {needed}.")


def _idle_as_written(idle: list[str], layers: list[tuple[Keys, bool]], played: Any) -> list[str]:
    """Without those of a file's keys that act until an override or a table of its own says no."""
    bare = [layer if is_shipped else layer | {"when": {}} for layer, is_shipped in layers]
    for written in ([layer for layer, _ in layers], bare):
        with suppress(InputError):
            if idle:
                recipe = make_recipe(_keys(written, {"games": played}, "")[0], "")
                idle = [key for key in idle if not recipe.in_use(key)]
    return idle


def names_games(source: str | Path) -> bool:
    return any("games" in layer for layer, _ in _layers(source))


def _is_name(source: str | Path) -> bool:
    path = Path(source).expanduser()
    return path.suffix.lower() != ".toml" and not path.is_file()


def _layers(source: str | Path) -> list[tuple[Keys, bool]]:
    """A recipe as it is written, then the one that it extends, and so on; and which are shipped."""
    layers, files = [], set[Path]()
    while True:
        if _is_name(source) and str(source) not in recipes():
            raise unknown("recipe", str(source), recipes())
        file = _SHIPPED / f"{source}.toml" if _is_name(source) else Path(source).expanduser()
        if file.resolve() in files:
            raise InputError(f"the recipe {source} extends itself")
        files.add(file.resolve())
        layers.append((read_toml(file), _is_name(source)))
        if (base := layers[-1][0].get("extends", _DEFAULTS)) is False:
            return layers
        if not isinstance(base, str):
            raise InputError(f"{file}: extends takes a recipe's name, a file or false")
        source = base if base in recipes() else file.parent / Path(base).expanduser()
        source = base if _is_name(source) else source


def _keys(
    layers: Sequence[Keys], overrides: Mapping[str, Any], where: str
) -> tuple[Keys, list[Keys]]:
    """The keys in effect, and those of each layer. It overrules later ones; `overrides`, all."""
    plain, keys, by_layer = ChainMap(dict(overrides), *layers), dict(overrides), []
    if "games" not in plain:
        raise InputError(f"{where} names no game; give one with --game, or as the key `games`")
    mix = validate(_Games, {"games": plain["games"]}, where).games
    played = [games.info(spec) for spec in mix]
    if "mode" not in plain and any(turn.talk for game in played for turn in sample_turns(game)):
        keys["mode"] = "reason"  # A model that only chooses would be mute.
    kinds = {game.kind for game in played}
    facts: Keys = {"kind": kinds.pop() if len(kinds) == 1 else None}
    facts["pretrained"] = is_pretrained(str(plain.get("model", "")))
    if any(isinstance(when := layer.get("when"), dict) and "size" in when for layer in layers):
        facts["size"] = size_of(mix)
    for at, layer in enumerate(layers):
        own = keys_of(layer, facts | keys, ChainMap(*layers[at + 1 :]), where)
        if "warm_start" in keys:  # A teacher from a `when` table only stands in for that run.
            own["warm_start_agent"] = layer.get("warm_start_agent")
        if "prompt" in keys or keys.get("whitening") or keys.get("adapter") == "answer":
            # Each of these holds the run to one prompt.
            own.pop("wordings", None)
            own.pop("unseen_wordings", None)
        by_layer.append(own)
        keys = own | keys
    keys["description"] = ChainMap(dict(overrides), layers[0]).get("description", "")
    return {key: _none_as_none(key, value) for key, value in keys.items()}, by_layer


def _none_as_none(key: str, value: Any) -> Any:
    """TOML has no null, so `none` switches off a number that may be absent."""
    kinds = get_args(getattr(Recipe.model_fields.get(key), "annotation", None))
    return None if value == "none" and type(None) in kinds and {int, float} & {*kinds} else value


def _stored_settings(out: str | Path | None) -> Keys:
    # Without a run, training begins one; and it reports a damaged one itself.
    with suppress(InputError):
        if out is not None:
            with open_run(out) as run:
                return upgraded(run.settings()) if run.settings() else {}
    return {}


def _if_it_began_the_run(former: Keys, present: Keys, stored: Keys) -> Recipe | None:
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


def parse_overrides(assignments: Iterable[str]) -> Keys:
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
