"""A schedule's matches, queued apart by the servers that they wait on."""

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
class Lane:
    """The matches that wait on the same servers. A slow server can fill only its own lanes."""

    room: int
    """How many more of its matches may be in flight."""
    queued: deque[tuple[int, Fixture]] = field(default_factory=deque)
    """Each with its position in the schedule."""


class Lanes:
    """All lanes of a schedule, which is read only as far as needed: it may be millions long."""

    def __init__(
        self, fixtures: Iterable[Fixture], served: Mapping[str, Agent], in_flight: int
    ) -> None:
        self._unread = enumerate(fixtures)
        self._served, self._in_flight = served, in_flight
        self._lanes: dict[frozenset[str], Lane] = {} if served else {frozenset(): Lane(in_flight)}

    def take(self) -> list[tuple[int, Fixture, Lane]]:
        """The next matches that their lanes have room for, in schedule order."""
        if self._served:
            self._read_ahead()
        else:
            (lane,) = self._lanes.values()
            lane.queued += islice(self._unread, max(0, lane.room - len(lane.queued)))
        taken = [
            (*lane.queued.popleft(), lane)
            for lane in self._lanes.values()
            for _ in range(min(lane.room, len(lane.queued)))
        ]
        return sorted(taken, key=lambda entry: entry[0])

    def _read_ahead(self) -> None:
        queued = sum(len(lane.queued) for lane in self._lanes.values())
        short = {lane for lane in self._lanes.values() if len(lane.queued) < lane.room}
        while (short or queued < _LOOK_AHEAD) and (entry := next(self._unread, None)):
            lane = self._lane_of(entry[1])
            lane.queued.append(entry)
            queued += 1
            if len(lane.queued) < lane.room:
                short.add(lane)
            else:
                short.discard(lane)

    def _lane_of(self, fixture: Fixture) -> Lane:
        names = frozenset(self._served.keys() & fixture.seats)
        if names not in self._lanes:
            room = max([self._in_flight, *(2 * concurrency(self._served[n]) for n in names)])
            self._lanes[names] = Lane(room)
        return self._lanes[names]
