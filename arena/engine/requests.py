"""A request to an agent, and the log in which paid replies are kept."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agents import Decision, Reply, Usage
from agents.panels.settings import member_name
from agents.prompts.pictures import fits_the_picture
from agents.settings import ModelSettings
from arena.records import digest

Answer = Reply | Exception

_NO_ATTEMPT = -1
"""The attempt's number for a try that gave no reply, so that `recall` never offers it as one."""


class MemberCall(NamedTuple):
    """Which of a panel's members is asked, and the number of the question within its turn."""

    member: int
    question: int


@dataclass(frozen=True, slots=True)
class Request:
    """A decision on its way to an agent."""

    agent: str
    decision: Decision
    position: int
    """Its match's place in the schedule."""
    turn_and_attempt: tuple[int, int] = (0, 0)
    past: str = ""
    """A digest of the paid requests and replies before it in its match."""
    seed: int = field(default=0, repr=False)
    """Its deal's chance seed, from which the hidden cards follow. No agent gets it."""
    call: MemberCall | None = None
    """Set if `agent` is a panel."""

    @property
    def answerer(self) -> str:
        """The agent that is called: `agent`, or one of its members."""
        return member_name(self.agent, self.call.member) if self.call else self.agent

    def with_experience_of(self, agent: object) -> "Request":
        """The request, with what this agent's experience of other deals has for it.

        That is looked up here and not by the agent, which must not learn which deal it plays.
        """
        settings = getattr(agent, "settings", None)
        # A panel's referee has added its member's experience already.
        if self.call or not (isinstance(settings, ModelSettings) and settings.experience):
            return self
        return replace(self, decision=settings.with_experience(self.decision, self.seed))

    @property
    def key(self) -> str:
        """Tells this request from the others of its match."""
        # The text is in it, since an unseeded opponent may lead a resumed match elsewhere.
        place = self.turn_and_attempt + (self.call or ())
        asked = (place, self.decision.text, self.decision.legal_moves)
        # So is the past, which an agent may remember although the text does not show it.
        key = digest(*asked, self.past) if self.past else digest(*asked)
        return f"charge {key}" if self.turn_and_attempt[1] == _NO_ATTEMPT else key

    def stored_reply(self, recalled: Mapping[str, Reply]) -> Reply | None:
        """The reply that this request had before its run stopped."""
        # Older runs have keys without the past.
        reply = recalled.get(self.key) or recalled.get(replace(self, past="").key)
        return reply if reply and fits_the_picture(reply, self.decision) else None

    def copy(self) -> "Request":
        """A copy with its own generator, so that a failed try leaves this one's unused."""
        return replace(self, decision=replace(self.decision, rng=copy.copy(self.decision.rng)))


class ReplyLog:
    """Where paid replies are recorded, and what says whether the budget is spent.

    This base class remembers nothing and allows everything. A run's `Journal` keeps them on disk.
    """

    def recall(self, match_id: str) -> dict[str, Reply]:
        """The replies that an unfinished match has had before, by their requests' keys."""
        return {}

    def record(self, request: Request, reply: Reply) -> None:
        """Called on arrival, from any thread, with each reply that reports its usage."""

    def charge(self, request: Request, usage: Usage) -> None:
        """Count a try that gave no reply, but was or may have been billed."""
        turn, _ = request.turn_and_attempt
        self.record(replace(request, turn_and_attempt=(turn, _NO_ATTEMPT)), Reply(usage=usage))

    def exhausted(self) -> bool:
        """Whether the budget is spent."""
        return False
