"""`hf:MODEL`: a hub model, a checkpoint folder or a training run's final model."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from agents.local.options import LocalOptions
from agents.types import Agent
from games import InputError
from games.specs import validate


class LocalModel(LocalOptions):
    """The `hf:` kind of agent. Only building one loads torch."""

    @model_validator(mode="after")
    def _can_take_pictures(self) -> Self:
        obstacles = {
            "chat_template=false": not self.chat_template,
            "engine=paged": self.engine == "paged",
            "an adapter for each role": self.roles,
            "an answer adapter": self.images and self.invocation,
        }
        if self.images and (obstacle := next(filter(obstacles.get, obstacles), None)):
            raise ValueError(f"the option images does not work with {obstacle}")
        return self

    @classmethod
    def of_checkpoint(cls, folder: str | Path, **options: Any) -> "LocalModel":
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"{folder} is not a run or a checkpoint's folder")
        return validate(cls, {"model": str(folder), **options}, str(folder))

    def build(self) -> Agent:
        from agents.local.building import build_agent

        if misuse := self.misuse():
            raise InputError(misuse)
        return build_agent(self)
