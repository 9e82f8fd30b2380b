"""What the runner needs to know about paid replies. A run's journal keeps them on disk."""

from dataclasses import dataclass

from agents import Decision, Reply
from arena.referee import Referee


@dataclass(frozen=True, slots=True)
class Request:
    """A decision on its way to an agent."""

    referee: Referee
    decision: Decision
    position: int
    """Its match's place in the schedule."""


class Ledger:
    """Remembers nothing and allows everything."""

    def recall(self, request: Request) -> Reply | None:
        """The reply that this request has had before."""
        return None

    def record(self, request: Request, reply: Reply) -> None:
        """Called on arrival, from any thread, with each reply that reports its usage."""

    def exhausted(self) -> bool:
        """Whether the budget is spent."""
        return False
