"""Totals over a whole run, which SQLite works out without reading each match into Python."""

import math
from typing import NamedTuple

from arena.store.encoding import table_from
from arena.store.reader import Run


class TableCount(NamedTuple):
    """How many matches one table has in one game."""

    game: str
    table: tuple[str, ...]
    ended: int
    void: int


def table_counts(run: Run, deals: float = math.inf) -> list[TableCount]:
    """The stored matches of each game and table, in the first so many deals."""
    query = """
        SELECT game, lineup, SUM(outcome != 'void'), SUM(outcome = 'void') FROM matches
        WHERE deal < ? GROUP BY game, lineup"""
    rows = list(run._rows(query, (deals,)))
    games, names = list(run.games()), list(run.agents())
    return [TableCount(games[game], table_from(table, names), *n) for game, table, *n in rows]


def deals_begun(run: Run) -> int:
    """One more than the highest deal that has a stored match."""
    return next(run._rows("SELECT IFNULL(max(deal) + 1, 0) FROM matches"))[0]


class Spending(NamedTuple):
    """What an agent's paid replies came to. `cost` is None if none of them had a price."""

    agent: str
    tokens: int
    cost: float | None
    unpriced_tokens: int
    void_tokens: int
    void_cost: float
    """In matches that are void."""
    other_tokens: int
    other_cost: float
    """In matches that have not ended, and in requests that belong to no match."""


def spending(run: Run) -> list[Spending]:
    """From the journal, which also has the replies that no stored match holds."""
    query = """
        SELECT agent, SUM(tokens), SUM(cost), SUM(tokens * (cost ISNULL)),
            SUM(tokens * void), TOTAL(cost * void), SUM(tokens * other), TOTAL(cost * other)
        FROM (
            SELECT agent, cost, input_tokens + output_tokens AS tokens,
                outcome IS 'void' AS void, outcome ISNULL AS other
            FROM replies LEFT JOIN matches ON id = replies.match
        ) GROUP BY agent ORDER BY SUM(cost) DESC, SUM(tokens) DESC"""
    return [Spending(*row) for row in run._rows(query)]
