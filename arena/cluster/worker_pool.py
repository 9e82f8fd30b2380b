"""The driver's side of the workers: it starts them, briefs them and replaces those that die."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import ActorUnavailableError, OutOfMemoryError, RayActorError, RayTaskError

from agents.registry import AgentSpec
from arena.cluster.connection import SECONDS_TO_START, connect
from arena.cluster.file_sync import FileBundle
from arena.cluster.placement import Placement
from arena.cluster.worker import Worker
from arena.engine.match_pool import PoolLost, Report, RoundInput
from arena.engine.referee import Limits
from arena.engine.requests import ReplyLog
from games import Stopped
from games.specs import python_file, split_spec

_SECONDS_TO_CLOSE = 2
_log = logging.getLogger("arena")


def result(reference: Any) -> Any:
    """What a call on an actor returned. Its own errors are raised as they are."""
    try:
        return ray.get(reference)
    except RayTaskError as error:
        raise error.cause from None
    except (RayActorError, ActorUnavailableError, OutOfMemoryError) as error:
        raise PoolLost(" ".join(str(error).split())[:600]) from None


class WorkerPool:
    def __init__(self, placement: Placement, games: Sequence[str], other_actors: int) -> None:
        self._share = connect(placement, placement.workers + other_actors)
        heads = (split_spec(game)[0] for game in games)
        self._game_files = [python_file(head[3:]) for head in heads if head.startswith("py:")]
        self._bundle = FileBundle(self._share.same_machine)
        self._halls = [self._hire() for _ in range(placement.workers)]
        started = [pool.started for pool in self._halls]
        if late := ray.wait(started, num_returns=len(started), timeout=SECONDS_TO_START)[1]:
            _log.warning("Warning: Ray has no room yet for %d of the workers.", len(late))

    def open_pools(
        self,
        specs: Sequence[AgentSpec],
        updates: Mapping[str, Any],
        limits: Limits,
        reply_log: ReplyLog,
    ) -> list["_RemotePool"]:
        """A pool on each worker that is up. One that is not may join a later call."""
        self._halls = [self._hire() if pool.lost else pool for pool in self._halls]
        started = [pool.started for pool in self._halls]
        if not ray.wait(started, timeout=SECONDS_TO_START)[0]:
            raise Stopped(
                f"Ray has no room for a worker with {self._share.cpus:g} CPUs and "
                f"{self._share.gpus:g} GPUs. Free: {ray.available_resources()}"
            )
        up = ray.wait(started, num_returns=len(started), timeout=0)[0]
        files = [*self._game_files, *(file for spec in specs for file in spec.settings.files())]
        shared = {name: ray.put(update) for name, update in updates.items()}
        briefing = self._bundle.pack(files), cloudpickle.dumps(specs), shared, limits
        return [pool.open(briefing, reply_log) for pool in self._halls if pool.started in up]

    def close(self) -> None:
        closing = [pool.actor.close.remote() for pool in self._halls]
        ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
        for pool in self._halls:
            pool.end()

    def _hire(self) -> "_RemotePool":
        share = self._share
        worker = ray.remote(Worker).options(
            num_cpus=share.cpus,
            num_gpus=share.gpus,
            runtime_env=share.runtime_env,
            scheduling_strategy="SPREAD",
        )
        return _RemotePool(worker.remote(share.threads))


class _RemotePool:
    def __init__(self, actor: Any) -> None:
        self.actor, self.started, self.lost = actor, actor.is_up.remote(), False

    def open(self, briefing: tuple[Any, ...], reply_log: ReplyLog) -> "_RemotePool":
        self._opened, self._reply_log = self.actor.open_pool.remote(*briefing), reply_log
        return self

    def end(self) -> None:
        self.lost = True
        ray.kill(self.actor)

    def start_round(self, orders: RoundInput) -> Callable[[], Report]:
        playing = self.actor.play_round.remote(orders, self._reply_log.exhausted())

        def wait() -> Report:
            try:
                result(self._opened)
                report, paid = result(playing)
            except PoolLost:
                if not self.lost:
                    _log.warning("Warning: a worker has died. Its matches are played again.")
                self.end()
                raise
            for request, reply in paid:
                self._reply_log.record(request, reply)
            return report

        return wait
