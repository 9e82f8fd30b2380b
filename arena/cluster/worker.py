"""A worker's process: it keeps its agents built, and holds a pool."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import ray
from ray import cloudpickle

from agents import Agent, Reply
from arena.cluster.file_sync import FileBundle, FileReceiver
from arena.engine.match_pool import LocalMatchPool, Report, RoundInput
from arena.engine.referee import Limits
from arena.engine.requests import ReplyLog, Request

Paid = list[tuple[Request, Reply]]


class _RoundLog(ReplyLog):
    """Keeps a round's paid replies for the driver, which alone writes the run."""

    def __init__(self) -> None:
        self.paid: Paid = []
        self.spent = False

    def record(self, request: Request, reply: Reply) -> None:
        decision = replace(request.decision, copy_state=None)
        self.paid.append((replace(request, decision=decision), reply))

    def exhausted(self) -> bool:
        return self.spent


def use_threads(count: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


class Worker:
    def __init__(self, threads: int) -> None:
        use_threads(threads)
        self._receiver, self._round_log = FileReceiver(), _RoundLog()
        self._built: dict[tuple[str, str], Agent] = {}

    def is_up(self) -> bool:
        return True

    def open_pool(
        self, bundle: FileBundle, specs: bytes, updates: Mapping[str, Any], limits: Limits
    ) -> None:
        """`specs` come pickled, since they may be of classes that only the bundle makes known."""
        self._receiver.unpack(bundle)
        wanted = {(spec.name, spec.kind): spec for spec in cloudpickle.loads(specs)}
        self._built = {key: self._built.get(key) or spec.build() for key, spec in wanted.items()}
        agents: dict[str, Any] = {name: agent for (name, _), agent in self._built.items()}
        for name, update in updates.items():
            agents[name].update(ray.get(update))
        self._hall = LocalMatchPool(agents, limits, self._round_log)

    def play_round(self, orders: RoundInput, spent: bool) -> tuple[Report, Paid]:
        self._round_log.paid, self._round_log.spent = [], spent
        return self._hall.start_round(orders)(), self._round_log.paid

    def close(self) -> None:
        self._receiver.close()
