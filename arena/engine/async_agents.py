"""Carries requests to async agents and their replies back, without ever blocking the runner.

Each decision travels alone, so a slow reply holds up one match. The oldest match goes first, so a
budget buys finished matches and not many beginnings.
"""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Coroutine, Hashable, Mapping
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any, TypeVar

from agents import Reply, ServerFault
from agents.types import BilledError, RateLimited
from arena.engine.judging import as_replies
from arena.engine.requests import Answer, ReplyLog, Request
from arena.safe_text import printable
from games import InputError, Stopped

T = TypeVar("T")
Arrival = tuple[Request, Answer | None]
"""None stands for a request that was not sent, because the run is stopping."""

_Queue = asyncio.PriorityQueue[tuple[int, Request]]

_DEFAULT_CONCURRENCY = 64
_DEFAULT_MAX_RETRIES = 8
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 20.0
_LONGEST_WAIT = 600.0
_SECONDS_BETWEEN_NOTICES = 15.0

_log = logging.getLogger("arena")


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """The process's one loop. An agent's connections work only in the loop that made them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async-agents", daemon=True).start()
    return loop


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(coroutine, _event_loop()).result()


def concurrency(agent: object) -> int:
    return getattr(agent, "concurrency", _DEFAULT_CONCURRENCY)


class AsyncAgents:
    """The async agents of a job, with their queues, retries and limits."""

    def __init__(self, agents: Mapping[str, Any], reply_log: ReplyLog) -> None:
        self.outstanding = 0
        self.failure: BaseException | None = None
        """An error that ends the run, such as a wrong key or a full disk."""
        self._agents = agents
        self._reply_log = reply_log
        self._arrivals: queue.SimpleQueue[Arrival] = queue.SimpleQueue()
        # Agents that name the same `rate_channel` share its queue, and so its limit.
        self._channels = {
            name: getattr(agent, "rate_channel", name) for name, agent in agents.items()
        }
        limits = {self._channels[name]: concurrency(agent) for name, agent in agents.items()}
        self._queues: dict[Hashable, _Queue] = {c: asyncio.PriorityQueue() for c in limits}
        self._stopping = asyncio.Event()
        self._down: set[Hashable] = set()
        """The channels that answered nothing while a request used up all its retries."""
        self._answered = dict.fromkeys(limits, 0)
        self._waiting_since: dict[Hashable, float] = {}
        """When a server that has not answered since first asked for a wait."""
        self._next_notice = dict.fromkeys(limits, 0.0)
        self._in_flight = 0
        self._jitter = Random()
        self._tasks = [
            asyncio.run_coroutine_threadsafe(self._work(self._queues[channel]), _event_loop())
            for channel, limit in limits.items()
            for _ in range(limit)
        ]

    def send(self, request: Request) -> None:
        self.outstanding += 1
        waiting = self._queues[self._channels[request.answerer]]
        _event_loop().call_soon_threadsafe(waiting.put_nowait, (request.position, request))

    def collect(self, wait: bool) -> list[Arrival]:
        """The answers that have come. With `wait`, at least one if any is outstanding."""
        arrivals = [self._arrivals.get()] if wait and self.outstanding else []
        while not self._arrivals.empty():
            arrivals.append(self._arrivals.get())
        self.outstanding -= len(arrivals)
        return arrivals

    def close(self) -> None:
        """Send no more, but let the replies that are being paid for reach the log."""
        if not self._tasks:
            return
        try:
            wait_for(self._drain())
        finally:
            for task in self._tasks:
                task.cancel()

    async def _drain(self) -> None:
        self._stopping.set()
        if self._in_flight:
            _log.warning(
                "Stopping: waiting for replies that are being paid for (%d). Ctrl-C drops them.",
                self._in_flight,
            )
        for waiting in self._queues.values():
            await waiting.join()

    async def _work(self, waiting: _Queue) -> None:
        while True:
            _, request = await waiting.get()
            answer: Answer | None = None
            try:
                answer = await self._ask(request)
                if isinstance(answer, Reply) and answer.usage:
                    self._reply_log.record(request, answer)
            except Exception as error:
                self.failure = self.failure or error
                self._stopping.set()
            finally:
                self._arrivals.put((request, answer))
                waiting.task_done()

    async def _ask(self, request: Request) -> Answer | None:
        """Try until there is an answer, pausing longer after each fault of the server."""
        agent = self._agents[request.answerer]
        channel = self._channels[request.answerer]
        answered_before = self._answered[channel]
        retries_left = getattr(agent, "max_retries", _DEFAULT_MAX_RETRIES)
        pause = _FIRST_PAUSE
        while not (self._stopping.is_set() or self._reply_log.exhausted()):
            answer = await self._try_once(request)
            if isinstance(answer, BilledError) and answer.usage:
                self._reply_log.charge(request, answer.usage)
            if isinstance(answer, Reply):
                self._answered[channel] += 1
                self._down.discard(channel)
                self._waiting_since.pop(channel, None)
            if not isinstance(answer, ServerFault):
                return answer
            if not retries_left and self._answered[channel] == answered_before:
                if isinstance(answer, RateLimited):
                    raise Stopped(
                        f"{request.answerer}: {answer}. Its quota stays used up. "
                        "Run the same command again later to continue."
                    )
                # Until it answers again, its other requests get one try and not minutes each.
                self._down.add(channel)
            wished = self._wished_wait(request.answerer, answer)
            if not retries_left or channel in self._down:
                await self._rest(wished)  # The next request owes the server this wait too.
                return answer
            await self._rest(max(wished, pause * self._jitter.uniform(0.5, 1)))
            retries_left -= 1
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    async def _try_once(self, request: Request) -> Answer:
        agent, decision = self._agents[request.answerer], request.copy().decision
        self._in_flight += 1
        try:
            return as_replies(await agent.act([decision]), [decision])[0]
        except (InputError, Stopped):
            raise
        except asyncio.CancelledError:
            if self._stopping.is_set():
                raise
            return RuntimeError("act was cancelled from within")
        except Exception as error:
            return error
        finally:
            self._in_flight -= 1

    def _wished_wait(self, name: str, fault: ServerFault) -> float:
        """The seconds that the server asks for. Says so, or stops the run if it is too long."""
        wished = fault.retry_after or 0.0
        if not wished > 0:  # Also NaN.
            return 0.0
        channel = self._channels[name]
        now = time.monotonic()
        wish = f"{name}: {fault}. It asks for a wait of {_duration(wished)}"
        waited = now - self._waiting_since.setdefault(channel, now)
        if waited + wished > _LONGEST_WAIT:
            raise Stopped(
                f"{wish}, and a run waits {_duration(_LONGEST_WAIT)} in all for an answer. "
                "Run the same command again later to continue."
            )
        if now >= self._next_notice[channel]:
            self._next_notice[channel] = now + _SECONDS_BETWEEN_NOTICES
            _log.warning("Waiting: %s.", printable(wish))
        return wished

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)


def _duration(seconds: float) -> str:
    hours = f" ({seconds / 3600:.3g} hours)" if seconds > 3600 else ""
    return f"{round(seconds, 1):g} seconds{hours}"
