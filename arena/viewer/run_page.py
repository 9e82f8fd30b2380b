"""What a run is: how far it has come, its settings, its agents and its games."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import streamlit as st

from arena.reports.status import how_to_continue, is_running, status
from arena.standings.completion import Status
from arena.store import Run
from arena.store.reader import last_change
from arena.viewer import live
from arena.viewer.markup import el, label
from arena.viewer.parts import bar, folded, name, section, table
from arena.viewer.surface import draw

_KINDS = {
    "tournament": "Tournament",
    "train": "Training",
    "evolve": "Evolution",
    "diagnose": "Diagnosis",
    "transfer": "Transfer study",
    "import": "Import",
    "play": "Single matches",
}


@dataclass(slots=True)
class _Watch:
    """Where a running run was when the viewer began to watch it. A run stores no times."""

    done: int
    began_at: float
    command_at: float
    """When its command saved the settings. A run that is continued is measured anew."""


_watches: dict[Path, _Watch] = {}


def show(run: Run) -> None:
    settings = ([label(key), el(".wraps", _text(value))] for key, value in run.settings().items())
    agents = (
        [name(agent), el(".wraps", (el("", f"{k}: ", _text(v)) for k, v in identity.items()))]
        for agent, identity in run.agents().items()
    )
    games = (
        folded(
            f"{label(spec)}: {game.kind}, {game.players} players, version {game.version}",
            el("p.rules", game.rules),
        )
        for spec, game in run.games().items()
    )
    draw(
        "run",
        section("Games", games),
        section("Settings", table(["Key", "Value"], settings, ".tight")),
        section("Agents", table(["Name", "What identifies it"], agents, ".tight")),
    )


def show_status(run: Run) -> None:
    """One line on how far the run has come, which follows it until it stops."""
    folder, running = run.folder, is_running(run.folder)
    live.redraw_when(lambda: is_running(folder) != running)
    found = current_status(run)
    state = found.state(running)
    after = _time_left(folder, found) if running else None
    if state == "Stopped":
        after = how_to_continue(run)
    share = found.done / found.planned if found.planned and state != "Complete" else None
    line = el(
        f".status.{state.lower().replace(' ', '-')}",
        el("b", state),
        el("span", f"{_KINDS.get(run.settings().get('command', ''), 'Run')}: {found.count()}."),
        None if share is None else bar([("done", share, "")]),
        after and el("span.muted", after),
    )
    draw("status", line)


def current_status(run: Run) -> Status:
    live.follow(run.folder)
    return _status(run.folder, last_change(run.folder), is_running(run.folder), run)


@st.cache_data(max_entries=64, show_spinner=False)
def _status(folder: Path, change: float, running: bool, _run: Run) -> Status:
    return status(_run)


def _time_left(folder: Path, found: Status) -> str:
    if found.planned is None or found.done >= found.planned:
        return ""
    now, command_at = time.time(), (folder / "settings.json").stat().st_mtime
    watch = _watches.get(folder)
    if watch is None or watch.command_at != command_at or found.done < watch.done:
        watch = _watches[folder] = _Watch(found.done, now, command_at)
    if found.done == watch.done:
        return "The time left shows once it has advanced."
    pace = (now - watch.began_at) / (found.done - watch.done)
    left = _duration(pace * (found.planned - found.done))
    return f"{'At most' if found.at_most else 'About'} {left} left."


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
