"""Keeps pages abreast of a run that is still being written, without recomputing all the time."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from arena.store import Run
from arena.store.reader import last_change

T = TypeVar("T")

_POLL_SECONDS = 3
_REST = 10
"""A result is kept for at least so many times as long as it took: the writer needs the CPU too."""
_SHOWN = "changes shown"


@dataclass(slots=True)
class _Result:
    value: Any = None
    change: float | None = None
    good_until: float = 0.0


def remembered(run: Run, what: Hashable, doing: str, compute: Callable[[], T]) -> T:
    """A slow result, shared by all visitors and computed again once the run has changed."""
    result, change = _slot(run.folder, what), last_change(run.folder)
    if result.change != change and time.monotonic() >= result.good_until:
        with st.spinner(doing):
            started = time.monotonic()
            result.value, result.change = compute(), change
            result.good_until = time.monotonic() + _REST * (time.monotonic() - started)
    st.session_state[_SHOWN].append((run.folder, result.change, result.good_until))
    return result.value


def follow(run: Run) -> None:
    """Draw the page again when this run changes."""
    st.session_state[_SHOWN].append((run.folder, last_change(run.folder), 0.0))


def forget() -> None:
    st.session_state[_SHOWN] = []


def watch() -> None:
    if st.session_state[_SHOWN]:
        st.session_state["just drawn"] = True
        st.fragment(_poll, run_every=_POLL_SECONDS)()


def _poll() -> None:
    if st.session_state.pop("just drawn", False):  # Or a busy run would redraw without a pause.
        return
    for folder, change, good_until in st.session_state[_SHOWN]:
        if last_change(folder) != change and time.monotonic() >= good_until:
            st.rerun()


@st.cache_resource(max_entries=64, show_spinner=False)
def _slot(folder: Path, what: Hashable) -> _Result:
    return _Result()
