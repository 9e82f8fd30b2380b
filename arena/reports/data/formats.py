"""The formats of `arena export`, and the same rows as data frames."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from arena.analysis.losses import SEARCH_MOVES
from arena.reports import exports
from arena.reports.data import turns
from arena.reports.data.request import Names, Request, make_request
from arena.reports.data.training_data import dpo_rows, sft_rows
from arena.safe_text import spreadsheet_cell
from games import InputError
from games.errors import unknown

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]


class _Table(NamedTuple):
    """A format that is made of rows."""

    rows: Callable[[Request], Iterator[Row]]
    columns: Sequence[str] | None = None
    """Those of a flat table, which is written as CSV. Any other is written as JSON lines."""


def _metric_rows(request: Request) -> Iterator[Row]:
    if request.agents or request.games or request.result:
        raise InputError("metrics belong to a whole run, and take no agent, game or result")
    found = False
    for run in request.runs():
        shared = {"run": str(run.folder), "seed": run.settings().get("seed")}
        for metric, curve in run.metrics().items():
            found = True
            for step, value in curve.items():
                yield {**shared, "metric": metric, "step": step, "value": value}
    if not found:
        raise InputError("there are no metrics here; only training and evolution record them")


_TABLES = {
    "turns": _Table(turns.turn_rows, turns.COLUMNS),
    "metrics": _Table(_metric_rows, ("run", "seed", "metric", "step", "value")),
    "sft": _Table(sft_rows),
    "dpo": _Table(dpo_rows),
}


def write_export(style: str, request: Request, out: TextIO) -> None:
    if style not in _TABLES:
        if len(request.folders) > 1:  # Their matches would share ids.
            raise InputError(f"{style} takes one run, such as {request.folders[0]}")
        for run in request.runs():
            if style == "jsonl":
                exports.write_jsonl(request.matches(run), out, run.settings().get("paired", True))
            else:
                exports.FORMATS[style](request.matches(run), out)
    elif columns := _TABLES[style].columns:
        write_rows(_TABLES[style].rows(request), columns, out)
    else:
        out.writelines(json.dumps(_encodable(row)) + "\n" for row in _TABLES[style].rows(request))


def write_rows(rows: Iterable[Row], columns: Sequence[str], out: TextIO) -> None:
    """As CSV that is safe in a spreadsheet. A list is written as JSON."""
    rows = iter(rows)
    first = next(rows, None)  # An error then comes before the header.
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns)
    for row in chain([first] if first else [], rows):
        cells = (row.get(column) for column in columns)
        texts = (json.dumps(c, ensure_ascii=False) if isinstance(c, list) else c for c in cells)
        writer.writerow(map(spreadsheet_cell, texts))


def data_frame(
    table: str,
    *runs: str | Path,
    agents: Names = (),
    games: Names = (),
    result: str | None = None,
    search_moves: int = SEARCH_MOVES,
    trust: Names = (),
) -> "pandas.DataFrame":
    """The `turns`, `metrics`, `sft` or `dpo` rows of some runs, as `arena export` writes them."""
    import pandas

    if table not in _TABLES:
        raise unknown("table", str(table), _TABLES)
    rows = _TABLES[table].rows(make_request(runs, agents, games, result, search_moves, trust))
    return pandas.DataFrame(list(map(_encodable, rows)), columns=_TABLES[table].columns)


def _encodable(value: Any) -> Any:
    """Without lone surrogates, which Arrow refuses, and so pandas and `datasets` too."""
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
