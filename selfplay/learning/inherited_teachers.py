"""Who taught a trained model, so that what is made from it is not taken for self-play either."""

import json
from pathlib import Path
from typing import Any

from arena.store import open_run
from arena.store.schema import DATABASE
from arena.store.taught import TAUGHT_BY
from games import InputError

MERGE_FILE = "merge.json"
"""Beside a merged adapter: how it was made, and who taught its sources."""


def teachers_of(model: str) -> list[str]:
    """The teachers of the run that `model` is, is a checkpoint of, or was merged from."""
    folder = Path(model).expanduser()
    if (file := folder / MERGE_FILE).is_file():
        try:
            return list(map(str, json.loads(file.read_text(encoding="utf-8-sig"))[TAUGHT_BY]))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error!r}") from None
    return list(settings_of(model).get(TAUGHT_BY, []))


def run_of(model: str) -> Path | None:
    """The run that `model` is, or is a checkpoint of."""
    folder = Path(model).expanduser()
    above = (folder, *folder.resolve().parents[:2]) if folder.is_dir() else ()
    return next((run for run in above if (run / DATABASE).is_file()), None)


def settings_of(model: str) -> dict[str, Any]:
    """Those of that run. Any other model has none."""
    if not (run := run_of(model)):
        return {}
    with open_run(run) as opened:
        return opened.settings()
