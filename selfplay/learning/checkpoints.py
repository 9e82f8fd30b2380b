"""Checkpoint folders. One appears whole or not at all, and the one before it can stand in."""

import io
import logging
import pickle
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol
from zipfile import is_zipfile

import torch

from games import InputError, Stopped
from games.errors import first_line
from selfplay.learning.learner import Learner
from selfplay.upgrade import upgraded_checkpoint

_STATE_FILE = "trainer_state.pt"
_NOT_PLAIN = "holds more than numbers, text, tensors and plain lists and dicts"
_SPARE = "checkpoint.spare"
"""Holds the checkpoint that `keep_checkpoints` dropped last, which a fallback needs again."""

_log = logging.getLogger("selfplay")


class Stateful(Protocol):
    """A part of training whose state a checkpoint keeps, as plain data and tensors."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


Parts = dict[str, Stateful]


def name(step: int) -> str:
    return f"step-{step}"


def folder(run: Path, step: int) -> Path:
    return run / "checkpoints" / name(step)


def steps(run: Path) -> list[int]:
    return _steps_in(run / "checkpoints")


def save(run: Path, step: int, learner: Learner, parts: Parts, keep: int | None, card: str) -> None:
    """`keep` is how many checkpoints stay; None keeps all. `card` is its model card."""
    own_states = {name: part.state_dict() for name, part in parts.items()}
    _check_plain(own_states)
    state = {"learner": learner.state_dict(), "parts": own_states}
    if (cache := learner.policy.model.cache) is not None:
        state["prompt_cache"] = cache.state_dict()
    with _writing(run) as draft:
        with learner.published() as policy:
            policy.save(draft)
        (draft / "README.md").write_text(card, encoding="utf-8")
        torch.save(state, draft / _STATE_FILE)
        (run / "checkpoints").mkdir(exist_ok=True)
        draft.rename(folder(run, step))
        _prune(run, keep)


def resumable_step(run: Path) -> int:
    """The step to continue from, or -1 to begin anew.

    If the newest checkpoint's state is damaged, the run's checkpoints go back to what they were
    before it was saved.
    """
    if not (saved := steps(run)):
        return -1
    newest = saved[-1]
    if (damage := _damage(folder(run, newest))) is None:
        return newest
    problem = f"cannot continue from {folder(run, newest) / _STATE_FILE}: {damage}"
    spares = {step: run / _SPARE / name(step) for step in _steps_in(run / _SPARE)}
    earlier = spares | {step: folder(run, step) for step in saved[:-1]}
    previous = max(earlier, default=-1)
    if newest > 0 and (previous < 0 or _damage(earlier[previous])):
        raise InputError(f"{problem}. No earlier checkpoint can be continued either.")
    _log.warning("Warning: %s. Training goes on from step %d.", problem, max(previous, 0))
    for step, spare in spares.items():
        spare.rename(folder(run, step))
    shutil.rmtree(folder(run, newest).rename(_fresh_draft(run)))
    return previous


def restore(run: Path, step: int, learner: Learner, parts: Parts, keep: int | None) -> None:
    state = upgraded_checkpoint(_load_state(folder(run, step)))
    saved, own = state["learner"]["weights"], learner.policy.weights
    if [weight.shape for weight in saved] != [weight.shape for weight in own]:
        raise InputError(
            f"cannot continue from {folder(run, step)}: it trained other weights than this model "
            "and recipe do. It still plays; to train, choose another --out."
        )
    learner.load_state_dict(state["learner"])
    for part in parts.keys() & state["parts"].keys():
        parts[part].load_state_dict(state["parts"][part])
    if (cache := learner.policy.model.cache) is not None and "prompt_cache" in state:
        cache.load_state_dict(state["prompt_cache"])
    _prune(run, keep)  # A kill may have come just before it.


def publish_final(run: Path, step: int) -> None:
    with _writing(run) as draft:
        shutil.copytree(folder(run, step), draft, ignore=shutil.ignore_patterns(_STATE_FILE))
        shutil.rmtree(run / "final", ignore_errors=True)
        draft.rename(run / "final")


def _check_plain(states: Mapping[str, Any]) -> None:
    """Opening a run executes nothing from it, so a state with other objects could not be loaded."""
    for part, state in states.items():
        buffer = io.BytesIO()
        try:
            torch.save(state, buffer)
            torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
        except pickle.UnpicklingError:
            _log.warning(
                "Warning: the state of the %s %s, so this run cannot be continued.",
                part,
                _NOT_PLAIN,
            )
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise Stopped(f"the state of the {part} {_NOT_PLAIN}: {error}") from error


def _steps_in(parent: Path) -> list[int]:
    found = (re.fullmatch(r"step-(\d+)", path.name) for path in parent.glob("step-*"))
    return sorted(int(match[1]) for match in found if match)


def _load_state(checkpoint: Path) -> dict[str, Any]:
    return torch.load(checkpoint / _STATE_FILE, map_location="cpu", weights_only=True)


def _damage(checkpoint: Path) -> str | None:
    """What is wrong with a checkpoint's state, if anything."""
    try:
        _load_state(checkpoint)
    except (PermissionError, MemoryError):
        raise  # The file may be sound, so it must not be dropped.
    except Exception as error:  # Unpickling a damaged file can raise nearly anything.
        if isinstance(error, pickle.UnpicklingError) and is_zipfile(checkpoint / _STATE_FILE):
            raise InputError(
                f"cannot continue from {checkpoint}: its state {_NOT_PLAIN}. "
                "It still plays, and can be the `model` of a new run."
            ) from error
        return f"it is missing or damaged ({first_line(error)})"
    return None


@contextmanager
def _writing(run: Path) -> Iterator[Path]:
    """A draft folder to write and then rename. If writing fails, the run stops and can continue."""
    draft = _fresh_draft(run)
    try:
        yield draft
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # torch, safetensors and tokenizers each have their own errors.
        free = shutil.disk_usage(run).free >> 20
        shutil.rmtree(draft, ignore_errors=True)
        raise Stopped(
            f"cannot write a checkpoint to {run}, whose disk had {free} MiB free "
            f"({first_line(error)}); make room and run the same command again to continue"
        ) from error


def _prune(run: Path, keep: int | None) -> None:
    saved = steps(run)
    for step in saved[:-2]:
        # Only the newest two are ever resumed, and this is most of their size.
        (folder(run, step) / _STATE_FILE).unlink(missing_ok=True)
    for step in saved[:-keep] if keep else ():
        if (run / _SPARE).exists():
            shutil.rmtree((run / _SPARE).rename(_fresh_draft(run)))
        (run / _SPARE).mkdir()
        folder(run, step).rename(run / _SPARE / name(step))


def _fresh_draft(run: Path) -> Path:
    draft = run / "checkpoint.tmp"
    shutil.rmtree(draft, ignore_errors=True)
    return draft
