"""Which matches count, and how they become the plain results that `ratings` takes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from arena.jobs.schedule import Table, rotations
from arena.records import Match, deal_seed
from arena.store.reader import Summary
from ratings import Result

Played = TypeVar("Played", Match, Summary)
TableDeal = tuple[int, int, Table]
"""A deal's number and seed, and a table that plays it."""


def whole_deals(matches: Iterable[Played], paired: bool = True) -> list[Played]:
    """The matches of those deals that a table has finished from every seat.

    With a void or unplayed seating, a deal's luck would not cancel. The matches must be in
    schedule order. If they are not `paired`, as most imported ones, each is a deal of its own.
    """
    kept: list[Played] = []
    for (*_, table), group in groupby(matches, lambda m: (m.game, m.deal, m.seed, m.table)):
        seatings = list(group)
        complete = not paired or len({match.rotation for match in seatings}) == rotations(table)
        if complete and all(match.outcome != "void" for match in seatings):
            kept += seatings
    return kept


def open_deals(
    matches: Sequence[Summary], finished: Sequence[Summary], run_seed: int | None, paired: bool
) -> dict[TableDeal, list[Result]]:
    """Every seating of the deals of one game that a table has not finished from every seat.

    `finished` is `whole_deals(matches)`. A void or unplayed seating has no returns. A tournament,
    whose `run_seed` is given, plays its deals in order, so a gap before a table's latest deal is
    one whose matches took too long.
    """
    if not paired:
        return {table_deal(m): to_results([m]) for m in matches if m.outcome == "void"}
    whole = set(map(table_deal, finished))
    begun: dict[TableDeal, dict[int, Summary]] = defaultdict(dict)
    for match in matches if len(finished) < len(matches) else ():
        if table_deal(match) not in whole:
            begun[table_deal(match)][match.rotation] = match
    if run_seed is not None and matches:
        latest = {match.table: match.deal for match in matches}
        seeds = [deal_seed(run_seed, matches[0].game, n) for n in range(matches[-1].deal)]
        for table, end in latest.items():
            for deal, seed in enumerate(seeds[:end]):
                if (deal, seed, table) not in whole:
                    begun.setdefault((deal, seed, table), {})
    return {place: list(_seatings(*place, stored)) for place, stored in begun.items()}


def _seatings(deal: int, seed: int, table: Table, stored: dict[int, Summary]) -> Iterator[Result]:
    # The deal fixes each seat's role, so any of its seatings tells them.
    sides, roles = next(((m.sides, m.roles) for m in stored.values() if m.roles), ((), ()))
    for turn in range(rotations(table)):
        returns = stored[turn].returns if turn in stored else ()
        yield Result(_luck(deal, seed), table[turn:] + table[:turn], returns, sides, roles)


def table_deal(match: Summary) -> TableDeal:
    return match.deal, match.seed, match.table


def to_results(matches: Iterable[Played]) -> list[Result]:
    return [
        Result(_luck(m.deal, m.seed), m.seats, m.returns, m.sides, m.roles, position)
        for position, m in enumerate(matches)
    ]


def _luck(deal: int, seed: int) -> int:
    """With the seed, since runs that were seeded differently share deal numbers but no luck."""
    return deal << 32 | seed
