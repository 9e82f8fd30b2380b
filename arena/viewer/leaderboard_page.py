from pathlib import Path

import streamlit as st

from arena.reports.boards import TextTable, text_tables
from arena.standings import leaderboard
from arena.store import Run
from arena.viewer.widgets import grid, line


def show(run: Run) -> None:
    for table in _tables(run.folder, run.last_change()):
        with st.container(border=True):
            line(table.title)
            if table.rows:
                grid(table.header, table.rows)
            for note in table.notes:
                line(note)


@st.cache_data(max_entries=8, show_spinner="Rating the matches")
def _tables(folder: Path, last_change: float) -> list[TextTable]:
    return list(text_tables(leaderboard(folder)))
