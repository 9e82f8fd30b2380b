"""Which matches count, and how they become the plain results that `ratings` takes."""

from collections.abc import Iterable
from itertools import groupby
from typing import TypeVar

from arena.jobs.schedule import rotations
from arena.records import Match
from arena.store.reader import Summary
from ratings import Result

Played = TypeVar("Played", Match, Summary)


def whole_deals(matches: Iterable[Played]) -> list[Played]:
    """The matches of those deals that a table has finished from every seat.

    With a void or unplayed seating, a deal's luck would not cancel. The matches must be in
    schedule order.
    """
    kept: list[Played] = []
    for (*_, table), group in groupby(matches, lambda m: (m.game, m.deal, m.seed, m.table)):
        seatings = list(group)
        complete = len({match.rotation for match in seatings}) == rotations(table)
        if complete and all(match.outcome != "void" for match in seatings):
            kept += seatings
    return kept


def to_results(matches: Iterable[Played]) -> list[Result]:
    # With the seed, since runs that were seeded differently share deal numbers but no luck.
    return [
        Result(m.deal << 32 | m.seed, m.seats, m.returns, m.sides, m.roles, position)
        for position, m in enumerate(matches)
    ]
