"""`py:FILE:CLASS`: the user's own agent. Options go to its constructor."""

import hashlib
import inspect
import re
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, field_validator

from agents.settings import AgentSettings
from agents.types import Agent
from games import InputError
from games.specs import file_digest, literal, load_object, python_file

_SECRET_NAME = re.compile(r"key|secret|password|token$|auth", re.IGNORECASE)


class UserClass(AgentSettings):
    """The options of a `py:` agent."""

    model_config = ConfigDict(extra="allow")
    argument = "reference"
    declares_spending = False

    reference: str

    @field_validator("reference")
    @classmethod
    def _loads(cls, reference: str) -> str:
        load_object(reference)
        return reference

    def build(self) -> Agent:
        options = {key: literal(value) for key, value in (self.model_extra or {}).items()}
        try:
            agent = load_object(self.reference)(**options)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            raise InputError(f"py:{self.reference} could not be built: {problem}") from error
        if not callable(getattr(agent, "act", None)):
            raise InputError(f"py:{self.reference} has no act(decisions) method")
        return agent

    def files(self) -> list[str]:
        return [python_file(self.reference)]

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(getattr(load_object(self.reference), "act", None))

    def identity(self) -> dict[str, Any]:
        file, _, name = self.reference.rpartition(":")
        options = {
            key: hashlib.sha256(str(value).encode()).hexdigest()[:8]
            if _SECRET_NAME.search(key)
            else str(value)
            for key, value in (self.model_extra or {}).items()
        }
        return {"class": name, "source": file_digest(Path(file).expanduser()), "options": options}
