"""The options that are no game's own. Each puts a wrapper round the game."""

from collections.abc import Mapping
from typing import Any

from games.errors import InputError
from games.other_play import OtherPlay
from games.planning import Planned
from games.rules import Game
from games.specs import validate
from games.subgoals import Subgoals
from games.tasks import Tasks
from games.wrapper import Wrapper

WRAPPERS: dict[str, type[Wrapper[Any]]] = {
    "other_play": OtherPlay,
    "task_moves": Tasks,
    "subgoals": Subgoals,
    "planning": Planned,
}
"""The innermost comes first."""


def wrapped(game: Game[Any], options: Mapping[str, object], where: str) -> Game[Any]:
    """`game` with those of these options that are switched on."""
    for key, wrapper in WRAPPERS.items():
        if key in options:
            if games := wrapper.refusal(game):
                raise InputError(f"{where}: {key} is for {games}")
            outer = validate(wrapper, {"game": game, key: options[key]}, where)
            game = outer if getattr(outer, key) else game
    return game
