"""What a transfer study stores: its differences, and every reply to a question."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from arena.reports.boards import Row, TextTable
from arena.store import Run, RunWriter

ARTEFACT = "transfer"
_ANSWERS = "answers/"


class Answers(NamedTuple):
    """One model's replies to a file's questions."""

    agent: str
    file: str
    rows: list[Row]
    """Each has the `question`, the right `answer`, the `replies` and which of them are `right`."""


def add_answers(run: RunWriter, given: Answers, first: int, step: int = 0) -> None:
    """Store the rows from question `first` on."""
    run.add_artefact(f"{_ANSWERS}{given.agent}/{given.file}/{first}", step, given._asdict())


def answers(run: Run) -> list[Answers]:
    found: dict[tuple[str, str], list[Row]] = {}
    for name in run.artefact_names(_ANSWERS):
        for part in run.artefacts(name).values():
            found.setdefault((part["agent"], part["file"]), []).extend(part["rows"])
    return [Answers(*key, rows) for key, rows in found.items()]


def difference_tables(rows: Sequence[Row]) -> Iterator[TextTable]:
    for group in dict.fromkeys(row["group"] for row in rows):
        own = [row for row in rows if row["group"] == group]
        seeds = own[0]["seeds"]
        note = "One seed: the intervals allow for the deals and questions, and not for training."
        if seeds > 1:
            note = f"The intervals allow for the {seeds} seeds, and for the deals or questions."
        header = ["Task", "Pairs", "Base", "Trained", "Difference [95%]"]
        title = f"{group}: mean return, or share of right answers"
        yield TextTable(title, header, list(map(_cells, own)), [note])


def _cells(row: dict[str, Any]) -> list[str]:
    bounds = " [{:+z.3f}, {:+z.3f}]".format(*row["interval"]) if row["interval"] else " (too few)"
    scores = f"{row['base']:z.3f}", f"{row['trained']:z.3f}"
    return [
        row["task"],
        str(row["pairs"]),
        *scores,
        f"{row['trained'] - row['base']:+z.3f}{bounds}",
    ]
