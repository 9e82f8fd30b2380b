"""Calls an agent's `act`, `start` and `end`, so that an error in one voids only its own match."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from agents import Agent, Decision, Reply
from arena.engine.async_agents import wait_for
from arena.engine.judging import as_replies
from arena.engine.memory import memory_error_in, stop_if_out_of_memory
from arena.engine.referee import voided
from arena.engine.requests import Answer, ReplyLog, Request
from arena.records import Fixture, Match
from games import InputError, Stopped

HookFailure = tuple[Exception, int]
"""What a hook raised, and the seat of its agent."""


def ask_batch(
    agent: Agent, batch: list[Request], reply_log: ReplyLog, renew: Callable[[Request], Request]
) -> list[Answer]:
    """A reply or an error for each request.

    A batch that fails is halved until it fits in memory, or only the requests at fault fail.
    A request that does not fit alone stops the run.
    `renew` gives a request again for such a retry, with a generator that has not been drawn from.
    """
    replies = _replies_or_error(agent, [request.decision for request in batch])
    if isinstance(replies, Exception):
        if len(batch) == 1:
            stop_if_out_of_memory(replies, batch[0].answerer)
            return [replies]
        middle = len(batch) // 2
        answers: list[Answer] = []
        for half in (batch[:middle], batch[middle:]):
            answers += ask_batch(agent, [renew(request) for request in half], reply_log, renew)
        return answers
    for request, reply in zip(batch, replies, strict=True):
        if reply.usage:
            reply_log.record(request, reply)
    return list(replies)


class Stream(Protocol):
    """Replies that a local model is writing, of which each is handed back as it ends."""

    def answer_some(self, decisions: Sequence[Decision]) -> list[Reply | None]:
        """At least one reply. A decision with None is under way, and goes on if it comes again."""

    def release(self) -> None:
        """Called when no reply is under way."""


def open_stream(agent: Agent) -> Stream | None:
    """A new stream of the agent's replies, if it offers one in the place of `act`."""
    # Its class is asked, since a user's wrapper may pass attributes on to a model that it hides.
    start = getattr(type(agent), "reply_stream", None)
    return start(agent) if start else None


def ask_stream(
    stream: Stream, batch: list[Request], reply_log: ReplyLog
) -> list[Reply | None] | None:
    """Some replies from a local model's stream, and None for those under way; None if it fails."""
    try:
        replies = stream.answer_some([request.decision for request in batch])
    except (InputError, Stopped):
        raise
    except Exception:  # `ask_batch` will meet the error again, and find the requests at fault.
        return None
    for request, reply in zip(batch, replies, strict=True):
        if reply and reply.usage:
            reply_log.record(request, reply)
    return replies


def reuse_reply(agent: Agent, request: Request, recalled: Mapping[str, Reply]) -> Answer | None:
    """The stored reply to a request, of which the agent is told; None if it must be asked.

    An agent that may keep state and cannot be told is asked again, or it would play on with a
    gap in its memory.
    """
    reply = request.stored_reply(recalled) if recalled else None
    if reply is None:
        return None
    if hook := getattr(agent, "reused", None):
        return _error_of(hook, request.decision, reply) or reply
    return reply if getattr(agent, "stateless", False) else None


def call_start_hooks(agents: Mapping[str, Agent], fixture: Fixture) -> HookFailure | None:
    """Tell each seat's agent that its match begins. Returns the first failure."""
    failure = None
    for seat, name in enumerate(fixture.seats):
        if hook := getattr(agents.get(name), "start", None):
            error = _error_of(hook, fixture.id, seat)
            if error is not None and failure is None:
                failure = error, seat
    return failure


def call_end_hooks(agents: Mapping[str, Agent], match: Match) -> Match:
    """Tell each seat's agent its return. Gives the match back, void if a hook failed."""
    result = match
    for seat, name in enumerate(match.seats):
        if hook := getattr(agents.get(name), "end", None):
            payoff = match.returns[seat] if match.returns else None
            error = _error_of(hook, match.id, seat, payoff)
            if error is not None:
                result = voided(result, error, seat)
    return result


def _replies_or_error(agent: Agent, decisions: list[Decision]) -> Sequence[Reply] | Exception:
    try:
        return as_replies(_awaited(agent.act(decisions.copy())), decisions)
    except (InputError, Stopped):
        raise
    except Exception as error:
        failure = memory_error_in(error) or error
        # Tracebacks hold the failed call's variables, such as a cache that filled the memory.
        failure.__traceback__ = failure.__context__ = failure.__cause__ = None
        return failure


def _error_of(hook: Callable[..., Any], *arguments: object) -> Exception | None:
    try:
        _awaited(hook(*arguments))
    except Exception as error:
        return error
    return None


def _awaited(result: Any) -> Any:
    return wait_for(result) if inspect.iscoroutine(result) else result
