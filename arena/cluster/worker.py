"""A worker's process: it keeps its agents built, and plays the rounds of one match pool."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import cloudpickle

from agents import Agent, Reply
from arena.cluster.file_sync import FileBundle, FileReceiver
from arena.engine.match_pool import LocalMatchPool, RoundInput, RoundResult
from arena.engine.referee import Limits
from arena.engine.requests import ReplyLog, Request
from arena.garbage_collection import rare_garbage_collection

PaidReplies = list[tuple[Request, Reply]]


@dataclass(frozen=True, slots=True)
class PoolSetup:
    """What a worker needs to open a match pool."""

    files: FileBundle
    pickled_specs: bytes
    """The agents' specs. They may be of classes that are unknown until `files` are unpacked."""
    updates: Mapping[str, Any]
    """By an agent's name, Ray's reference to the argument of its `update` method."""
    limits: Limits


class _RoundLog(ReplyLog):
    """A reply log that keeps one round's paid replies for the driver, which writes the run."""

    def __init__(self) -> None:
        self.paid: PaidReplies = []
        self.budget_spent = False

    def record(self, request: Request, reply: Reply) -> None:
        # `copy_state` holds the whole environment, which the driver does not need, nor `earlier`.
        decision = replace(request.decision, copy_state=None, earlier=())
        self.paid.append((replace(request, decision=decision), reply))

    def exhausted(self) -> bool:
        return self.budget_spent


def use_threads(count: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


class Worker:
    """The Ray actor that plays matches."""

    def __init__(self, threads: int) -> None:
        use_threads(threads)
        self._receiver = FileReceiver()
        self._round_log = _RoundLog()
        self._built: dict[tuple[str, str], Agent] = {}
        """By name and kind."""

    def is_up(self) -> bool:
        return True

    @rare_garbage_collection()
    def open_pool(self, setup: PoolSetup) -> dict[str, str]:
        """Begin an empty pool, and say where its models run. No agent is built a second time."""
        self._receiver.unpack(setup.files)
        wanted = {(spec.name, spec.kind): spec for spec in cloudpickle.loads(setup.pickled_specs)}
        self._built = {key: self._built.get(key) or spec.build() for key, spec in wanted.items()}
        agents: dict[str, Any] = {name: agent for (name, _), agent in self._built.items()}
        for name, update in setup.updates.items():
            agents[name].update(ray.get(update))
        self._pool = LocalMatchPool(agents, setup.limits, self._round_log)
        return {name: own.runs_on for name, own in agents.items() if hasattr(own, "runs_on")}

    @rare_garbage_collection()
    def play_round(self, given: RoundInput, budget_spent: bool) -> tuple[RoundResult, PaidReplies]:
        self._round_log.paid = []
        self._round_log.budget_spent = budget_spent
        wait = self._pool.start_round(given)
        return wait(), self._round_log.paid

    def close(self) -> None:
        self._receiver.close()
