"""Prioritised replay: positions from decisive matches, the rarest first."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from random import Random

from arena.records import Match
from games import GameInfo

Prefix = tuple[str, ...]

_RARITY_POWER = 0.6
_DEEPEST = 60


class Positions:
    """The positions that play has reached, each a seed and a prefix, with their visit counts."""

    def __init__(self, game: GameInfo) -> None:
        self._has_chance = game.has_chance
        self._visits: Counter[tuple[int, Prefix]] = Counter()
        self._decisive: dict[tuple[int, Prefix], None] = {}

    def add(self, matches: Iterable[Match]) -> None:
        for match in matches:
            # A position holds moves only, so it ends before the first word is spoken.
            silent = takewhile(lambda turn: turn.move and not turn.message, match.turns[:-1])
            moves = (*match.prefix, *(str(turn.move) for turn in silent))[:_DEEPEST]
            for length in range(max(1, len(match.prefix)), len(moves) + 1):
                position = (match.seed if self._has_chance else 0, moves[:length])
                self._visits[position] += 1
                if match.outcome == "finished" and any(match.returns):
                    self._decisive[position] = None

    def probabilities(self) -> dict[tuple[int, Prefix], float]:
        weights = {p: self._visits[p] ** -_RARITY_POWER for p in self._decisive}
        total = sum(weights.values())
        return {position: weight / total for position, weight in weights.items()}

    def draw(self, count: int, rng: Random) -> list[tuple[int, Prefix]]:
        odds = self.probabilities()
        return rng.choices(list(odds), list(odds.values()), k=count) if odds else []
