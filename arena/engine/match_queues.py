"""A schedule's matches, queued apart by the async agents that they wait on."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from agents import Agent
from arena.engine.async_agents import concurrency
from arena.records import Fixture

_LOOK_AHEAD = 10_000
"""How many matches may queue while the schedule is searched for those of other servers."""


@dataclass(slots=True, eq=False)
class MatchQueue:
    """The unstarted matches that need the same async agents, and their own limit in flight."""

    room: int
    """How many more of its matches may be in flight."""
    queued: deque[tuple[int, Fixture]] = field(default_factory=deque)
    """Each with its position in the schedule."""

    @property
    def wants_more(self) -> bool:
        return len(self.queued) < self.room


class MatchQueues:
    """All queues of a schedule. A slow server uses up the room of its own queues only.

    The schedule is read only as far as needed, since it may be millions of matches long.
    """

    def __init__(
        self, fixtures: Iterable[Fixture], async_agents: Mapping[str, Agent], in_flight: int
    ) -> None:
        self._unread = enumerate(fixtures)
        self._async_agents = async_agents
        self._in_flight = in_flight
        self._queues: dict[frozenset[str], MatchQueue] = {}
        if not async_agents:
            self._queues[frozenset()] = MatchQueue(in_flight)

    def take(self) -> list[tuple[int, Fixture, MatchQueue]]:
        """The next matches that their queues have room for, in schedule order."""
        if self._async_agents:
            self._read_ahead()
        else:
            (queue,) = self._queues.values()
            queue.queued += islice(self._unread, max(0, queue.room - len(queue.queued)))
        taken = []
        for queue in self._queues.values():
            for _ in range(min(queue.room, len(queue.queued))):
                position, fixture = queue.queued.popleft()
                taken.append((position, fixture, queue))
        return sorted(taken, key=lambda entry: entry[0])

    def _read_ahead(self) -> None:
        """Read on until every queue can fill its room and `_LOOK_AHEAD` matches are queued."""
        queued = sum(len(queue.queued) for queue in self._queues.values())
        wanting = {queue for queue in self._queues.values() if queue.wants_more}
        while wanting or queued < _LOOK_AHEAD:
            entry = next(self._unread, None)
            if entry is None:
                return
            queue = self._queue_of(entry[1])
            queue.queued.append(entry)
            queued += 1
            if queue.wants_more:
                wanting.add(queue)
            else:
                wanting.discard(queue)

    def _queue_of(self, fixture: Fixture) -> MatchQueue:
        names = frozenset(self._async_agents.keys() & fixture.seats)
        if names not in self._queues:
            to_keep_busy = [2 * concurrency(self._async_agents[name]) for name in names]
            self._queues[names] = MatchQueue(max([self._in_flight, *to_keep_busy]))
        return self._queues[names]
