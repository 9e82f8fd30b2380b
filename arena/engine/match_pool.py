"""The matches in flight in one process, and the synchronous agents that play them.

A pool advances in rounds. In each, its agents answer one batch each in a fixed order, so that
their batches repeat from run to run. Requests to async agents go back to the runner.

A local model that writes answers only the first of its batch to end. In the next round it goes on
with the others, and waiting decisions take the free places.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from agents import Agent, Reply
from agents.panels.settings import Panel
from arena.engine.agent_calls import (
    ask_batch,
    ask_stream,
    call_end_hooks,
    call_start_hooks,
    open_stream,
    reuse_reply,
)
from arena.engine.panels import PanelReferee
from arena.engine.referee import Limits, Referee
from arena.engine.requests import Answer, ReplyLog, Request
from arena.records import Fixture, Match, digest


@dataclass(slots=True)
class RoundInput:
    """What the runner gives a pool for one round, by each match's position in the schedule."""

    new_matches: dict[int, Fixture] = field(default_factory=dict)
    recalled: dict[int, dict[str, Reply]] = field(default_factory=dict)
    """The replies that a new match was given before its run stopped, by their requests' keys."""
    answers: dict[int, Answer] = field(default_factory=dict)
    """What async agents have answered since the last round."""


@dataclass(slots=True)
class RoundResult:
    """What a pool gives back after one round."""

    ended: dict[int, Match] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    """The decisions that wait for an async agent."""
    has_work: bool = False
    """Whether another round would get further even with an empty input."""


class PoolLost(Exception):
    """A pool's process has died, and its matches with it."""


class MatchPool(Protocol):
    """A set of matches in flight, in this process or on a worker."""

    def start_round(self, given: RoundInput) -> Callable[[], RoundResult]:
        """Returns the function that waits for the round's end."""


class LocalMatchPool:
    """A match pool in this process, with a referee for each of its matches."""

    def __init__(self, agents: Mapping[str, Agent], limits: Limits, reply_log: ReplyLog) -> None:
        self._agents = agents
        self._panels = {name: own for name, own in agents.items() if isinstance(own, Panel)}
        self._limits = limits
        self._reply_log = reply_log
        self._referees: dict[int, Referee] = {}
        self._recalled: dict[int, dict[str, Reply]] = {}
        self._asked: dict[int, Request] = {}
        """Each match's latest request."""
        self._waiting: dict[str, list[Request]] = {name: [] for name in agents}
        self._streams = {name: s for name, agent in agents.items() if (s := open_stream(agent))}
        self._under_way: dict[str, list[Request]] = {name: [] for name in agents}
        """The requests whose replies a stream has begun."""
        self._paid_agents: set[str] = set()
        """Those that have reported usage. Only they stop when the budget is spent."""
        self._result = RoundResult()

    def start_round(self, given: RoundInput) -> Callable[[], RoundResult]:
        """Plays the whole round at once, so the function that it returns never waits."""
        result = self._result = RoundResult()
        self._recalled |= given.recalled
        for position, answer in given.answers.items():
            self._apply(position, answer)
        for position, fixture in given.new_matches.items():
            self._begin(position, fixture)
        for name in self._waiting:
            if self._can_ask(name):
                self._play_batch(name)
        result.has_work = any(self._can_ask(name) for name in self._waiting)
        return lambda: result

    def so_far(self, position: int) -> Match:
        return self._referees[position].record()

    def _begin(self, position: int, fixture: Fixture) -> None:
        if self._panels.keys().isdisjoint(fixture.seats):
            referee = Referee(fixture, self._limits)
        else:
            referee = PanelReferee(fixture, self._limits, self._panels)
        self._referees[position] = referee
        if failure := call_start_hooks(self._agents, fixture):
            referee.void(*failure)
        self._route(position)

    def _can_ask(self, name: str) -> bool:
        if not (self._waiting[name] or self._under_way[name]):
            return False
        return name not in self._paid_agents or not self._reply_log.exhausted()

    def _play_batch(self, name: str) -> None:
        """Ask an agent for as many of its waiting decisions as it takes, the oldest first."""
        waiting = sorted(self._waiting[name], key=lambda request: request.position)
        waiting = self._under_way[name] + waiting
        size = getattr(self._agents[name], "batch_size", len(waiting))
        batch, self._waiting[name] = waiting[:size], waiting[size:]
        answers = self._ask(name, batch)
        if any(isinstance(answer, Reply) and answer.usage for answer in answers):
            self._paid_agents.add(name)
        self._under_way[name] = [
            r for r, answer in zip(batch, answers, strict=True) if answer is None
        ]
        for request, answer in zip(batch, answers, strict=True):
            if answer is not None:
                self._apply(request.position, answer)
        if name in self._streams and not (self._waiting[name] or self._under_way[name]):
            self._streams[name].release()

    def _ask(self, name: str, batch: list[Request]) -> Sequence[Answer | None]:
        """None stands for a reply that is under way. If a stream fails, its batch begins anew."""
        if name in self._streams:
            if replies := ask_stream(self._streams[name], batch, self._reply_log):
                return replies
            batch = [self._renew(request) for request in batch]
        return ask_batch(self._agents[name], batch, self._reply_log, self._renew)

    def _renew(self, request: Request) -> Request:
        return self._request(request.position, request.past)

    def _request(self, position: int, past: str) -> Request:
        """What a match waits on. The runner adds an async agent's experience."""
        request = self._referees[position].request(position, past)
        return request.with_experience_of(self._agents.get(request.answerer))

    def _apply(self, position: int, answer: Answer) -> None:
        self._route(position, self._submit(self._asked[position], answer))

    def _submit(self, request: Request, answer: Answer) -> str:
        """Give an answer to its referee. Returns the `past` of the match's next request."""
        referee = self._referees[request.position]
        if isinstance(answer, Exception):
            referee.void(answer, referee.seat)
            return request.past
        referee.submit(answer)
        return digest(request.key, answer.written) if answer.usage else request.past

    def _route(self, position: int, past: str = "") -> None:
        """Queue a match for its next agent, after any recalled replies, or report its end."""
        referee = self._referees[position]
        recalled = self._recalled.get(position, {})
        while (match := referee.result) is None:
            request = self._asked[position] = self._request(position, past)
            name = request.answerer
            if name not in self._agents:
                self._result.requests.append(request)
            elif (answer := reuse_reply(self._agents[name], request, recalled)) is not None:
                past = self._submit(request, answer)
                continue
            else:
                self._waiting[name].append(request)
            return
        del self._referees[position]
        self._asked.pop(position, None)
        self._recalled.pop(position, None)
        self._result.ended[position] = call_end_hooks(self._agents, match)
