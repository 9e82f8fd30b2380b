"""From a `py:` or `pettingzoo:` spec to an environment that the runner can play."""

import importlib
import inspect
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pettingzoo
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from games.env import GameEnv
from games.errors import InputError, unknown
from games.options import wrapped
from games.rules import Game
from games.specs import literal, load_object, locate, split_spec, validate
from games.stock.classic import CLASSIC, recognised
from games.stock.described import DescribedEnv, DescribedGame, Description, OwnGame
from games.stock.isolation import Isolation

SCHEMES = ("py", "pettingzoo")
_OUR_OPTIONS = (*Description.model_fields, "planning")
_OUR_METADATA = ("kind", "version", "rules", "return_range")
_EXAMPLES = {"kind": "kind=zero-sum", "return_range": "return_range=[-1,1]"}


@dataclass(frozen=True, slots=True)
class Loaded:
    """A game that code from outside this project implements."""

    factory: Callable[[], AECEnv]
    rules: Callable[[], Game[Any]]
    """Gives the same game as functions of a state, for playing a match back and searching it."""


def classic_game(head: str, options: Mapping[str, str]) -> Game[Any] | None:
    """The rules of a classic game that is written with none but its own options, or else None."""
    if head not in CLASSIC or options.keys() & _OUR_OPTIONS:
        return None
    return validate(CLASSIC[head], options, head)


def requoted(options: Mapping[str, str]) -> dict[str, str]:
    """Options as a spec must write them: in quotes, where they would not be read back without."""

    def written(value: str) -> str:
        with suppress(InputError):
            if split_spec(f"game,option={value}")[1] == {"option": value}:
                return value
        return f'"{value}"'

    return {key: written(value) for key, value in options.items()}


def is_module(source: str) -> bool:
    """Whether the `SOURCE` of `py:SOURCE:NAME` names a module, and not a file."""
    return all(map(str.isidentifier, source.split("."))) and not (
        source.endswith(".py") or locate(source).is_file()
    )


def load(spec: str) -> Loaded:
    """The game of a `py:` or `pettingzoo:` spec. This runs the code that the spec names."""
    head, written = split_spec(spec)
    source, _, _ = head.removeprefix("py:").rpartition(":")
    if head.startswith(("pettingzoo:", "py:pettingzoo.")):  # Trying one would open its window.
        _refuse_windows(written.get("render_mode"), head)
    if head.startswith("py:") and not is_module(source):
        # The file may seed a generator or set up logging for the user's whole program.
        load_object(head.removeprefix("py:"))
    try:
        with Isolation(0).entered(), warnings.catch_warnings(action="ignore"):
            return _load(head, written)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{spec} makes no environment: {type(error).__name__}: {error}") from error


def _load(head: str, written: dict[str, str]) -> Loaded:
    maker = _maker(head)
    arguments = {key: literal(value) for key, value in written.items()}
    # A game with our whole interface gets every option, even one that is named like ours.
    with suppress(Exception):
        if _has_our_interface(maker(**arguments)):
            as_it_is = partial(maker, **arguments)
            return Loaded(as_it_is, partial(_own_game, as_it_is, head))
    _refuse_windows(written.get("render_mode"), head)
    ours = (arguments.keys() & _OUR_OPTIONS) - inspect.signature(maker).parameters.keys()
    given = {key: written[key] if key == "rules" else arguments[key] for key in ours}
    factory = partial(maker, **{key: arguments[key] for key in arguments.keys() - ours})
    planning = given.pop("planning", None)
    env = factory()
    game: Game[Any] | None = None if "moves" in given else recognised(env, head)
    make: Callable[[Game[Any]], AECEnv] = DescribedEnv
    if game is None:
        game = _described(factory, env, given, head)
    else:
        facts = validate(Description, _facts(GameEnv(game).metadata) | given, head)
        make = partial(_classic_env, facts.model_dump(include=set(given)))
    if planning is not None:
        game = wrapped(game, {"planning": planning}, head)
    return Loaded(partial(make, game), lambda: game)


def _refuse_windows(render_mode: object, head: str) -> None:
    if render_mode == "human":
        raise InputError(f"{head}: render_mode=human would open a window for every match")


def _own_game(factory: Callable[[], Any], head: str) -> OwnGame:
    description = validate(Description, _facts(factory().metadata) | {"moves": ()}, head)
    return OwnGame(factory=factory, description=description)


def _classic_env(metadata: dict[str, Any], game: Game[Any]) -> AECEnv:
    env = GameEnv(game)
    env.metadata.update(metadata)
    return env


def _maker(head: str) -> Callable[..., Any]:
    """The function that makes the environment."""
    scheme, _, reference = head.partition(":")
    if scheme == "pettingzoo":
        return _registered(reference)
    source, _, name = reference.rpartition(":")
    if not (name and is_module(source)):
        return load_object(reference)
    try:
        module = importlib.import_module(source)
    except ImportError as error:
        is_classic = source.startswith("pettingzoo.classic.") and "pettingzoo" not in str(error)
        advice = "; install it with: pip install 'pettingzoo[classic]'" * is_classic
        raise InputError(f"{head}: {source} cannot be imported: {error}{advice}") from error
    if not hasattr(module, name):
        raise InputError(f"{source}: {unknown('name', name, filter(str.islower, dir(module)))}")
    return getattr(module, name)


def _registered(name: str) -> Callable[..., Any]:
    """The maker of an environment in PettingZoo's registry, by an id such as `sisl/pursuit_v6`."""
    registered = {**pettingzoo.parallel_registry, **pettingzoo.aec_registry}
    by_name = {"_v".join(key.rsplit("-v", 1)): entry for key, entry in registered.items()}
    if name not in by_name:
        raise unknown("PettingZoo game", name, by_name)
    entry = by_name[name]
    if isinstance(entry.entry_point, str):
        try:
            importlib.import_module(entry.entry_point.partition(":")[0])
        except ImportError as error:
            raise InputError(
                f"pettingzoo:{name} needs more packages ({error}). Install them with: "
                f"pip install 'pettingzoo[{entry.namespace}]'"
            ) from error
    return entry.make


def _has_our_interface(env: Any) -> bool:
    if isinstance(env, ParallelEnv) or not all(key in env.metadata for key in _OUR_METADATA):
        return False
    try:
        env.reset(seed=0)
        observation, *_, info = env.last()
    except Exception:
        return True  # Its matches are voided with the error, which is the best report of it.
    is_dict = isinstance(observation, Mapping)
    return (is_dict and "text" in observation) or "moves" in info


def _facts(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {key: metadata[key] for key in Description.model_fields if key in metadata}


def _described(
    factory: Callable[[], Any], env: Any, given: dict[str, Any], head: str
) -> DescribedGame:
    """An environment as a game, or the reason why it cannot be played."""
    if not getattr(env, "possible_agents", None):
        made = type(env).__name__
        raise InputError(f"{head} makes no environment: a {made} has no possible_agents")
    _refuse_windows(getattr(env, "render_mode", None), head)
    for agent in env.possible_agents:
        if not isinstance(space := env.action_space(agent), spaces.Discrete):
            raise InputError(
                f"{head} cannot be played: the actions of {agent} are a {type(space).__name__}, "
                "and only a Discrete space gives a list of moves to choose from"
            )
    facts = _facts(getattr(env, "metadata", {})) | given
    if missing := [key for key in _EXAMPLES if key not in facts]:
        examples = ",".join(_EXAMPLES[key] for key in missing)
        raise InputError(
            f"{head}: the environment's metadata has no {' and no '.join(map(repr, missing))}. "
            f"Add that to the game as options, such as ,{examples}"
        )
    description = validate(Description, facts, head)
    if isinstance(env, ParallelEnv):
        if description.perfect_information:
            raise InputError(f"{head}: moves that are made at once are not perfect information")
        factory = partial(_in_turns, factory)
    game = DescribedGame(factory=factory, description=description)
    if description.moves and len(description.moves) != game.action_count:
        count = len(description.moves)
        raise InputError(f"{head}: moves has {count} names for {game.action_count} actions")
    _check_deals(game, head)
    return game


def _in_turns(factory: Callable[[], Any]) -> AECEnv:
    """A parallel environment, which is stepped only when all its seats have chosen."""
    env = factory()
    for optional, default in (("metadata", {}), ("render_mode", None)):
        if not hasattr(env, optional):  # The wrapper needs them.
            setattr(env, optional, default)
    return parallel_to_aec_wrapper(env)


def _check_deals(game: DescribedGame, head: str) -> None:
    try:
        views = [game.view(game.start(0), None) for _ in range(3)]
    except Exception as error:
        raise InputError(f"{head} cannot be played: {type(error).__name__}: {error}") from error
    if any(view != views[0] for view in views):
        raise InputError(
            f"{head} cannot be played: reset(seed) starts differently for the same seed, so its "
            "matches would neither pair nor replay"
        )
