"""Keeps pages abreast of a run that is still being written, without recomputing all the time."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import streamlit as st

from arena.store import Run
from arena.store.reader import last_change

T = TypeVar("T")

_POLL_SECONDS = 3
_REST = 10
"""A result is kept for at least so many times as long as it took: the writer needs the CPU too."""
_REASONS = "reasons to redraw"


@dataclass(slots=True)
class _Result:
    """A cached value, with the run's change that it reflects and when it may be renewed."""

    value: Any = None
    change: float | None = None
    good_until: float = 0.0
    computing: Lock = field(default_factory=Lock)

    def is_due(self, change: float) -> bool:
        return self.change != change and time.monotonic() >= self.good_until


def remembered(run: Run, what: Hashable, doing: str, compute: Callable[[], T]) -> T:
    """A slow result, shared by all visitors and computed again once the run has changed."""
    result, change = _slot(run.folder, what), last_change(run.folder)
    if result.is_due(change):
        with st.spinner(doing), result.computing:
            if result.is_due(change):  # Unless another visitor's page has just computed it.
                started = time.monotonic()
                result.value, result.change = compute(), change
                result.good_until = time.monotonic() + _REST * (time.monotonic() - started)
    shown = replace(result)
    redraw_when(lambda: shown.is_due(last_change(run.folder)))
    return shown.value


def follow(folder: Path) -> None:
    """Draw the page again when the run in this folder changes."""
    shown = last_change(folder)
    redraw_when(lambda: last_change(folder) != shown)


def redraw_when(outdated: Callable[[], bool]) -> None:
    st.session_state[_REASONS].append(outdated)


def forget() -> None:
    st.session_state[_REASONS] = []


def watch() -> None:
    if st.session_state[_REASONS]:
        st.session_state["just drawn"] = True
        st.fragment(_poll, run_every=_POLL_SECONDS)()


def _poll() -> None:
    if st.session_state.pop("just drawn", False):  # Or a busy run would redraw without a pause.
        return
    if any(outdated() for outdated in st.session_state[_REASONS]):
        st.rerun()


@st.cache_resource(max_entries=64, show_spinner=False)
def _slot(folder: Path, what: Hashable) -> _Result:
    return _Result()
