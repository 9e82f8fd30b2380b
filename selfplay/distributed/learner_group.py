"""Several learners on Ray Train. Each scores a share of a batch, and holds a shard of the state."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import numpy as np
import ray
import torch
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue
from torch import distributed

from arena.cluster.connection import SECONDS_TO_START, connect
from arena.cluster.file_sync import FileBundle, FileReceiver
from arena.cluster.placement import GpuNeeds, Placement
from arena.garbage_collection import rare_garbage_collection
from games import Stopped
from games.specs import load_object, python_file
from selfplay.distributed.rendezvous import WithoutListener
from selfplay.distributed.sharding import ShardedLearner, State, join_states, shard_of, split_state
from selfplay.learning.learner import Learner, first_segment
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy import Policy
from selfplay.learning.whitening import Map
from selfplay.losses.segments import Segment
from selfplay.losses.terms import LossSum, Minibatch
from selfplay.parts import Metrics
from selfplay.rollouts.policy_copy import PolicyCopy

_SECONDS_TO_CLOSE = 20
STARTED = "started"


class LearnerGroup(Learner):
    """A learner whose updates several processes take. Its policy keeps whole, current weights."""

    def __init__(
        self,
        policy: Policy,
        options: LearnerOptions,
        references: Collection[str],
        term_names: Sequence[str],
        placement: Placement,
        needs: GpuNeeds,
    ) -> None:
        self._own_code = [name.removeprefix("py:") for name in term_names if name.startswith("py:")]
        self._share, self._ranks = connect(placement, needs), range(options.learners)
        super().__init__(policy, options, references)

    def _set_up(self, references: Collection[str]) -> None:
        policy, options, share = self.policy, self.options, self._share
        self._folder = TemporaryDirectory(prefix="arena-learners-")
        *self._inboxes, self._outbox = (_queue() for _ in range(options.learners + 1))
        copy = PolicyCopy.of(policy)
        files = [*copy.files(), *map(python_file, self._own_code)]
        self._bundle = FileBundle(share.same_machine).pack(files)
        store = f"file://{self._folder.name}/store" if share.same_machine else None
        job = _LearnerJob(
            policy=copy,
            options=options.model_copy(update={"publish": "last"}),  # The driver averages.
            references=references,
            own_code=self._own_code,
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
            torch_config=WithoutListener() if store else TorchConfig(),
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
            self._send_weights()
        except BaseException:
            self.close()
            raise

    def start_whitened(self, maps: dict[int, Map]) -> None:
        self._send_weights()
        on_cpu = {at: {key: part.cpu() for key, part in own.items()} for at, own in maps.items()}
        self._call(ShardedLearner.start_whitened, lambda _: [on_cpu])

    def update(
        self,
        loss: LossSum,
        parts: Sequence[Minibatch],
        rates: Sequence[float],
        step: int,
        is_warm_start: bool = False,
    ) -> list[Metrics]:
        shares = list(zip(*(_shares(part, len(self._ranks)) for part in parts), strict=True))
        answers = self._call(
            ShardedLearner.share, lambda rank: [loss, shares[rank], rates, step, is_warm_start]
        )
        metrics, shards = zip(*answers, strict=True)
        for weight, *own in zip(self.policy.weights, *shards, strict=True):
            weight.detach().copy_(torch.cat(own))
        self.policy.weights_changed()
        return metrics[0]

    def scores_under(self, reference: str, segments: Sequence[Segment]) -> list[list[float]]:
        shares = np.array_split(range(len(segments)), len(self._ranks))
        answers = self._call(
            ShardedLearner.scores_under, lambda r: [reference, [segments[at] for at in shares[r]]]
        )
        return [log_p for answer in answers for log_p in answer]

    def update_state(self) -> State:
        return join_states(self._call(ShardedLearner.dump, lambda _: []))

    def load_update_state(self, state: State) -> None:
        self._send_weights()
        count = len(self._ranks)
        self._call(ShardedLearner.load_update_state, lambda rank: [split_state(state, rank, count)])

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)
        self._training.join(_SECONDS_TO_CLOSE)
        for queue in (*self._inboxes, self._outbox):
            queue.shutdown(force=True)
        self._folder.cleanup()
        self._share.release()

    def _send_weights(self) -> None:
        weights, count = self.policy.weights, len(self._ranks)
        self._call(
            ShardedLearner.take_weights, lambda r: [[shard_of(w, r, count) for w in weights]]
        )

    def _train(self, trainer: TorchTrainer) -> None:
        try:
            trainer.fit()
        except Exception as error:
            self._failure = " ".join(str(error).split())[:600]

    def _call(self, method: Callable[..., Any], arguments: Callable[[int], list[Any]]) -> list[Any]:
        """Each learner runs the method with the arguments for its rank. Returns their results."""
        for rank, inbox in enumerate(self._inboxes):
            # Only a reference, in a list, or the queue's process would load torch to read it.
            inbox.put([ray.put((method, arguments(rank), self.policy.wording))])
        deadline, results = time.monotonic() + SECONDS_TO_START, {}
        while True:
            with suppress(Empty):
                if isinstance(answer := self._outbox.get(timeout=1), Exception):
                    raise answer
                self._started = True
                if answer != STARTED:
                    results[answer[0]] = answer[1]
                if len(results) == len(self._ranks):
                    return ray.get([results[rank] for rank in self._ranks])
                continue
            if not self._training.is_alive():
                raise Stopped(f"a learner has died; the last checkpoint is kept. {self._failure}")
            if not self._started and time.monotonic() > deadline:
                raise Stopped(
                    f"Ray has no room for the learners. Free: {ray.available_resources()}"
                )


def _shares(part: Minibatch, count: int) -> list[Minibatch]:
    """In order, so that prompts with a shared beginning go to one learner."""
    ordered = sorted(part, key=lambda each: [text or "" for text in first_segment(each).question])
    return [[ordered[at] for at in own] for own in np.array_split(range(len(ordered)), count)]


def _queue() -> Queue:
    return Queue(actor_options={"num_cpus": 0})


@dataclass(frozen=True)
class _LearnerJob:
    """It builds a `ShardedLearner`, and serves the driver's calls of its methods."""

    policy: PolicyCopy
    options: LearnerOptions
    references: Collection[str]
    own_code: list[str]
    """The user's terms, which must be loaded before a call with one can be read."""
    bundle: FileBundle
    inboxes: list[Queue]
    outbox: Queue
    threads: int
    backend: str
    store: str | None

    @rare_garbage_collection()
    def run(self) -> None:
        rank, size = get_context().get_world_rank(), len(self.inboxes)
        torch.set_num_threads(self.threads)
        if self.store:
            os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
            distributed.init_process_group(self.backend, self.store, rank=rank, world_size=size)
        receiver = FileReceiver()
        try:
            self.outbox.put(STARTED)
            receiver.unpack(self.bundle)
            for reference in self.own_code:
                load_object(reference)
            learner = ShardedLearner(self.policy.build(), self.options, self.references)
            while call := self.inboxes[rank].get():
                ((method, arguments, wording),) = ray.get(call)
                learner.policy.use(wording)
                self.outbox.put((rank, ray.put(method(learner, *arguments))))
        except Exception as error:
            self.outbox.put(error)
            raise
        finally:
            receiver.close()
