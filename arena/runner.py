"""The one runner. It keeps many matches in flight and hands each agent its waiting decisions.

Plain agents take turns in a fixed order, each with a whole batch, so that their batches repeat
from run to run. Async agents are served in the background.
"""

import inspect
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agents import Agent, Reply
from arena.judging import as_replies
from arena.ledger import Ledger, Request
from arena.records import Fixture, Match
from arena.referee import Limits, Referee
from arena.remote import RemoteAgents, concurrency, wait_for
from games import InputError, Stopped

_IN_FLIGHT = 256


def play_matches(
    fixtures: Iterable[Fixture],
    agents: Mapping[str, Agent],
    limits: Limits | None = None,
    ledger: Ledger | None = None,
    in_flight: int = _IN_FLIGHT,
) -> Generator[list[Match], None, None]:
    """Yield matches as they end, a few at a time. Stop early if the budget is spent."""
    runner = _Runner(agents, limits or Limits(), ledger or Ledger())
    try:
        yield from runner.run(runner.lanes(fixtures, in_flight))
    finally:
        runner.remote.close()


def play_in_order(
    fixtures: Iterable[Fixture], agents: Mapping[str, Agent], limits: Limits | None = None
) -> list[Match]:
    """All the matches, in the order of their fixtures."""
    schedule = list(fixtures)
    ended = play_matches(schedule, agents, limits, in_flight=1024)
    by_id = {match.id: match for matches in ended for match in matches}
    return [by_id[fixture.id] for fixture in schedule]


@dataclass(slots=True)
class _Lane:
    """The matches that wait on the same servers. A slow server can fill only its own lanes."""

    fixtures: Iterator[tuple[int, Fixture]]
    room: int


class _Runner:
    def __init__(self, agents: Mapping[str, Agent], limits: Limits, ledger: Ledger) -> None:
        self.agents, self.limits, self.ledger = agents, limits, ledger
        self.served = {n: a for n, a in agents.items() if inspect.iscoroutinefunction(a.act)}
        self.remote = RemoteAgents(self.served, ledger)
        self.waiting: dict[str, list[Request]] = {n: [] for n in agents if n not in self.served}
        self.metered: set[str] = set()
        self.lane_at: dict[int, _Lane] = {}
        self.ended: list[Match] = []

    def lanes(self, fixtures: Iterable[Fixture], in_flight: int) -> list[_Lane]:
        if not self.served:
            return [_Lane(enumerate(fixtures), in_flight)]
        groups: dict[frozenset[str], list[tuple[int, Fixture]]] = defaultdict(list)
        for position, fixture in enumerate(fixtures):
            groups[frozenset(self.served.keys() & fixture.seats)].append((position, fixture))
        return [
            _Lane(iter(group), max([in_flight, *(2 * concurrency(self.agents[n]) for n in names)]))
            for names, group in groups.items()
        ]

    def run(self, lanes: list[_Lane]) -> Iterator[list[Match]]:
        while True:
            busy = not self.ledger.exhausted() and self.admit(lanes)
            for name in self.waiting:
                busy |= self.serve(name)
            for request, answer in self.remote.collect(wait=not busy):
                busy = True
                self.settle(request, answer)
            if self.ended:
                ended, self.ended = self.ended, []
                yield ended
            if self.remote.failure:
                raise self.remote.failure
            if not busy:
                return

    def admit(self, lanes: list[_Lane]) -> bool:
        entering = [(*entry, lane) for lane in lanes for entry in islice(lane.fixtures, lane.room)]
        for position, fixture, lane in sorted(entering, key=lambda entry: entry[0]):
            lane.room -= 1
            self.lane_at[position] = lane
            referee = Referee(fixture, self.limits)
            self.call_hooks(referee, "start")
            self.route(referee, position)
        return bool(entering)

    def route(self, referee: Referee, position: int) -> None:
        """Take a match to its next agent, through any replies that the ledger already has."""
        while referee.result is None:
            request = Request(referee, referee.decision(), position)
            if reply := self.ledger.recall(request):
                referee.submit(request.decision, reply)
                continue
            if referee.agent in self.served:
                self.remote.send(request)
            else:
                self.waiting[referee.agent].append(request)
            return
        self.call_hooks(referee, "end")
        self.lane_at.pop(position).room += 1
        self.ended.append(referee.result)

    def serve(self, name: str) -> bool:
        """Give a plain agent one batch."""
        waiting = self.waiting[name]
        if not waiting or (name in self.metered and self.ledger.exhausted()):
            return False
        size = getattr(self.agents[name], "batch_size", len(waiting))
        waiting.sort(key=lambda request: request.position)
        batch, self.waiting[name] = waiting[:size], waiting[size:]
        for request, answer in zip(batch, self.ask(name, batch), strict=True):
            self.settle(request, answer)
        return True

    def ask(self, name: str, batch: list[Request]) -> list[Reply | Exception]:
        decisions = [request.decision for request in batch]
        try:
            replies = as_replies(self.agents[name].act(decisions.copy()), decisions)
        except (InputError, Stopped):
            raise
        except Exception as error:
            if len(batch) == 1:
                return [error]
            # Halve the batch until only the matches at fault are void.
            fresh = [Request(r.referee, r.referee.decision(), r.position) for r in batch]
            half = len(fresh) // 2
            return self.ask(name, fresh[:half]) + self.ask(name, fresh[half:])
        for request, reply in zip(batch, replies, strict=True):
            if reply.usage:
                self.metered.add(name)
                self.ledger.record(request, reply)
        return list(replies)

    def settle(self, request: Request, answer: Reply | Exception | None) -> None:
        if answer is None:
            return
        if isinstance(answer, Exception):
            request.referee.void(answer, request.decision.seat)
        else:
            request.referee.submit(request.decision, answer)
        self.route(request.referee, request.position)

    def call_hooks(self, referee: Referee, hook_name: str) -> None:
        for seat, name in enumerate(referee.fixture.seats):
            if (hook := getattr(self.agents[name], hook_name, None)) is None:
                continue
            arguments: list[Any] = [referee.id, seat]
            if hook_name == "end" and referee.result:
                arguments.append(referee.result.returns[seat] if referee.result.returns else None)
            try:
                if inspect.iscoroutine(called := hook(*arguments)):
                    wait_for(called)
            except Exception as error:
                if referee.result is None or referee.result.outcome != "void":
                    referee.void(error, seat)
