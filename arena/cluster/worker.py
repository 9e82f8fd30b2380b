"""A worker's process: it keeps its agents built, and holds a hall."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import ray
from ray import cloudpickle

from agents import Agent, Reply
from arena.cluster.luggage import Luggage, Porter
from arena.hall import Hall, Orders, Report
from arena.ledger import Ledger, Request
from arena.referee import Limits

Paid = list[tuple[Request, Reply]]


class _Tab(Ledger):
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
        self._porter, self._tab = Porter(), _Tab()
        self._built: dict[tuple[str, str], Agent] = {}

    def is_up(self) -> bool:
        return True

    def open_hall(
        self, luggage: Luggage, specs: bytes, updates: Mapping[str, Any], limits: Limits
    ) -> None:
        """`specs` come pickled, since they may be of classes that only the luggage makes known."""
        self._porter.unpack(luggage)
        wanted = {(spec.name, spec.kind): spec for spec in cloudpickle.loads(specs)}
        self._built = {key: self._built.get(key) or spec.build() for key, spec in wanted.items()}
        agents: dict[str, Any] = {name: agent for (name, _), agent in self._built.items()}
        for name, update in updates.items():
            agents[name].update(ray.get(update))
        self._hall = Hall(agents, limits, self._tab)

    def play_round(self, orders: Orders, spent: bool) -> tuple[Report, Paid]:
        self._tab.paid, self._tab.spent = [], spent
        return self._hall.start_round(orders)(), self._tab.paid

    def close(self) -> None:
        self._porter.close()
