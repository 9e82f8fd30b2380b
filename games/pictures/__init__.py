"""Pictures of board and card games for vision models.

A picture is drawn from one seat's view and from nothing else, so it shows no more than that seat
may know.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from games.pictures import boards, cards, hanabi
from games.pictures.canvas import Canvas
from games.pictures.png import as_png
from games.planning import Planned
from games.registry import make, rules_of
from games.rules import View
from games.stock.described import DescribedEnv
from games.wrapper import Wrapper, unwrapped

__all__ = ["has_picture", "image_in", "is_drawn", "picture", "undrawn_lines"]

_DRAWINGS: dict[str, Callable[[View], Canvas]] = {
    "tic_tac_toe": boards.tic_tac_toe,
    "connect_four": boards.connect_four,
    "chess": boards.chess,
    "go": boards.go,
    "kuhn_poker": cards.kuhn_poker,
    "kuhn_match": cards.kuhn_match,
    "leduc_poker": cards.leduc_poker,
    "liars_dice": cards.liars_dice,
    "tiny_hanabi": cards.tiny_hanabi,
    "leduc_holdem": cards.holdem,
    "texas_holdem": cards.holdem,
    "texas_holdem_no_limit": cards.holdem,
    "mini_hanabi": hanabi.hanabi,
    "simple_hanabi": hanabi.hanabi,
    "hanabi": hanabi.hanabi,
}


def picture(game: str, view: Mapping[str, Any], image: Any = None) -> bytes | None:
    """A seat's picture as a PNG file's bytes, or None if there is none at this turn.

    `image` is what the seat's observation has under that key, if anything, and comes first.
    """
    if image is not None:
        return as_png(image)
    drawing = _drawing(game, view)
    return as_png(drawing(dict(view)).image()) if drawing else None


def is_drawn(game: str, view: Mapping[str, Any]) -> bool:
    """Whether this view has a picture even if the observation has no image."""
    return _drawing(game, view) is not None


def undrawn_lines(game: str, view: Mapping[str, Any]) -> list[str]:
    """What a game's options add to a seat's text, such as a plan or a goal. No picture shows it."""
    if not isinstance(rules := rules_of(game), Wrapper):
        return []
    drawn = unwrapped(rules).render(dict(view)).splitlines()
    return [line for line in rules.render(dict(view)).splitlines() if line not in drawn]


@cache
def has_picture(game: str) -> bool:
    """Whether a game is drawn here, or its observations have an image of their own."""
    if is_drawn(game, {}):
        return True
    env = make(game)
    with suppress(Exception):  # A user's game need not declare its spaces.
        if "image" in env.observation_space(env.possible_agents[0]).spaces:
            return True
    rules = rules_of(game)
    if isinstance(rules, Planned) and isinstance(env, DescribedEnv):
        env = DescribedEnv(rules.game)  # With planning, the first turn comes before the deal.
    env.reset(seed=0)
    return image_in(env.last()[0]) is not None


def image_in(observation: Any) -> Any:
    """The image that a game supplies with an observation, or None."""
    return observation.get("image") if isinstance(observation, Mapping) else None


def _drawing(game: str, view: Mapping[str, Any]) -> Callable[[View], Canvas] | None:
    is_dealt = "planning_round" not in view
    return _DRAWINGS.get(rules_of(game).name) if is_dealt else None
