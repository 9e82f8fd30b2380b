"""The frame of the app: which run, and which page."""

import sqlite3
import sys
from functools import partial
from pathlib import Path

import streamlit as st

from arena.reports.text import printable
from arena.store import open_run
from arena.viewer import leaderboard_page, replay_page, training_page
from arena.viewer.launch import find_runs
from arena.viewer.widgets import plain_text
from games import InputError

_PAGES = {
    "Leaderboard": leaderboard_page.show,
    "Training": training_page.show,
    "Replay": replay_page.show,
}
_FIRST_RUN = "arena tournament --game kuhn_poker --agent nash --agent random --out runs/first"


def main() -> None:
    st.set_page_config(page_title="Selfplay Arena", layout="wide")
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "runs")
    runs = {
        printable(str(folder.relative_to(root)) if folder != root else root.resolve().name): folder
        for folder in find_runs(root)
    }
    if not runs:
        st.header("Selfplay Arena")
        st.info("There are no runs here yet. This command makes one:")
        plain_text(_FIRST_RUN)
        return
    folder = runs[st.sidebar.selectbox("Run", list(runs), key="run")]
    pages = [
        st.Page(partial(_show, title, folder), title=title, url_path=title.lower())
        for title in _PAGES
    ]
    st.navigation(pages).run()


def _show(title: str, folder: Path) -> None:
    st.header(title, anchor=False)
    try:
        with open_run(folder) as run:
            _PAGES[title](run)
    except (InputError, sqlite3.DatabaseError) as error:
        st.error("This run cannot be shown.")
        plain_text(str(error))
