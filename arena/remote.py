"""Carries requests to async agents and their replies back, without ever blocking the runner.

Each decision travels alone, so a slow reply holds up one match. The oldest match goes first, so a
budget buys finished matches and not many beginnings.
"""

import asyncio
import queue
import threading
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any, TypeVar

from agents import Reply, ServerFault
from arena.judging import as_replies
from arena.ledger import Ledger, Request
from games import InputError, Stopped

T = TypeVar("T")
Arrival = tuple[Request, Reply | Exception | None]
"""None stands for a request that was not sent, because the run is stopping."""

_DEFAULT_CONCURRENCY, _DEFAULT_MAX_RETRIES = 64, 8
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 20.0, 600.0


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the process, because an agent's connections belong to the loop that made them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async-agents", daemon=True).start()
    return loop


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(coroutine, _event_loop()).result()


def concurrency(agent: object) -> int:
    return getattr(agent, "concurrency", _DEFAULT_CONCURRENCY)


class RemoteAgents:
    def __init__(self, agents: Mapping[str, Any], ledger: Ledger) -> None:
        self.outstanding = 0
        self.failure: BaseException | None = None
        """An error that ends the run, such as a wrong key or a full disk."""
        self._agents = agents
        self._ledger = ledger
        self._arrivals: queue.SimpleQueue[Arrival] = queue.SimpleQueue()
        self._queues: dict[str, asyncio.PriorityQueue[tuple[int, Request]]] = {
            name: asyncio.PriorityQueue() for name in agents
        }
        self._stopping = asyncio.Event()
        self._down: set[str] = set()
        self._answered = dict.fromkeys(agents, 0)
        self._jitter = Random()
        self._workers = [
            asyncio.run_coroutine_threadsafe(self._work(name), _event_loop())
            for name, agent in agents.items()
            for _ in range(concurrency(agent))
        ]

    def send(self, request: Request) -> None:
        self.outstanding += 1
        waiting = self._queues[request.referee.agent]
        _event_loop().call_soon_threadsafe(waiting.put_nowait, (request.position, request))

    def collect(self, wait: bool) -> list[Arrival]:
        arrivals = [self._arrivals.get()] if wait and self.outstanding else []
        while not self._arrivals.empty():
            arrivals.append(self._arrivals.get())
        self.outstanding -= len(arrivals)
        return arrivals

    def close(self) -> None:
        """Send no more, but let the replies that are being paid for reach the ledger."""
        if not self._workers:
            return
        try:
            wait_for(self._drain())
        finally:
            for worker in self._workers:
                worker.cancel()

    async def _drain(self) -> None:
        self._stopping.set()
        for waiting in self._queues.values():
            await waiting.join()

    async def _work(self, name: str) -> None:
        while True:
            _, request = await self._queues[name].get()
            answer: Reply | Exception | None = None
            try:
                answer = await self._ask(name, request)
                if isinstance(answer, Reply) and answer.usage:
                    self._ledger.record(request, answer)
            except Exception as error:
                self.failure = self.failure or error
                self._stopping.set()
            finally:
                self._arrivals.put((request, answer))
                self._queues[name].task_done()

    async def _ask(self, name: str, request: Request) -> Reply | Exception | None:
        agent, decision = self._agents[name], request.decision
        answered_before = self._answered[name]
        retries_left = getattr(agent, "max_retries", _DEFAULT_MAX_RETRIES)
        pause = _FIRST_PAUSE
        while not (self._stopping.is_set() or self._ledger.exhausted()):
            try:
                (reply,) = as_replies(await agent.act([decision]), [decision])
            except (InputError, Stopped):
                raise
            except ServerFault as fault:
                if not retries_left and self._answered[name] == answered_before:
                    # Until it answers again, its other requests get one try and not minutes each.
                    self._down.add(name)
                wished = min(fault.retry_after or 0.0, _LONGEST_RETRY_AFTER)
                if not retries_left or name in self._down:
                    await self._rest(wished)  # The next request owes the server this wait too.
                    return fault
                await self._rest(max(wished, pause * self._jitter.uniform(0.5, 1)))
                retries_left, pause = retries_left - 1, min(2 * pause, _LONGEST_PAUSE)
                decision = request.referee.decision()  # A fault must not use up its generator.
            except asyncio.CancelledError:
                if self._stopping.is_set():
                    raise
                return RuntimeError("act was cancelled from within")
            except Exception as error:
                return error
            else:
                self._answered[name] += 1
                self._down.discard(name)
                return reply
        return None

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
