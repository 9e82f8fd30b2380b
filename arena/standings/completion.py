"""How much of its plan a run has done."""

from dataclasses import dataclass
from typing import Literal

from arena.jobs import schedule
from arena.store import Run
from arena.store.totals import table_counts
from games import GameInfo

PLAN = "plan"
"""The artefact with a tournament's `tables` by game, and `complete` if an adaptive one settled."""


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
    """The latest command's plan. For a run that stored none, all its agents in all its games."""
    settings = run.settings()
    plan, games, names = run.artefacts(PLAN).get(0), run.games(), list(run.agents())
    by_game = (
        plan["tables"]
        if plan
        else {spec: _tables(game, names, settings["schedule"]) for spec, game in games.items()}
    )
    tables = {(game, tuple(table)) for game, own in by_game.items() for table in own}
    planned = settings["deals"] * sum(schedule.rotations(table) for _, table in tables)
    counts = [
        each
        for each in table_counts(run, settings["deals"])
        if not plan or (each.game, each.table) in tables
    ]
    done, void = sum(each.ended for each in counts), sum(each.void for each in counts)
    if settings["schedule"] != "adaptive" or done >= planned:
        return Status(done, planned, "matches", done >= planned, void=void)
    settled = plan.get("complete", False) if plan else None
    return Status(done, planned, "matches", settled, at_most=True, void=void)


def _tables(game: GameInfo, names: list[str], kind: str) -> list[schedule.Table]:
    if kind == "field":
        return list(schedule.against_field(game, names[0], names[1:]))
    return (schedule.pairings if kind == "adaptive" else schedule.round_robin)(game, names)
