"""The agents of one job, built where they play: in this process, or on Ray's workers."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from agents import Agent
from agents.registry import AgentSpec
from arena.cluster.placement import Placement
from arena.engine.referee import Limits
from arena.engine.requests import ReplyLog
from arena.engine.runner import IN_FLIGHT, play_matches
from arena.records import Fixture, Match
from games import InputError

if TYPE_CHECKING:
    from arena.cluster.worker_pool import WorkerPool


class AgentPool:
    def __init__(self, placement: Placement, games: Sequence[str], other_actors: int = 0) -> None:
        """`other_actors` is how many more of Ray's processes will want a share of this machine."""
        self.placement, self._games, self._other_actors = placement, games, other_actors
        self.agents: dict[str, Agent] = {}
        """Those in this process: all without workers, and with them the async ones."""
        self._kinds: dict[str, str] = {}
        self._sent: dict[str, AgentSpec] = {}
        self._guests: set[str] = set()
        self._crew: WorkerPool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._crew:
            self._crew.close()

    def enter(self, specs: Iterable[AgentSpec]) -> None:
        for spec in specs:
            if not self.placement.uses_workers or spec.settings.is_async:
                # The policy in training goes by a checkpoint's name while it is evaluated.
                if spec.name not in self.agents or self._kinds[spec.name] != spec.kind:
                    self.agents[spec.name], self._kinds[spec.name] = spec.build(), spec.kind
            elif spec.settings.needs_terminal:
                raise InputError(f"{spec.name} needs this terminal, so it cannot play on workers")
            else:
                self._sent[spec.name] = spec

    def set_temporary(self, specs: Sequence[AgentSpec]) -> None:
        """These take the place of the last temporary. One that stays is not built again."""
        self.enter(specs)
        names = {spec.name for spec in specs}
        for name in self._guests - names:
            self.agents.pop(name, None)
            self._sent.pop(name, None)
        self._guests = names

    def play(
        self,
        fixtures: Iterable[Fixture],
        limits: Limits,
        reply_log: ReplyLog | None = None,
        in_flight: int = IN_FLIGHT,
        updates: Mapping[str, Any] | None = None,
    ) -> Generator[list[Match], None, None]:
        """`updates` go to the `update` method of every worker's copy of the agents named."""
        reply_log = reply_log or ReplyLog()
        if not self.placement.uses_workers:
            return play_matches(fixtures, self.agents, limits, reply_log, in_flight)
        if self._crew is None:
            from arena.cluster.worker_pool import WorkerPool

            self._crew = WorkerPool(self.placement, self._games, self._other_actors)
        pools = self._crew.open_pools(list(self._sent.values()), updates or {}, limits, reply_log)
        return play_matches(fixtures, self.agents, limits, reply_log, in_flight, pools)
