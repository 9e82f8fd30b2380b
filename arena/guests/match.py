"""A match that waits between a guest's replies."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import closing
from threading import Lock

from agents import Agent, Decision, Reply
from arena.engine.agent_calls import call_end_hooks, call_start_hooks
from arena.engine.async_agents import AsyncAgents
from arena.engine.match_pool import LocalMatchPool, RoundInput
from arena.engine.panels import with_members
from arena.engine.referee import Limits
from arena.engine.requests import Answer, ReplyLog, Request
from arena.records import Fixture, Match
from games import Stopped

# Matches share loaded models, and some games share a generator. Only servers are asked at once.
_LOCK = Lock()


class GuestMatch:
    """The runner's match pool with one match, which the caller drives.

    After `advance`, either `result` is set or `decision` waits for `submit`.
    """

    def __init__(
        self,
        fixture: Fixture,
        others: Mapping[str, Agent],
        limits: Limits,
        reply_log: ReplyLog,
        on_end: Callable[[list[Match]], None],
    ) -> None:
        self.fixture, self._reply_log, self._on_end = fixture, reply_log, on_end
        self.result: Match | None = None
        self.decision: Decision | None = None
        agents = with_members(others)
        self._served = {n: a for n, a in agents.items() if inspect.iscoroutinefunction(a.act)}
        here = {name: agent for name, agent in agents.items() if name not in self._served}
        self._pool = LocalMatchPool(here, limits, reply_log)
        self._next = RoundInput(new_matches={0: fixture})
        self._asked: Request | None = None
        """What waits for a server. If asking it fails, the next `advance` tries again."""
        if failure := call_start_hooks(self._served, fixture):
            raise Stopped(f"{fixture.seats[failure[1]]} failed to start: {failure[0]}")

    def so_far(self) -> Match:
        return self.result or self._pool.so_far(0)

    def submit(self, reply: Reply) -> None:
        assert self.decision, "no decision is waiting"
        self._next.answers[0], self.decision = reply, None

    def advance(self) -> None:
        """Let the others play until a guest is asked or the match ends."""
        while not (self.result or self.decision):
            if self._asked:
                self._next.answers[0], self._asked = self._ask_server(self._asked), None
            given, self._next = self._next, RoundInput()
            with _LOCK:
                played = self._pool.start_round(given)()
            if played.ended:
                self.result = call_end_hooks(self._served, played.ended[0])
                self._on_end([self.result])
            elif played.requests and played.requests[0].answerer in self._served:
                self._asked = played.requests[0]
            elif played.requests:
                self.decision = played.requests[0].decision
            elif not played.has_work:
                raise _spent()

    def _ask_server(self, request: Request) -> Answer:
        agent = self._served[request.answerer]
        with closing(AsyncAgents({request.answerer: agent}, self._reply_log)) as background:
            background.send(request.with_experience_of(agent))
            ((_, answer),) = background.collect(wait=True)
        if answer is None:
            raise background.failure or _spent()
        return answer


def _spent() -> Stopped:
    return Stopped("the budget is spent. Start again with a higher --max-cost or --max-tokens.")
