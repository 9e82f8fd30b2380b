"""The matches in flight in one process, and the plain agents that play there.

The agents take turns in a fixed order, each with a whole batch, so that their batches repeat from
run to run. Requests to any other agent go back to the runner.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from agents import Agent, Decision, Reply
from arena.engine.async_agents import wait_for
from arena.engine.judging import as_replies
from arena.engine.referee import Limits, Referee, voided
from arena.engine.requests import Answer, ReplyLog, Request
from arena.records import Fixture, Match
from games import InputError, Stopped


@dataclass(slots=True)
class RoundInput:
    """For one round. Matches go by their positions in the schedule."""

    entering: dict[int, Fixture] = field(default_factory=dict)
    recalled: dict[int, dict[str, Reply]] = field(default_factory=dict)
    answers: dict[int, Answer] = field(default_factory=dict)


@dataclass(slots=True)
class Report:
    ended: dict[int, Match] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    has_work: bool = False
    """Whether another round would get further even without orders."""


class PoolLost(Exception):
    """A pool's process has died, and its matches with it."""


class MatchPool(Protocol):
    """A pool in this process, or the way to one in another."""

    def start_round(self, orders: RoundInput) -> Callable[[], Report]:
        """Returns the function that waits for the round's end."""


class LocalMatchPool:
    def __init__(self, agents: Mapping[str, Agent], limits: Limits, reply_log: ReplyLog) -> None:
        self._agents, self._limits, self._reply_log = agents, limits, reply_log
        self._referees: dict[int, Referee] = {}
        self._recalled: dict[int, dict[str, Reply]] = {}
        self._waiting: dict[str, list[Request]] = {name: [] for name in agents}
        self._metered: set[str] = set()
        self._report = Report()

    def start_round(self, orders: RoundInput) -> Callable[[], Report]:
        report = self._report = Report()
        self._recalled |= orders.recalled
        for position, answer in orders.answers.items():
            self._settle(position, answer)
        for position, fixture in orders.entering.items():
            referee = self._referees[position] = Referee(fixture, self._limits)
            if failure := call_hooks(self._agents, fixture):
                referee.void(*failure)
            self._route(position)
        for name in filter(self._can_serve, self._waiting):
            self._serve(name)
        report.has_work = any(map(self._can_serve, self._waiting))
        return lambda: report

    def _can_serve(self, name: str) -> bool:
        return bool(self._waiting[name]) and not (
            name in self._metered and self._reply_log.exhausted()
        )

    def _serve(self, name: str) -> None:
        waiting = sorted(self._waiting[name], key=lambda request: request.position)
        size = getattr(self._agents[name], "batch_size", len(waiting))
        batch, self._waiting[name] = waiting[:size], waiting[size:]
        for request, answer in zip(batch, self._ask(name, batch), strict=True):
            self._settle(request.position, answer)

    def _ask(self, name: str, batch: list[Request]) -> list[Answer]:
        def afresh(request: Request) -> Request:
            return replace(request, decision=self._referees[request.position].decision())

        answers = ask_batch(self._agents[name], batch, self._reply_log, afresh)
        if any(isinstance(answer, Reply) and answer.usage for answer in answers):
            self._metered.add(name)
        return answers

    def _settle(self, position: int, answer: Answer) -> None:
        referee = self._referees[position]
        if isinstance(answer, Exception):
            referee.void(answer, referee.seat)
        else:
            referee.submit(answer)
        self._route(position)

    def _route(self, position: int) -> None:
        """Take a match to its next agent, through any replies that it has had before."""
        referee, recalled = self._referees[position], self._recalled.get(position)
        while (match := referee.result) is None:
            request = Request(referee.agent, referee.decision(), position, referee.moment)
            if not (recalled and request.key in recalled):
                self._waiting.get(request.agent, self._report.requests).append(request)
                return
            referee.submit(recalled[request.key])
        del self._referees[position]
        self._recalled.pop(position, None)
        self._report.ended[position] = after_end_hooks(self._agents, match)


def ask_batch(
    agent: Agent, batch: list[Request], reply_log: ReplyLog, afresh: Callable[[Request], Request]
) -> list[Answer]:
    """`afresh` gives a request again, with a generator that has not been drawn from."""
    replies = _replies_or_error(agent, [request.decision for request in batch])
    if isinstance(replies, Exception):
        if len(batch) == 1:
            return [replies]
        # Halve the batch until it fits in memory, or only the requests at fault fail.
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [
            a for half in halves for a in ask_batch(agent, [*map(afresh, half)], reply_log, afresh)
        ]
    for request, reply in zip(batch, replies, strict=True):
        if reply.usage:
            reply_log.record(request, reply)
    return list(replies)


def _replies_or_error(agent: Agent, decisions: list[Decision]) -> Sequence[Reply] | Exception:
    try:
        return as_replies(_finished(agent.act(decisions.copy())), decisions)
    except (InputError, Stopped):
        raise
    except Exception as error:
        # Tracebacks hold the failed call's variables, such as a cache that filled the memory.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return error


def call_hooks(agents: Mapping[str, Agent], match: Fixture) -> tuple[Exception, int] | None:
    """`start` for a fixture and `end` for a match. Returns the first error, and its seat."""
    failure, ended = None, isinstance(match, Match)
    for seat, name in enumerate(match.seats):
        if hook := getattr(agents.get(name), "end" if ended else "start", None):
            arguments: list[Any] = [match.id, seat]
            if isinstance(match, Match):
                arguments.append(match.returns[seat] if match.returns else None)
            try:
                _finished(hook(*arguments))
            except Exception as error:
                failure = failure or (error, seat)
    return failure


def after_end_hooks(agents: Mapping[str, Agent], match: Match) -> Match:
    failure = call_hooks(agents, match)
    return voided(match, *failure) if failure else match


def _finished(result: Any) -> Any:
    return wait_for(result) if inspect.iscoroutine(result) else result
