"""What every kind of agent declares before one is built."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import model_validator

from agents.types import Agent, Decision, Replies
from games import GameInfo
from games.specs import Options


class AgentSettings(Options):
    """Subclasses declare the options of a spec as fields."""

    argument: ClassVar[str | None] = None
    """The field that the `ARGUMENT` of `KIND:ARGUMENT` fills."""
    operational: ClassVar[frozenset[str]] = frozenset()
    """Fields that may change without making it another agent."""

    @abstractmethod
    def build(self) -> Agent: ...

    def refusal(self, game: GameInfo) -> str | None:
        """Why this agent cannot play `game` fairly."""
        return None

    def identity(self) -> dict[str, Any]:
        """JSON data, free of secrets, that changes when the agent's play would."""
        return self.model_dump(mode="json", exclude=set(self.operational), exclude_defaults=True)

    @property
    def deterministic(self) -> bool:
        """Whether it always answers one position with one move."""
        return False

    @property
    def reply_limit(self) -> int | None:
        """The most tokens that it writes in a turn; None if it uses no tokens."""
        return None

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """The price of so many tokens; None if it is not known."""
        return 0.0


class Baseline(AgentSettings):
    """An agent with nothing to load, which is therefore its own settings."""

    @abstractmethod
    def act(self, decisions: Sequence[Decision]) -> Replies: ...

    def build(self) -> Agent:
        return self


class ModelSettings(AgentSettings):
    """Options that all language models share. `system_file` is read into `system`."""

    argument = "model"

    model: str
    system: str | None = None
    system_file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_system_file(cls, values: dict[str, Any]) -> dict[str, Any]:
        if not (file := values.get("system_file")):
            return values
        if values.get("system"):
            raise ValueError("give system or system_file, not both")
        try:
            system = Path(file).expanduser().read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise ValueError(f"system_file {file} cannot be read as UTF-8 text: {error}") from None
        return {**values, "system": system, "system_file": None}
