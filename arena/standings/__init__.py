"""Leaderboards as JSON data. docs/ratings.md explains each key."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from arena.standings.game_board import GameBoard
from arena.standings.overall import overall_notes, overall_rows
from arena.standings.pooling import pool
from arena.standings.suite_scores import suite_scores
from arena.store import open_run
from arena.store.totals import spending


def leaderboard(*runs: str | Path, same: Iterable[str] = ()) -> dict[str, Any]:
    """Rate the matches of one or more runs: what `arena leaderboard --json` prints.

    Each of `same`, `NAME` or `NAME=OTHER`, says that agents of different runs are one.
    """
    pooled, notes = pool(runs, same)
    boards = {label: GameBoard(game, matches) for label, (game, matches) in pooled.items()}
    contested = {label: b for label, b in boards.items() if b.game.competitive and b.elo.ratings}
    if not any(board.results for board in boards.values()):
        notes.append("No deal has been finished from every seat yet, so nothing is rated.")
    rows = {label: board.rows() for label, board in boards.items()}
    details = {label: board.details() for label, board in boards.items()}
    _mark_free(runs, [row for game in boards for row in (*rows[game], *details[game]["unrated"])])
    overall = overall_rows(contested) if len(contested) > 1 else []
    if len(contested) > 1:
        notes += overall_notes(contested, overall)
    return {
        "games": rows,
        "details": details,
        "overall": overall,
        "overall_games": list(contested) if overall else [],
        "notes": notes,
    } | ({"suites": scores} if (scores := suite_scores(runs)) else {})


def _mark_free(runs: Iterable[str | Path], rows: list[dict[str, Any]]) -> None:
    """A match stores a cost of 0 for no price too. Only the journal tells the two apart."""
    if doubtful := [row for row in rows if not row["priced"]]:
        for folder in runs:
            with open_run(folder) as run:
                free = {spent.agent for spent in spending(run) if spent.cost == 0}
            for row in doubtful:
                row["priced"] |= row["agent"] in free
