"""Checkpoint folders. One appears whole or not at all."""

import re
import shutil
from pathlib import Path
from typing import Any

import torch

from games import InputError
from selfplay.learner import Learner

_STATE_FILE = "trainer_state.pt"


def name(step: int) -> str:
    return f"step-{step}"


def steps(run: Path) -> list[int]:
    found = (re.fullmatch(r"step-(\d+)", path.name) for path in run.glob("checkpoints/step-*"))
    return sorted(int(match[1]) for match in found if match)


def save(run: Path, step: int, learner: Learner, memory: dict[str, Any]) -> None:
    draft = _fresh_draft(run)
    learner.publish(draft)
    torch.save({"learner": learner.state(), "memory": memory}, draft / _STATE_FILE)
    earlier = steps(run)
    (run / "checkpoints").mkdir(exist_ok=True)
    draft.rename(_folder(run, step))
    for old in earlier:  # Only the newest is ever resumed, and this is most of its size.
        (_folder(run, old) / _STATE_FILE).unlink(missing_ok=True)


def restore(run: Path, step: int, learner: Learner) -> dict[str, Any]:
    """Load a checkpoint into `learner`, and return the memory that was saved with it."""
    file = _folder(run, step) / _STATE_FILE
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling a damaged file can raise nearly anything.
        raise InputError(f"cannot continue from {file}: {error}") from error
    learner.restore(state["learner"])
    return state["memory"]


def publish_final(run: Path, step: int) -> None:
    draft = _fresh_draft(run)
    shutil.copytree(_folder(run, step), draft, ignore=shutil.ignore_patterns(_STATE_FILE))
    shutil.rmtree(run / "final", ignore_errors=True)
    draft.rename(run / "final")


def _folder(run: Path, step: int) -> Path:
    return run / "checkpoints" / name(step)


def _fresh_draft(run: Path) -> Path:
    draft = run / "checkpoint.tmp"
    shutil.rmtree(draft, ignore_errors=True)
    return draft
