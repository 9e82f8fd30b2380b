"""What the option `experience` holds: something that was drawn from an earlier run."""

import hashlib
from abc import abstractmethod
from functools import cached_property

from pydantic import model_serializer

from agents.types import Decision
from games.specs import Options


class Recalled(Options):
    """The content of an `experience` option, so that no run is needed once it has been read."""

    run_seed: int
    """The seed of the run that it was read from."""

    @abstractmethod
    def covers(self, game: str) -> bool: ...

    @abstractmethod
    def shown(self, decision: Decision, seed: int, count: int, chat: bool) -> Decision:
        """`decision`, with what other deals than that of `seed` tell of it."""

    @abstractmethod
    def content(self) -> object:
        """All that decides what is shown, as plain data."""

    @model_serializer(when_used="json")
    def _as_digest(self) -> dict[str, str]:
        """Identities and a run's settings hold only this, since the content may be megabytes."""
        return {"digest": self._digest}

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(ascii(self.content()).encode()).hexdigest()[:16]
