"""What a transfer study stores: its differences, and every reply to a question."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from arena.reports.boards import Row, TextTable
from arena.store import Run, RunWriter

ARTEFACT = "transfer"
_ANSWERS = "answers/"
_FOLDERS = re.compile(r"^[^:,]*/")
"""Those of a question file. In a game's spec, a colon or a comma comes before any path."""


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


def task_names(rows: Sequence[Row]) -> dict[str, str]:
    """Each task for a reader: a question file without its folders, unless two would be alike."""
    short = {row["task"]: _FOLDERS.sub("", row["task"]) for row in rows}
    uses = Counter(short.values())
    return {task: name if uses[name] == 1 else task for task, name in short.items()}


def difference_tables(rows: Sequence[Row]) -> Iterator[TextTable]:
    tasks = task_names(rows)
    for group in dict.fromkeys(row["group"] for row in rows):
        own = [row for row in rows if row["group"] == group]
        seeds = own[0]["seeds"]
        note = "One seed: the intervals allow for the deals and questions, and not for training."
        if seeds > 1:
            note = f"The intervals allow for the {seeds} seeds, and for the deals or questions."
        header = ["Task", "Pairs", "Base", "Trained", "Difference [95%]"]
        title = f"{group}: mean return, or share of right answers"
        yield TextTable(title, header, [[tasks[r["task"]], *_cells(r)] for r in own], [note])


def _cells(row: dict[str, Any]) -> list[str]:
    bounds = " [{:+z.3f}, {:+z.3f}]".format(*row["interval"]) if row["interval"] else " (too few)"
    scores = f"{row['base']:z.3f}", f"{row['trained']:z.3f}"
    return [str(row["pairs"]), *scores, f"{row['trained'] - row['base']:+z.3f}{bounds}"]
