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
    with learner.published() as policy:
        policy.save(draft)
    learner.rescorer.reset_references()
    state = {"learner": learner.state(), "memory": memory}
    if (cache := learner.policy.model.cache) is not None:
        state["prompt_cache"] = cache.state_dict()
    torch.save(state, draft / _STATE_FILE)
    (run / "checkpoints").mkdir(exist_ok=True)
    draft.rename(folder(run, step))
    _prune(run, learner.recipe.keep_checkpoints)


def restore(run: Path, step: int, learner: Learner) -> dict[str, Any]:
    """Load a checkpoint into `learner`, and return the memory that was saved with it."""
    file = folder(run, step) / _STATE_FILE
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling a damaged file can raise nearly anything.
        raise InputError(f"cannot continue from {file}: {error}") from error
    learner.restore(state["learner"])
    if (cache := learner.policy.model.cache) is not None and "prompt_cache" in state:
        cache.load_state_dict(state["prompt_cache"])
    _prune(run, learner.recipe.keep_checkpoints)  # A kill may have come just before it.
    return state["memory"]


def publish_final(run: Path, step: int) -> None:
    draft = _fresh_draft(run)
    shutil.copytree(folder(run, step), draft, ignore=shutil.ignore_patterns(_STATE_FILE))
    shutil.rmtree(run / "final", ignore_errors=True)
    draft.rename(run / "final")


def folder(run: Path, step: int) -> Path:
    return run / "checkpoints" / name(step)


def _prune(run: Path, keep: int | None) -> None:
    for age, step in enumerate(reversed(steps(run)[:-1]), start=1):
        # Only the newest is ever resumed, and this is most of its size.
        (folder(run, step) / _STATE_FILE).unlink(missing_ok=True)
        if keep is not None and age >= keep:
            shutil.rmtree(folder(run, step).rename(_fresh_draft(run)))


def _fresh_draft(run: Path) -> Path:
    draft = run / "checkpoint.tmp"
    shutil.rmtree(draft, ignore_errors=True)
    return draft
