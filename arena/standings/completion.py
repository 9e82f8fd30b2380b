"""How much of its plan a run has done."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from arena.jobs import schedule
from arena.store import Run
from arena.store.selection import Selection
from arena.store.totals import deals_begun, table_counts
from games import GameInfo

PLAN = "plan"
"""The artefact with a tournament's plan. docs/run-format.md has its keys."""


@dataclass(frozen=True, slots=True)
class Status:
    """What a run has done of what it planned."""

    done: int
    planned: int | None
    """None if the run does not say."""
    unit: str
    complete: bool | None
    """None if that cannot be told."""
    at_most: bool = False
    """Whether the run may end sooner than planned."""
    void: int = 0

    @property
    def has_unplayed(self) -> bool:
        """Whether more is missing than the results of its void matches."""
        return self.complete is False and self.done + self.void < (self.planned or 0)

    def unfinished_note(self, name: str) -> str:
        return f"{name} is not finished: it has {self.count()}."

    def state(self, running: bool) -> Literal["Running", "Complete", "Stopped", "Not running"]:
        if running:
            return "Running"
        if self.complete is None:
            return "Not running"
        return "Complete" if self.complete else "Stopped"

    def count(self) -> str:
        of = "" if self.planned is None else f" of {'at most ' * self.at_most}{self.planned:,}"
        return f"{self.done:,}{of} {self.unit}" + f", and {self.void:,} void" * bool(self.void)


def tournament_status(run: Run) -> Status:
    """What all its commands have planned. If it stored no plan, all its agents in all its games."""
    settings, plan = run.settings(), run.artefacts(PLAN).get(0)
    counts, planned, begun = table_counts(run), _planned_deals(run), deals_begun(run)
    done, void = sum(each.ended for each in counts), sum(each.void for each in counts)
    ended = {  # A plan may have been lowered, and matches beyond it fill no gap in it.
        (each.game, each.table, deals): each.ended
        for deals in set(planned.values())
        for each in (counts if begun <= deals else table_counts(run, deals))
    }
    left = sum(
        max(0, deals * schedule.rotations(table) - ended.get((game, table, deals), 0))
        for (game, table), deals in planned.items()
    )
    if settings["schedule"] != "adaptive" or not left:
        return Status(done, done + left, "matches", not left, void=void)
    settled = plan.get("complete", False) if plan else None
    return Status(done, done + left, "matches", settled, at_most=True, void=void)


def import_status(run: Run) -> Status:
    """Its void matches count as done, since they cannot be played again."""
    done, planned = run.count(Selection()), run.settings()["planned"]
    return Status(done, planned, "matches", done >= planned)


def earlier_tables(
    run: Run, now: Mapping[str, list[schedule.Table]]
) -> list[tuple[str, schedule.Table, int]]:
    """The tables and deals that stay in the plan when a command with the tables `now` follows.

    An agent that never finished a match is given up by leaving it out, and a race ends by itself.
    """
    if run.settings().get("schedule", "adaptive") == "adaptive":
        return []
    begun = {(each.game, each.table) for each in table_counts(run) if each.ended}
    players = {name for _, table in begun for name in table}
    players |= {name for tables in now.values() for table in tables for name in table}
    return [
        (game, table, deals)
        for (game, table), deals in _planned_deals(run).items()
        if (game, table) in begun or (game not in now and players.issuperset(table))
    ]


def _planned_deals(run: Run) -> dict[tuple[str, schedule.Table], int]:
    settings, plan = run.settings(), run.artefacts(PLAN).get(0, {})
    by_game = plan.get("tables") or {
        spec: _tables(game, list(run.agents()), settings["schedule"])
        for spec, game in run.games().items()
    }
    return {(game, tuple(table)): deals for game, table, deals in plan.get("earlier", ())} | {
        (game, tuple(table)): plan.get("deals", {}).get(game, settings["deals"])
        for game, tables in by_game.items()
        for table in tables
    }


def _tables(game: GameInfo, names: list[str], kind: str) -> list[schedule.Table]:
    if kind == "field":
        return list(schedule.against_field(game, names[0], names[1:]))
    return (schedule.pairings if kind == "adaptive" else schedule.round_robin)(game, names)
