"""Several learners on Ray Train. Each takes a share of a batch, and they sum their gradients."""

import io
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import numpy as np
import ray
import torch
import torch.distributed as distributed
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue

from arena.cluster.connection import SECONDS_TO_START, connect
from arena.cluster.file_sync import FileBundle, FileReceiver
from games import Stopped
from selfplay.experience import Experience
from selfplay.learner import Learner, Metrics, Minibatch
from selfplay.lineup import PolicyCopy
from selfplay.policy import Policy

_SECONDS_TO_CLOSE = 20


class LearnerGroup(Learner):
    """The learners hold the optimiser and the anchor. This keeps the weights, for play."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        recipe = self.recipe
        share = connect(recipe, recipe.learners + recipe.workers * recipe.uses_workers)
        self._folder = TemporaryDirectory(prefix="arena-learners-")
        *self._inboxes, self._outbox = (_queue() for _ in range(recipe.learners + 1))
        copy = PolicyCopy.of(policy, publish="last")
        self._bundle = FileBundle(share.same_machine).pack(copy.files())
        store = f"file://{self._folder.name}/store" if share.same_machine else None
        job = _Job(copy, self._bundle, self._inboxes, self._outbox, share.threads, store)
        resources = {"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})
        trainer = TorchTrainer(
            job.run,
            torch_config=_WithoutListener() if store else TorchConfig(),
            scaling_config=ScalingConfig(
                num_workers=recipe.learners,
                use_gpu=bool(share.gpus),
                resources_per_worker=resources,
            ),
            run_config=RunConfig(
                name="learners",
                storage_path=self._folder.name,
                worker_runtime_env=share.runtime_env,
            ),
        )
        self._started, self._failure = False, ""
        # Ray Train waits for room for ever, which must not keep the command from ending.
        self._training = Thread(target=self._train, args=(trainer,), daemon=True)
        self._training.start()
        try:
            self._load(super().state())
        except BaseException:
            self.close()
            raise

    def whiten(self, examples: Sequence[Experience]) -> None:
        super().whiten(examples)
        self._load(super().state())

    def updates(
        self, parts: Sequence[Minibatch], rates: Sequence[float], anchored: bool = True
    ) -> list[Metrics]:
        by_learner = zip(*(_shares(part, self.recipe.learners) for part in parts), strict=True)
        metrics, weights = self._command("learn", [(own, rates, anchored) for own in by_learner])
        self.policy.update((weights, ()))
        return metrics

    def state(self) -> dict[str, Any]:
        return super().state() | _unpacked(self._command("dump", [()] * self.recipe.learners))

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._load(state)

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)
        self._training.join(_SECONDS_TO_CLOSE)
        for queue in (*self._inboxes, self._outbox):
            queue.shutdown(force=True)
        self._folder.cleanup()

    def _load(self, state: dict[str, Any]) -> None:
        self._command("load", [(_packed(state),)] * self.recipe.learners)

    def _train(self, trainer: TorchTrainer) -> None:
        try:
            trainer.fit()
        except Exception as error:
            self._failure = " ".join(str(error).split())[:600]

    def _command(self, name: str, arguments: Sequence[tuple[Any, ...]]) -> Any:
        """Every learner runs it with its own arguments. Returns the first one's result."""
        for inbox, own in zip(self._inboxes, arguments, strict=True):
            inbox.put((name, ray.put(own)))
        deadline = time.monotonic() + SECONDS_TO_START
        while True:
            with suppress(Empty):
                if isinstance(answer := self._outbox.get(timeout=1), Exception):
                    raise answer
                if answer != "started":
                    return answer
                self._started = True
            if not self._training.is_alive():
                raise Stopped(f"a learner has died; the last checkpoint is kept. {self._failure}")
            if not self._started and time.monotonic() > deadline:
                raise Stopped(
                    f"Ray has no room for the learners. Free: {ray.available_resources()}"
                )


class _WithoutListener(TorchConfig):
    """Torch's usual rendezvous listens on every interface. On one machine, a file serves."""

    backend_cls = Backend


@dataclass(frozen=True)
class _Job:
    policy: PolicyCopy
    bundle: FileBundle
    inboxes: list[Queue]
    outbox: Queue
    threads: int
    store: str | None

    def run(self) -> None:
        rank, size = get_context().get_world_rank(), len(self.inboxes)
        torch.set_num_threads(self.threads)
        if self.store:
            os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
            backend = "nccl" if self.policy.recipe.worker_gpus else "gloo"
            distributed.init_process_group(backend, self.store, rank=rank, world_size=size)
        receiver = FileReceiver()
        try:
            if rank == 0:
                self.outbox.put("started")
            receiver.unpack(self.bundle)
            replica = _Replica(self.policy.build())
            while command := self.inboxes[rank].get():
                answer = getattr(replica, command[0])(*ray.get(command[1]))
                if rank == 0:
                    self.outbox.put(answer)
        except Exception as error:
            self.outbox.put(error)
            raise
        finally:
            receiver.close()


class _Replica(Learner):
    def learn(self, *arguments: Any) -> tuple[list[dict[str, float]], Any]:
        return self.updates(*arguments), self.policy.flat_weights()

    def dump(self) -> bytes:
        self.rescorer.reset_references()
        if cache := self.policy.model.cache:  # As it is in a continued run.
            cache.clear()
        return _packed({part: self.state()[part] for part in ("optimiser", "anchor")})

    def load(self, state: bytes) -> None:
        self.restore(_unpacked(state) | {"average": []})

    def pool(self, totals: dict[str, float]) -> dict[str, float]:
        weights = self.policy.weights
        shares: list[Any] = [None] * distributed.get_world_size()
        distributed.all_gather_object(shares, (totals, [w.grad is not None for w in weights]))
        # A role's adapter that no learner used must keep its momentum, as it does with one.
        used = [w for at, w in enumerate(weights) if any(share[1][at] for share in shares)]
        for weight in used:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        for summing in [distributed.all_reduce(weight.grad, async_op=True) for weight in used]:
            summing.wait()
        names = dict.fromkeys(name for own, _ in shares for name in own)
        return {name: sum(own.get(name, 0) for own, _ in shares) for name in names}


def _shares(part: Minibatch, count: int) -> list[Minibatch]:
    """In order, so that prompts with a shared beginning go to one learner."""
    ordered = sorted(part, key=lambda piece: (piece[0].role or "", piece[0].prompt))
    return [[ordered[at] for at in own] for own in np.array_split(range(len(ordered)), count)]


def _queue() -> Queue:
    return Queue(actor_options={"num_cpus": 0})


def _packed(state: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def _unpacked(state: bytes) -> dict[str, Any]:
    """Onto the CPU, since the other side may have had a GPU."""
    return torch.load(io.BytesIO(state), map_location="cpu", weights_only=True)
