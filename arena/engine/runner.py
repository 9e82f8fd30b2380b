"""The one runner. It keeps many matches in flight, in one pool or in one for each worker.

Halls are visited in a fixed order, so that the same matches meet in them from run to run. Async
agents are served from here, in the background: their limits and the budget hold for all pools.
"""

import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from agents import Agent
from arena.engine.async_agents import AsyncAgents
from arena.engine.match_pool import (
    LocalMatchPool,
    MatchPool,
    PoolLost,
    Report,
    RoundInput,
    after_end_hooks,
    call_hooks,
)
from arena.engine.match_queues import Lane, Lanes
from arena.engine.referee import Limits, Referee
from arena.engine.requests import ReplyLog
from arena.records import Fixture, Match
from games import Stopped

IN_FLIGHT, IN_FLIGHT_UNSTORED = 256, 1024


def play_matches(
    fixtures: Iterable[Fixture],
    agents: Mapping[str, Agent],
    limits: Limits | None = None,
    reply_log: ReplyLog | None = None,
    in_flight: int = IN_FLIGHT,
    pools: Sequence[MatchPool] = (),
) -> Generator[list[Match], None, None]:
    """Yield matches as they end, a few at a time. Stop early if the budget is spent.

    Given `pools` in other processes, which have the plain agents, `agents` are the async ones.
    """
    limits, reply_log = limits or Limits(), reply_log or ReplyLog()
    served = {name: a for name, a in agents.items() if inspect.iscoroutinefunction(a.act)}
    plain = {name: agent for name, agent in agents.items() if name not in served}
    runner = _Runner(served, pools or [LocalMatchPool(plain, limits, reply_log)], limits, reply_log)
    try:
        yield from runner.run(Lanes(fixtures, served, in_flight * len(runner.desks)))
    finally:
        runner.remote.close()


def play_in_order(
    fixtures: Iterable[Fixture], agents: Mapping[str, Agent], limits: Limits | None = None
) -> list[Match]:
    schedule = list(fixtures)
    return in_order(schedule, play_matches(schedule, agents, limits, None, IN_FLIGHT_UNSTORED))


def in_order(schedule: Sequence[Fixture], ended: Iterable[list[Match]]) -> list[Match]:
    by_id = {match.id: match for matches in ended for match in matches}
    return [by_id[fixture.id] for fixture in schedule]


@dataclass(slots=True, eq=False)
class _Desk:
    """What the runner knows of one pool."""

    pool: MatchPool
    playing: dict[int, tuple[Fixture, Lane]] = field(default_factory=dict)
    orders: RoundInput = field(default_factory=RoundInput)
    wait: Callable[[], Report] | None = None
    has_work: bool = False


class _Runner:
    def __init__(
        self,
        served: Mapping[str, Agent],
        pools: Sequence[MatchPool],
        limits: Limits,
        reply_log: ReplyLog,
    ) -> None:
        self.served, self.limits, self.reply_log = served, limits, reply_log
        self.remote = AsyncAgents(served, reply_log)
        self.desks = [_Desk(pool) for pool in pools]
        self.ended: list[Match] = []
        self.awaited: set[int] = set()
        self.orphans: dict[int, tuple[Fixture, Lane]] = {}
        """A dead pool's matches. One that awaits a paid reply stays until that is journalled."""

    def run(self, lanes: Lanes) -> Iterator[list[Match]]:
        busy = True
        while busy or self.remote.outstanding:
            for request, answer in self.remote.collect(wait=not busy):
                self.awaited.remove(request.position)
                for desk in self.desks:
                    if answer is not None and request.position in desk.playing:
                        desk.orders.answers[request.position] = answer
            busy = False
            if self.orphans:
                self.return_orphans()
            for desk in list(self.desks):
                busy |= self.visit(desk, lanes)
                if self.ended:
                    ended, self.ended = self.ended, []
                    yield ended
            if self.remote.failure:
                raise self.remote.failure

    def visit(self, desk: _Desk, lanes: Lanes) -> bool:
        """End a pool's round and start its next. Returns whether anything happened."""
        was_busy = desk.wait is not None
        try:
            if desk.wait:
                self.receive(desk, desk.wait())
        except PoolLost as loss:
            self.give_up(desk, loss)
            return True
        if not self.reply_log.exhausted():
            self.admit(lanes)
        orders, desk.orders, desk.wait = desk.orders, RoundInput(), None
        if desk.has_work or orders.entering or orders.answers:
            desk.wait = desk.pool.start_round(orders)
            if isinstance(
                desk.pool, LocalMatchPool
            ):  # It is over already, and its results should not wait.
                self.receive(desk, desk.wait())
                desk.wait = None
            return True
        return was_busy or bool(self.ended)

    def admit(self, lanes: Lanes) -> None:
        entering = lanes.take()
        # Neighbours stay together: they share most of their prompts, and all seatings of a deal.
        level = (len(entering) + sum(len(d.playing) for d in self.desks)) / len(self.desks)
        for position, fixture, lane in entering:
            if failure := self.served and call_hooks(self.served, fixture):
                referee = Referee(fixture, self.limits)
                self.ended.append(after_end_hooks(self.served, referee.void(*failure)))
                continue
            desk = next(desk for desk in self.desks if len(desk.playing) < level)
            lane.room -= 1
            desk.playing[position], desk.orders.entering[position] = (fixture, lane), fixture
            if recalled := self.reply_log.recall(fixture.id):
                desk.orders.recalled[position] = recalled

    def receive(self, desk: _Desk, report: Report) -> None:
        desk.has_work = report.has_work
        for request in report.requests:
            self.awaited.add(request.position)
            self.remote.send(request)
        for position, match in report.ended.items():
            desk.playing.pop(position)[1].room += 1
            self.ended.append(after_end_hooks(self.served, match) if self.served else match)

    def give_up(self, desk: _Desk, loss: PoolLost) -> None:
        """Hand a dead pool's matches to the others."""
        self.desks.remove(desk)
        if not self.desks:
            raise Stopped(f"every worker has died; the last because {loss}")
        self.orphans |= desk.playing
        for fixture, _ in desk.playing.values():
            call_hooks(self.served, Referee(fixture, self.limits).void(loss))

    def return_orphans(self) -> None:
        for position in sorted(self.orphans.keys() - self.awaited, reverse=True):
            fixture, lane = self.orphans.pop(position)
            lane.queued.appendleft((position, fixture))
            lane.room += 1
