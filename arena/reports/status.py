"""How far a stored run has come, and whether a process is still writing it."""

import fcntl
from pathlib import Path
from typing import Any

from arena.reports.diagnosis import ARTEFACT as DIAGNOSIS
from arena.reports.transfer import ARTEFACT as TRANSFER
from arena.reports.transfer import answers
from arena.standings.completion import PLAN, Status, import_status, tournament_status
from arena.store import Run
from arena.store.schema import STOP
from arena.store.totals import table_counts


def is_running(folder: Path) -> bool:
    """Whether a writer holds the run's lock. A `FileLock` would have to write to the folder."""
    try:
        with (folder / "writer.lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def status(run: Run) -> Status:
    settings = run.settings()
    match settings.get("command"):
        case "tournament":
            return tournament_status(run)
        case "import":
            return import_status(run)
        case "train":
            done = max((max(curve) for curve in run.metrics().values()), default=0)
            # The last act of training is to publish its last checkpoint.
            published = (run.folder / "final").exists() or not (run.folder / "checkpoints").exists()
            steps = settings.get("steps")
            complete = None if steps is None else done >= steps and published
            return Status(done, steps, "steps", complete)
        case "evolve":
            done, compared = len(run.artefact_steps("generation")), run.artefact_steps("comparison")
            return Status(done, settings.get("generations"), "generations", bool(compared))
    counts = table_counts(run)
    ended, void = sum(each.ended for each in counts), sum(each.void for each in counts)
    if settings.get("command") == "transfer":
        done = ended + sum(len(own.rows) for own in answers(run))
        is_whole = bool(run.artefacts(TRANSFER)) and done >= settings["planned"]
        return Status(done, settings["planned"], "matches and questions", is_whole, void=void)
    complete = _diagnosed(run, settings) if settings.get("command") == "diagnose" else None
    return Status(ended, None, "matches", complete, void=void)


def how_to_continue(run: Run) -> str:
    """What the terminal said when the run stopped. One that was killed was told nothing."""
    said = str(run.artefacts(STOP).get(0, ""))
    if said:
        return said[:1].upper() + said[1:] if said.startswith("the ") else said
    if run.artefacts(PLAN).get(0, {}).get("earlier"):
        return "Each command that was given for it continues its own part."
    return "The same command continues it."


def _diagnosed(run: Run, settings: dict[str, Any]) -> bool:
    """Whether the stored diagnosis is whole, and is of the deals that were last asked for."""
    found = run.artefacts(DIAGNOSIS).get(0)
    return found is not None and found["deals"] == settings["deals"] and not found["shortfall"]
