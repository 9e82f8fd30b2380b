"""The driver's side of the workers: it starts them, briefs them and replaces those that die."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import ActorUnavailableError, OutOfMemoryError, RayActorError, RayTaskError

from agents.registry import AgentSpec
from arena.cluster.connection import SECONDS_TO_START, connect
from arena.cluster.luggage import Luggage
from arena.cluster.worker import Worker
from arena.hall import HallLost, Orders, Report
from arena.ledger import Ledger
from arena.placement import Placement
from arena.referee import Limits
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
        raise HallLost(" ".join(str(error).split())[:600]) from None


class Crew:
    def __init__(self, placement: Placement, games: Sequence[str], other_actors: int) -> None:
        self._share = connect(placement, placement.workers + other_actors)
        heads = (split_spec(game)[0] for game in games)
        self._game_files = [python_file(head[3:]) for head in heads if head.startswith("py:")]
        self._luggage = Luggage(self._share.same_machine)
        self._halls = [self._hire() for _ in range(placement.workers)]
        started = [hall.started for hall in self._halls]
        if late := ray.wait(started, num_returns=len(started), timeout=SECONDS_TO_START)[1]:
            _log.warning("Warning: Ray has no room yet for %d of the workers.", len(late))

    def open_halls(
        self, specs: Sequence[AgentSpec], updates: Mapping[str, Any], limits: Limits, ledger: Ledger
    ) -> list["_RemoteHall"]:
        """A hall on each worker that is up. One that is not may join a later call."""
        self._halls = [self._hire() if hall.lost else hall for hall in self._halls]
        started = [hall.started for hall in self._halls]
        if not ray.wait(started, timeout=SECONDS_TO_START)[0]:
            raise Stopped(
                f"Ray has no room for a worker with {self._share.cpus:g} CPUs and "
                f"{self._share.gpus:g} GPUs. Free: {ray.available_resources()}"
            )
        up = ray.wait(started, num_returns=len(started), timeout=0)[0]
        files = [*self._game_files, *(file for spec in specs for file in spec.settings.files())]
        shared = {name: ray.put(update) for name, update in updates.items()}
        briefing = self._luggage.pack(files), cloudpickle.dumps(specs), shared, limits
        return [hall.open(briefing, ledger) for hall in self._halls if hall.started in up]

    def close(self) -> None:
        closing = [hall.actor.close.remote() for hall in self._halls]
        ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
        for hall in self._halls:
            hall.end()

    def _hire(self) -> "_RemoteHall":
        share = self._share
        worker = ray.remote(Worker).options(
            num_cpus=share.cpus,
            num_gpus=share.gpus,
            runtime_env=share.runtime_env,
            scheduling_strategy="SPREAD",
        )
        return _RemoteHall(worker.remote(share.threads))


class _RemoteHall:
    def __init__(self, actor: Any) -> None:
        self.actor, self.started, self.lost = actor, actor.is_up.remote(), False

    def open(self, briefing: tuple[Any, ...], ledger: Ledger) -> "_RemoteHall":
        self._opened, self._ledger = self.actor.open_hall.remote(*briefing), ledger
        return self

    def end(self) -> None:
        self.lost = True
        ray.kill(self.actor)

    def start_round(self, orders: Orders) -> Callable[[], Report]:
        playing = self.actor.play_round.remote(orders, self._ledger.exhausted())

        def wait() -> Report:
            try:
                result(self._opened)
                report, paid = result(playing)
            except HallLost:
                if not self.lost:
                    _log.warning("Warning: a worker has died. Its matches are played again.")
                self.end()
                raise
            for request, reply in paid:
                self._ledger.record(request, reply)
            return report

        return wait
