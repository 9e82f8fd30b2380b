"""Who meets whom. Every table plays the same deals, each from every seat."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, cycle, islice

from arena.records import Fixture, deal_seed
from games import GameInfo, InputError

Table = tuple[str, ...]

TABLE_STREAMS = "table_streams"
"""The stored setting that says whether a run plays `with_table_streams`."""

_MOST_TABLES = 20_000


def round_robin(game: GameInfo, agents: Sequence[str]) -> list[Table]:
    """Every group of agents; in a cooperative game every pair, and each agent with itself."""
    if game.kind == "cooperative":
        alone = [(agent,) * game.players for agent in agents]
        return alone + pairings(game, agents) if game.players > 1 else alone
    if len(agents) < 2 and game.kind == "zero-sum":
        raise InputError(f"{game.spec} needs at least 2 agents to compare, and got {len(agents)}")
    size = min(len(agents), game.players)
    if math.comb(len(agents), size) > _MOST_TABLES:
        raise InputError(
            f"{len(agents)} agents make more than {_MOST_TABLES:,} tables of {game.spec}; "
            "use the field or the adaptive schedule"
        )
    return [table for group in combinations(agents, size) for table in _fill(group, game.players)]


def pairings(game: GameInfo, agents: Sequence[str]) -> list[Table]:
    """Every two agents, on alternate seats."""
    return [table for pair in combinations(agents, 2) for table in _fill(pair, game.players)]


def against_field(game: GameInfo, challenger: str, field: Sequence[str]) -> Iterator[Table]:
    """One seat for the challenger and the rest for each other agent in turn."""
    if game.kind == "cooperative":
        yield (challenger,) * game.players
    for other in field:
        yield (challenger, *[other] * (game.players - 1)) if game.players > 1 else (other,)


@cache
def rotations(table: Table) -> int:
    """How many distinct seatings turning the table gives."""
    return next(n for n in range(1, len(table) + 1) if table[n:] + table[:n] == table)


def fixtures(
    game: str, tables: Sequence[Table], deals: Iterable[int], run_seed: int
) -> Iterator[Fixture]:
    for deal in deals:
        seed = deal_seed(run_seed, game, deal)
        for table in tables:
            for turn in range(rotations(table)):
                yield Fixture(game, deal, seed, table[turn:] + table[:turn], turn)


def with_table_streams(scheduled: Iterable[Fixture], entered: Iterable[str]) -> Iterator[Fixture]:
    """Give each table samples of its own, or its seats would repeat every other table's choices.

    A table goes by its agents' places among those `entered`, which no new name or agent changes.
    """
    places = {name: place for place, name in enumerate(entered)}
    for fixture in scheduled:
        yield replace(fixture, stream=tuple(places[name] for name in fixture.table))


def _fill(group: Table, seats: int) -> Iterator[Table]:
    """Repeat a group round the table. If it does not come out even, each member starts once."""
    for start in range(len(group) if seats % len(group) else 1):
        yield tuple(islice(cycle(group), start, start + seats))
