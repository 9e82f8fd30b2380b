"""What the runner needs to know about paid replies. A run's journal keeps them on disk."""

import copy
from dataclasses import dataclass, replace

from agents import Decision, Reply, Usage
from arena.records import digest

Answer = Reply | Exception


@dataclass(frozen=True, slots=True)
class Request:
    """A decision on its way to an agent."""

    agent: str
    decision: Decision
    position: int
    """Its match's place in the schedule."""
    moment: tuple[int, int] = (0, 0)
    """The numbers of its turn and attempt."""

    @property
    def key(self) -> str:
        # With the text, since an unseeded opponent may lead a resumed match somewhere else.
        return digest(self.moment, self.decision.text, self.decision.legal_moves)

    def copy(self) -> "Request":
        """With a generator of its own, so that a failed try does not use this one's up."""
        return replace(self, decision=replace(self.decision, rng=copy.copy(self.decision.rng)))


class ReplyLog:
    """Remembers nothing and allows everything."""

    def recall(self, match_id: str) -> dict[str, Reply]:
        """The replies that an unfinished match has had before, by their requests' keys."""
        return {}

    def record(self, request: Request, reply: Reply) -> None:
        """Called on arrival, from any thread, with each reply that reports its usage."""

    def charge(self, request: Request, usage: Usage) -> None:
        """Count a try that was billed but gave no reply."""
        # No attempt has this number, so `recall` never offers it as a reply.
        self.record(replace(request, moment=(request.moment[0], -1)), Reply(usage=usage))

    def exhausted(self) -> bool:
        """Whether the budget is spent."""
        return False
