"""From a game's spec to its environment and the facts about it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, get_args

import pettingzoo
from pettingzoo import AECEnv

from games.env import GameEnv
from games.errors import InputError, unknown
from games.library import GAMES
from games.library.any_openspiel import AnyOpenSpiel
from games.options import WRAPPERS, wrapped
from games.rules import Game, Kind
from games.specs import refuse_untrusted, split_spec, validate
from games.stock import loading
from games.stock.classic import CLASSIC
from games.textarena.game import TextArenaGame
from games.wrapper import unwrapped

_LOADERS: dict[str, type[Game[Any]]] = {"openspiel": AnyOpenSpiel, "textarena": TextArenaGame}
"""For each `PREFIX:` of a spec, the rules whose field `game_string` takes what follows it."""
# Text parameters can name files, and large numbers can fill the memory.
_PLAIN_OPENSPIEL = re.compile(
    r"openspiel:\w+(\((\w+=(-?\d{1,2}(\.\d+)?|[Tt]rue|[Ff]alse)(, ?|(?=\))))*\))?(,opening=\d+)?"
)


@dataclass(frozen=True, slots=True)
class GameInfo:
    """The facts about a game that are known without playing it."""

    spec: str
    """The spec with default options left out and the rest sorted: one spelling per game."""
    name: str
    kind: Kind
    version: str
    players: int
    rules: str
    return_range: tuple[float, float]
    perfect_information: bool
    has_chance: bool

    @property
    def competitive(self) -> bool:
        return self.kind in ("zero-sum", "hidden-role")


def names() -> list[str]:
    """The built-in games, without any whose extra is not installed."""
    return [name for name, game in GAMES.items() if game.is_installed()]


def is_plain(spec: str) -> bool:
    """Whether it names a built-in or classic game, or an OpenSpiel one with harmless parameters."""
    return spec.partition(",")[0] in (*GAMES, *CLASSIC) or bool(_PLAIN_OPENSPIEL.fullmatch(spec))


def make(spec: str) -> AECEnv:
    """A new environment for a built-in game's name, or for a spec such as `py:FILE:FACTORY`."""
    return _resolve(spec)[1]()


@cache
def info(spec: str) -> GameInfo:
    """What a game is, without playing it."""
    canonical, factory = _resolve(spec)
    try:
        env = factory()
        metadata, players = env.metadata, len(env.possible_agents)
    except Exception as error:
        raise InputError(f"{spec} makes no environment: {type(error).__name__}: {error}") from error
    for key in ("kind", "version", "rules", "return_range"):
        if key not in metadata:
            raise InputError(f"{spec}: the environment's metadata has no {key!r}")
    if not isinstance(metadata["rules"], str):
        raise InputError(f"{spec}: the rules must be one string")
    kind: Any = str(metadata["kind"]).replace("_", "-")
    if kind not in get_args(Kind):
        raise InputError(f"{spec}: {unknown('kind', kind, get_args(Kind))}")
    try:
        low, high = map(float, metadata["return_range"])
    except (TypeError, ValueError):
        low = high = 0.0
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{spec}: return_range must be two finite numbers, the lower one first")
    return GameInfo(
        spec=canonical,
        name=split_spec(canonical)[0],
        kind=kind,
        version=str(metadata["version"]),
        players=players,
        rules=metadata["rules"],
        return_range=(low, high),
        perfect_information=bool(metadata.get("perfect_information")),
        has_chance=bool(metadata.get("has_chance", True)),
    )


@cache
def definition(spec: str) -> Game[Any] | None:
    """The rules behind a built-in or loaded game. A user's environment has none."""
    refuse_untrusted(spec)
    head, options = split_spec(spec)
    scheme, _, argument = head.partition(":")
    if options.keys() & WRAPPERS and scheme != "py":
        own = [f"{k}={v}" for k, v in loading.requoted(options).items() if k not in WRAPPERS]
        game = definition(",".join([head, *own]))
        return game and wrapped(game, options, head)
    if scheme in loading.SCHEMES:
        return loading.classic_game(head, options)
    if scheme in _LOADERS:
        return validate(_LOADERS[scheme], {**options, "game_string": argument}, head)
    if head not in GAMES:
        raise unknown("game", head, GAMES)
    return validate(GAMES[head], options, head)


@cache
def rules_of(spec: str) -> Game[Any]:
    """The rules of any game, whatever code that runs. An environment gets an adapter."""
    return definition(spec) or loading.load(spec).rules()


def needs_text(spec: str) -> bool:
    """Whether some of a game's turns cannot be played by choosing among named moves."""
    return bool(_metadata(spec).get("needs_text"))


def has_examples(spec: str) -> bool:
    """Whether a game offers example texts on the turns that need text."""
    return bool(_metadata(spec).get("has_examples"))


@cache
def _metadata(spec: str) -> dict[str, Any]:
    return make(spec).metadata


def option_defaults(spec: str) -> dict[str, str]:
    """The options that a built-in game takes."""
    if (rules := definition(spec)) is None:
        return {}
    game = unwrapped(rules)
    # The other wrappers each serve one method of training.
    wrappers = (WRAPPERS[key] for key in ("other_play", "planning"))
    owners = [type(game), *(each for each in wrappers if not each.refusal(game))]
    fields = {key: field for owner in owners for key, field in owner.model_fields.items()}
    return {key: str(f.default).lower() for key, f in fields.items() if not f.is_required()}


@cache
def _resolve(spec: str) -> tuple[str, Callable[[], AECEnv]]:
    refuse_untrusted(spec)
    head, written = split_spec(spec)
    options: dict[str, Any] = written
    factory: Callable[[], AECEnv]
    if (game := definition(spec)) is None:
        options, factory = loading.requoted(written), loading.load(spec).factory
    else:
        options = game.model_dump(exclude_defaults=True, exclude={"game_string"})
        options = {key: str(value).lower() for key, value in options.items()}
        factory = partial(GameEnv, game)
    return ",".join([head, *(f"{key}={options[key]}" for key in sorted(options))]), factory


def _make_registered(name: str, **options: Any) -> AECEnv:
    return GameEnv(validate(GAMES[name], options, name))


for _name, _game in GAMES.items():
    pettingzoo.register(
        "aec", f"selfplay_arena/{_name}-v{_game.version}", partial(_make_registered, _name)
    )
