"""`hf:MODEL`: a hub model, a checkpoint folder or a training run's final model."""

from pathlib import Path
from typing import Any

from agents.local.options import LocalOptions
from agents.types import Agent
from games import InputError
from games.specs import validate


class LocalModel(LocalOptions):
    """The `hf:` kind of agent. Only building one loads torch."""

    @classmethod
    def of_checkpoint(cls, folder: str | Path, **options: Any) -> "LocalModel":
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"{folder} is not a run or a checkpoint's folder")
        return validate(cls, {"model": str(folder), **options}, str(folder))

    def build(self) -> Agent:
        from agents.local.building import build_agent

        return build_agent(self)
