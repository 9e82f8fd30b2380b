"""A report's sections as the contents of files."""

import io
import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from arena.reports.data.formats import write_rows
from arena.reports.paper import figures, latex
from arena.reports.paper.contents import Chart, Section, Table, numeric_columns
from arena.safe_text import printable

PAGE = "report.html"
_LONGEST_NAME = 80


def as_files(sections: Sequence[Section]) -> dict[str, bytes]:
    """Each file's content by its name. The last section is the method."""
    charts = [chart for section in sections for chart in section.charts]
    tables = [table for section in sections for table in section.tables]
    names = _file_names(charts) | _file_names(tables)

    def file_name(item: Chart | Table) -> str:
        return names[id(item)]

    drawn = {
        f"{file_name(chart)}.{kind}": figures.saved(chart.figure, kind)
        for chart in charts
        for kind in ("pdf", "png")
    }
    texts = {f"{file_name(t)}.tex": latex.tabular(t.text) for t in tables if t.text.rows}
    texts |= {f"{file_name(t)}.csv": _csv(t) for t in tables if t.data}
    texts["method.tex"] = latex.statement(sections[-1])
    texts["report.tex"] = latex.document(sections, file_name)
    pages = Environment(autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    page = pages.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    texts[PAGE] = printable(
        page.render(
            sections=sections,
            file_name=file_name,
            numeric_columns=numeric_columns,
            picture=lambda chart: b64encode(drawn[f"{file_name(chart)}.png"]).decode(),
        )
    )
    return drawn | {name: text.encode() for name, text in texts.items()}


def _file_names(items: Sequence[Chart] | Sequence[Table]) -> dict[int, str]:
    """By each item's `id`: a name that is its own, and that any file system and LaTeX take."""
    names: dict[int, str] = {}
    for item in items:
        plain = re.sub(r"[^a-z0-9_]+", "-", item.name.lower())[:_LONGEST_NAME].strip("-")
        numbered = (plain if n == 1 else f"{plain}-{n}" for n in range(1, len(items) + 1))
        names[id(item)] = next(name for name in numbered if name not in names.values())
    return names


def _csv(table: Table) -> str:
    text = io.StringIO()
    write_rows(table.data, list(dict.fromkeys(key for row in table.data for key in row)), text)
    return text.getvalue()
