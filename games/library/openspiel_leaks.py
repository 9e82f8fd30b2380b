"""What OpenSpiel's text for a seat shows although the game's rules hide it."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Leak:
    """A part of a seat's text that is cut out."""

    games: str
    """A pattern for the game strings that have it. It also finds a game inside a wrapper."""
    text: re.Pattern[str]


_LEAKS = (
    # The number of tries by both seats, failed ones included. `reveal-numturns` asks for it.
    Leak(r"\bdark_hex\b(?!.*reveal-numturns)", re.compile(r"^\d+\n", re.MULTILINE)),
    # The opponent's failed tries. The ICC rules, which the game follows, do not announce them.
    Leak(r"\bkriegspiel\b", re.compile(r"^\? Illegal move\.\n", re.MULTILINE)),
    # The last field says whether the opponent's move failed.
    Leak(r"\brbc\b", re.compile(r" [i-]$")),
    # The fifty-move counter says whether the opponent's unseen move was a pawn's.
    Leak(r"\bdark_chess\b", re.compile(r" \d+(?= \d+$)")),
)


def leaks_of(game_string: str) -> list[Leak]:
    return [leak for leak in _LEAKS if re.search(leak.games, game_string)]
