"""Several learners on Ray Train. Each takes a share of a batch, and they sum their gradients."""

import io
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import numpy as np
import ray
import torch
import torch.distributed as distributed
from ray import cloudpickle
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue

from arena.cluster.connection import SECONDS_TO_START, connect
from arena.cluster.file_sync import FileBundle, FileReceiver
from arena.cluster.placement import Placement
from games import Stopped
from games.specs import load_object, python_file
from selfplay.learning.learner import Learner, Minibatch, Totals, add_totals
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy import Policy
from selfplay.learning.policy_copy import PolicyCopy
from selfplay.objectives.objective import Objective
from selfplay.objectives.segments import Segment
from selfplay.parts import Metrics

_SECONDS_TO_CLOSE = 20


class LearnerGroup(Learner):
    """A learner that hands its updates to several processes, which hold the optimiser.

    It keeps the weights itself, for play and for checkpoints.
    """

    def __init__(
        self,
        policy: Policy,
        options: LearnerOptions,
        objective: Objective,
        objective_name: str,
        placement: Placement,
    ) -> None:
        super().__init__(policy, options, objective)
        workers = placement.workers if placement.uses_workers else 0
        share = connect(placement, options.learners + workers)
        self._folder = TemporaryDirectory(prefix="arena-learners-")
        *self._inboxes, self._outbox = (_queue() for _ in range(options.learners + 1))
        copy = PolicyCopy.of(policy)
        own_code = [objective_name.removeprefix("py:")] if objective_name.startswith("py:") else []
        files = [*copy.files(), *map(python_file, own_code)]
        self._bundle = FileBundle(share.same_machine).pack(files)
        store = f"file://{self._folder.name}/store" if share.same_machine else None
        job = _Job(
            policy=copy,
            options=options.model_copy(update={"publish": "last"}),
            objective=cloudpickle.dumps(objective),
            own_code=own_code,
            bundle=self._bundle,
            inboxes=self._inboxes,
            outbox=self._outbox,
            threads=share.threads,
            backend="nccl" if share.gpus else "gloo",
            store=store,
        )
        resources = {"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})
        trainer = TorchTrainer(
            job.run,
            torch_config=_WithoutListener() if store else TorchConfig(),
            scaling_config=ScalingConfig(
                num_workers=options.learners,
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
            self._send_state(super().state_dict())
        except BaseException:
            self.close()
            raise

    def whiten(self, examples: Sequence[Segment]) -> None:
        super().whiten(examples)
        self._send_state(super().state_dict())

    def updates(
        self, parts: Sequence[Minibatch], rates: Sequence[float], is_warm_start: bool = False
    ) -> list[Metrics]:
        by_learner = zip(*(_shares(part, self.options.learners) for part in parts), strict=True)
        arguments = [(own, rates, is_warm_start) for own in by_learner]
        metrics, weights = self._call(_Replica.learn, arguments)
        self.policy.update((weights, ()))
        return metrics

    def state_dict(self) -> dict[str, Any]:
        theirs = self._call(_Replica.dump, [()] * self.options.learners)
        return super().state_dict() | _unpacked(theirs)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._send_state(state)

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)
        self._training.join(_SECONDS_TO_CLOSE)
        for queue in (*self._inboxes, self._outbox):
            queue.shutdown(force=True)
        self._folder.cleanup()

    def _send_state(self, state: dict[str, Any]) -> None:
        packed = _packed(state | {"average": []})
        self._call(_Replica.load, [(packed,)] * self.options.learners)

    def _train(self, trainer: TorchTrainer) -> None:
        try:
            trainer.fit()
        except Exception as error:
            self._failure = " ".join(str(error).split())[:600]

    def _call(self, method: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> Any:
        """Every learner runs the method with its own arguments. Returns the first one's result."""
        for inbox, own in zip(self._inboxes, arguments, strict=True):
            inbox.put((method, ray.put(own)))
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
    """What each learner's process runs: it builds a replica, and serves the driver's calls."""

    policy: PolicyCopy
    options: LearnerOptions
    objective: bytes
    """Pickled, since its class may be in `own_code`."""
    own_code: list[str]
    bundle: FileBundle
    inboxes: list[Queue]
    outbox: Queue
    threads: int
    backend: str
    store: str | None

    def run(self) -> None:
        rank, size = get_context().get_world_rank(), len(self.inboxes)
        torch.set_num_threads(self.threads)
        if self.store:
            os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
            distributed.init_process_group(self.backend, self.store, rank=rank, world_size=size)
        receiver = FileReceiver()
        try:
            if rank == 0:
                self.outbox.put("started")
            receiver.unpack(self.bundle)
            for reference in self.own_code:
                load_object(reference)
            replica = _Replica(self.policy.build(), self.options, cloudpickle.loads(self.objective))
            while call := self.inboxes[rank].get():
                method, arguments = call
                answer = method(replica, *ray.get(arguments))
                if rank == 0:
                    self.outbox.put(answer)
        except Exception as error:
            self.outbox.put(error)
            raise
        finally:
            receiver.close()


class _Replica(Learner):
    """One of several learners, which all take the same updates."""

    def learn(self, *arguments: Any) -> tuple[list[Metrics], Any]:
        return self.updates(*arguments), self.policy.flat_weights()

    def dump(self) -> bytes:
        if cache := self.policy.model.cache:  # As it is in a continued run.
            cache.clear()
        state = self.state_dict()
        return _packed({part: state[part] for part in ("optimiser", "references")})

    def load(self, state: bytes) -> None:
        self.load_state_dict(_unpacked(state))

    def _with_other_learners(self, totals: Totals) -> Totals:
        weights = self.policy.weights
        shares: list[Any] = [None] * distributed.get_world_size()
        distributed.all_gather_object(shares, (totals, [w.grad is not None for w in weights]))
        # A role's adapter that no learner used must keep its momentum, as it does with one.
        used = [w for at, w in enumerate(weights) if any(share[1][at] for share in shares)]
        for weight in used:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        for summing in [distributed.all_reduce(weight.grad, async_op=True) for weight in used]:
            summing.wait()
        return add_totals([own for own, _ in shares])


def _shares(part: Minibatch, count: int) -> list[Minibatch]:
    """In order, so that prompts with a shared beginning go to one learner."""
    ordered = sorted(
        part, key=lambda loss: (loss.segments[0].adapter or "", loss.segments[0].prompt)
    )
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
