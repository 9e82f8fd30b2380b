"""The driver's side of the workers: it starts them, sets them up and replaces those that die."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import ActorUnavailableError, OutOfMemoryError, RayActorError, RayTaskError

from agents.registry import AgentSpec
from arena.cluster.connection import SECONDS_TO_START, ActorResources, connect
from arena.cluster.file_sync import FileBundle
from arena.cluster.placement import GpuNeeds, Placement
from arena.cluster.worker import PoolSetup, Worker
from arena.engine.match_pool import MatchPool, PoolLost, RoundInput, RoundResult
from arena.engine.referee import Limits
from arena.engine.requests import ReplyLog
from games import Stopped
from games.specs import python_file, split_spec
from games.stock.loading import is_module

_SECONDS_TO_CLOSE = 2
_log = logging.getLogger("arena")


class WorkerPool:
    """The Ray actors that play one job's matches."""

    def __init__(self, placement: Placement, games: Sequence[str], needs: GpuNeeds) -> None:
        self._resources = connect(placement, needs)
        self._game_files = _files_of(games)
        self._bundle = FileBundle(self._resources.same_machine)
        self._workers = [_RemoteWorker(self._resources) for _ in range(placement.workers)]
        started = [worker.started for worker in self._workers]
        _, late = ray.wait(started, num_returns=len(started), timeout=SECONDS_TO_START)
        if late:
            _log.warning("Warning: Ray has no room yet for %d of the workers.", len(late))

    def open_pools(
        self,
        specs: Sequence[AgentSpec],
        updates: Mapping[str, Any],
        limits: Limits,
        reply_log: ReplyLog,
        announce: Callable[[Mapping[str, str]], None],
    ) -> Sequence[MatchPool]:
        """A match pool on each worker that is up. One that is not may join a later call.

        `announce` is given where the agents run, once they are built.
        """
        self._workers = [
            _RemoteWorker(self._resources) if worker.lost else worker for worker in self._workers
        ]
        workers = self._running_workers()
        agent_files = [file for spec in specs for file in spec.settings.files()]
        setup = PoolSetup(
            files=self._bundle.pack([*self._game_files, *agent_files]),
            pickled_specs=cloudpickle.dumps(
                [replace(spec, settings=spec.settings.for_another_process()) for spec in specs]
            ),
            updates={name: ray.put(update) for name, update in updates.items()},
            limits=limits,
        )
        for worker in workers:
            worker.open_pool(setup, reply_log, announce)
        return workers

    def close(self) -> None:
        closing = [worker.actor.close.remote() for worker in self._workers]
        ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
        for worker in self._workers:
            worker.kill()
        self._resources.release()

    def _running_workers(self) -> list["_RemoteWorker"]:
        """Waits until there is at least one."""
        started = [worker.started for worker in self._workers]
        first, _ = ray.wait(started, timeout=SECONDS_TO_START)
        if not first:
            raise Stopped(
                f"Ray has no room for a worker with {self._resources.cpus:g} CPUs and "
                f"{self._resources.gpus:g} GPUs. Free: {ray.available_resources()}"
            )
        running, _ = ray.wait(started, num_returns=len(started), timeout=0)
        return [worker for worker in self._workers if worker.started in running]


class _RemoteWorker:
    """The driver's handle on one `Worker`. After `open_pool` it is a `MatchPool`."""

    def __init__(self, resources: ActorResources) -> None:
        actor_class = ray.remote(Worker).options(
            num_cpus=resources.cpus,
            num_gpus=resources.gpus,
            runtime_env=resources.runtime_env,
            scheduling_strategy="SPREAD",
        )
        self.actor: Any = actor_class.remote(resources.threads)
        self.started = self.actor.is_up.remote()
        self.lost = False

    def open_pool(self, setup: PoolSetup, reply_log: ReplyLog, announce: Any) -> None:
        self._opened = self.actor.open_pool.remote(setup)
        self._reply_log, self._announce = reply_log, announce

    def kill(self) -> None:
        self.lost = True
        ray.kill(self.actor)

    def start_round(self, given: RoundInput) -> Callable[[], RoundResult]:
        playing = self.actor.play_round.remote(given, self._reply_log.exhausted())

        def wait() -> RoundResult:
            try:
                # This raises whatever went wrong in building the agents.
                self._announce(_value_of(self._opened))
                result, paid = _value_of(playing)
            except PoolLost:
                if not self.lost:
                    _log.warning("Warning: a worker has died. Its matches are played again.")
                self.kill()
                raise
            for request, reply in paid:
                self._reply_log.record(request, reply)
            return result

        return wait


def _files_of(games: Sequence[str]) -> list[str]:
    """The Python files of the user's own games."""
    heads = [split_spec(game)[0] for game in games]
    sources = [python_file(head.removeprefix("py:")) for head in heads if head.startswith("py:")]
    return [source for source in sources if not is_module(source)]


def _value_of(call: Any) -> Any:
    """What a call on an actor returned. Its own errors are raised as they are."""
    try:
        return ray.get(call)
    except RayTaskError as error:
        raise error.cause from None
    except (RayActorError, ActorUnavailableError, OutOfMemoryError) as error:
        raise PoolLost(" ".join(str(error).split())[:600]) from None
