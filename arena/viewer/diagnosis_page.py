"""Which skill an agent lacks, as `arena diagnose` found it."""

from collections.abc import Iterator
from typing import Any

import streamlit as st

from arena.reports.boards import Row, TextTable
from arena.reports.diagnosis import ARTEFACT, diagnosis_notes, findings_table, measure_tables
from arena.store import Run
from arena.viewer import live
from arena.viewer.markup import Content, Node, el
from arena.viewer.parts import notes, section, table, whisker
from arena.viewer.surface import draw

_COMMAND = "arena diagnose tic_tac_toe AGENT --out runs/diagnosis"


def show(run: Run) -> None:
    live.follow(run.folder)
    if (diagnosis := run.artefacts(ARTEFACT).get(0)) is None:
        if run.settings().get("command") == "diagnose":
            st.info("The findings appear here once this diagnosis has finished.")
            return
        st.info("This run holds no diagnosis yet. This command makes one:")
        st.code(_COMMAND, language=None, wrap_lines=True)
        return
    draw("diagnosis", sections(diagnosis))


def sections(diagnosis: dict[str, Any]) -> Iterator[Node]:
    findings = findings_table(diagnosis)
    yield section(findings.title, el("ul", (el("li", line) for line in findings.notes)))
    for part, (found, key) in measure_tables(diagnosis).items():
        yield _measures(found, list(diagnosis[part].values()), key)
    yield notes(diagnosis_notes(diagnosis))


def _measures(found: TextTable, rows: list[Row], key: str) -> Node:
    """A table, with each row's `key` drawn beside it on a scale that is centred on 0."""
    ends = [end for row in rows for end in row[f"{key}_interval"] or [row[key] or 0]]
    reach = max(map(abs, ends)) or 1
    lines: list[list[Content]] = []
    for row, cells in zip(rows, found.rows, strict=True):
        drawn = row[key] is not None and whisker(row[key], row[f"{key}_interval"], -reach, reach)
        lines.append([*cells, drawn or ""])
    return section(found.title, table([*found.header, ""], lines))
