"""What a report is made of, before it is written as LaTeX and HTML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from arena.reports.boards import Row, TextTable
from arena.standings.completion import Status
from arena.store.served_models import Served

_NUMBERS = re.compile(r"[-+\d\s.,%±\[\]]*")


@dataclass(frozen=True, slots=True)
class Chart:
    """A figure, with the words from which its files get their name."""

    name: str
    figure: Figure
    caption: str


@dataclass(frozen=True, slots=True)
class Table:
    """A table as text for a reader, and as unrounded numbers and whole names for its CSV file."""

    name: str
    text: TextTable
    data: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True, slots=True)
class Section:
    """One part of a report. `code` is shown as it stands, after the paragraphs."""

    title: str
    paragraphs: Sequence[str] = ()
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    code: str = ""


@dataclass(frozen=True, slots=True)
class StoredRun:
    """What a report reads of a run, beside its matches."""

    name: str
    settings: dict[str, Any]
    agents: dict[str, dict[str, Any]]
    game_versions: dict[str, str]
    metrics: dict[str, dict[int, float]]
    matches: int
    status: Status
    served: dict[str, Served]
    """By agent, the models and fingerprints that its server named."""
    taught: str | None
    """The sentence that names its teachers, if it had any."""
    diagnosis: dict[str, Any] | None
    transfer: list[Row]

    @property
    def command(self) -> str | None:
        return self.settings.get("command")

    @property
    def learns(self) -> bool:
        return self.command in ("train", "evolve")


def flat(row: Row) -> Row:
    """The row with two columns for each interval."""
    columns = {}
    for key, value in row.items():
        if (name := key.removesuffix("_interval")) == key:
            columns[key] = value
        else:
            columns[f"{name}_low"], columns[f"{name}_high"] = value or (None, None)
    return columns


def numeric_columns(table: TextTable) -> list[bool]:
    """Whether each column holds only numbers and intervals, which are set flush right."""
    return [all(map(_NUMBERS.fullmatch, column)) for column in zip(*table.rows, strict=True)]
