"""The agents of one job, built where they play: in this process, or on Ray's workers."""

import logging
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from agents import Agent
from agents.registry import AgentSpec
from arena.cluster.placement import GpuNeeds, Placement
from arena.engine.referee import Limits
from arena.engine.requests import ReplyLog
from arena.engine.runner import IN_FLIGHT, play_matches
from arena.records import Fixture, Match
from games import InputError

if TYPE_CHECKING:
    from arena.cluster.worker_pool import WorkerPool

_log = logging.getLogger("arena")


class AgentPool:
    """A job's agents by name. Each is built once, and plays through any number of `play` calls."""

    def __init__(self, placement: Placement, games: Sequence[str]) -> None:
        self.placement = placement
        self.needs = GpuNeeds(placement.workers if placement.uses_workers else 0)
        """A job that has further actors, or a model of its own, says so before it plays."""
        self.agents: dict[str, Agent] = {}
        """Those in this process: every agent without workers, else async ones and panels."""
        self._games = games
        self._announced: set[object] = set()
        self._built_from: dict[str, AgentSpec] = {}
        self._on_workers: dict[str, AgentSpec] = {}
        self._temporary: set[str] = set()
        self._workers: WorkerPool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._workers:
            self._workers.close()

    def add(self, specs: Iterable[AgentSpec]) -> None:
        """An agent replaces any other of its name, wherever that one played."""
        for spec in _with_members(specs):
            if not self.placement.uses_workers or spec.settings.is_async:
                self._on_workers.pop(spec.name, None)
                self._build_here(spec)
            elif spec.settings.needs_terminal:
                raise InputError(f"{spec.name} needs this terminal, so it cannot play on workers")
            else:
                self._drop_here(spec.name)
                self._on_workers[spec.name] = spec
                if spec.members():  # The runner queues a panel's matches by its members' servers.
                    self._build_here(spec)

    def set_temporary(self, specs: Sequence[AgentSpec]) -> None:
        """Add these, and drop those of the last call. One that is in both is not built again.

        Agents are served in order: the permanent ones, and then these as they are given.
        """
        self.add(specs)
        specs = _with_members(specs)
        names = {spec.name for spec in specs}
        for name in self._temporary - names:
            self._drop_here(name)
            self._on_workers.pop(name, None)
        self._temporary = names
        # The order decides what shares a batch, so it must not depend on earlier calls.
        for spec in specs:
            if spec.name in self.agents:
                self.agents[spec.name] = self.agents.pop(spec.name)
            if spec.name in self._on_workers:
                self._on_workers[spec.name] = self._on_workers.pop(spec.name)

    def play(
        self,
        fixtures: Iterable[Fixture],
        limits: Limits,
        reply_log: ReplyLog | None = None,
        in_flight: int = IN_FLIGHT,
        updates: Mapping[str, Any] | None = None,
    ) -> Generator[list[Match], None, None]:
        """Yield matches as they end.

        `updates` go to the `update` method of every worker's copy of the agents named.
        """
        reply_log = reply_log or ReplyLog()
        if not self.placement.uses_workers:
            here = self.agents.items()
            self.announce({name: own.runs_on for name, own in here if hasattr(own, "runs_on")})
            return play_matches(fixtures, self.agents, limits, reply_log, in_flight)
        if self._workers is None:
            from arena.cluster.worker_pool import WorkerPool

            wanted = any(spec.settings.may_use_gpu for spec in self._on_workers.values())
            needs = replace(self.needs, wanted=self.needs.wanted or wanted)
            self._workers = WorkerPool(self.placement, self._games, needs)
        specs = list(self._on_workers.values())
        pools = self._workers.open_pools(specs, updates or {}, limits, reply_log, self.announce)
        return play_matches(fixtures, self.agents, limits, reply_log, in_flight, pools)

    def announce(self, places: Mapping[str, str]) -> None:
        """Say once where each model runs. Temporary ones that run alike count as one."""
        for name, place in places.items():
            if (key := place if name in self._temporary else (name, place)) not in self._announced:
                self._announced |= {key, place}
                _log.info("%s runs on %s.", name, place)

    def _drop_here(self, name: str) -> None:
        self.agents.pop(name, None)
        self._built_from.pop(name, None)

    def _build_here(self, spec: AgentSpec) -> None:
        # A name is not enough: in training, one name stands for several agents in turn.
        if self._built_from.get(spec.name) != spec:
            self.agents[spec.name] = spec.build()
            self._built_from[spec.name] = spec


def _with_members(specs: Iterable[AgentSpec]) -> list[AgentSpec]:
    """These agents, and then the members of their panels."""
    agents = list(specs)
    members = [member for spec in agents for member in spec.members()]
    if taken := {spec.name for spec in agents} & {member.name for member in members}:
        raise InputError(f"{min(taken)!r} is the name of a panel's member; give the agent another")
    return agents + members
