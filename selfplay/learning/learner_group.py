"""Several learners on Ray Train. Each scores a share of a batch, and holds a shard of the state."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import numpy as np
import ray
import torch
from ray import cloudpickle
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue

from arena.cluster.connection import SECONDS_TO_START, connect
from arena.cluster.file_sync import FileBundle
from arena.cluster.placement import Placement
from games import Stopped
from games.specs import python_file
from selfplay.learning.learner import Learner
from selfplay.learning.learner_process import STARTED, LearnerJob, ShardedUpdater
from selfplay.learning.minibatches import Minibatch
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy import Policy
from selfplay.learning.policy_copy import PolicyCopy
from selfplay.learning.rendezvous import WithoutListener
from selfplay.learning.sharded_state import State, join_states, shard_of, split_state
from selfplay.learning.whitening import Map
from selfplay.objectives.objective import Objective
from selfplay.objectives.segments import Segment
from selfplay.parts import Metrics

_SECONDS_TO_CLOSE = 20


class LearnerGroup(Learner):
    """A learner whose updates several processes take. Its policy keeps whole, current weights."""

    def __init__(
        self,
        policy: Policy,
        options: LearnerOptions,
        objective: Objective,
        objective_name: str,
        placement: Placement,
    ) -> None:
        updaters = RemoteUpdaters(policy, options, objective, objective_name, placement)
        super().__init__(policy, options, objective, updaters)


class RemoteUpdaters:
    """The learners' processes, which together act as one `Updater`."""

    def __init__(
        self,
        policy: Policy,
        options: LearnerOptions,
        objective: Objective,
        objective_name: str,
        placement: Placement,
    ) -> None:
        self._policy, self._ranks = policy, range(options.learners)
        workers = placement.workers if placement.uses_workers else 0
        share = connect(placement, options.learners + workers)
        self._folder = TemporaryDirectory(prefix="arena-learners-")
        *self._inboxes, self._outbox = (_queue() for _ in range(options.learners + 1))
        copy = PolicyCopy.of(policy)
        own_code = [objective_name.removeprefix("py:")] if objective_name.startswith("py:") else []
        files = [*copy.files(), *map(python_file, own_code)]
        self._bundle = FileBundle(share.same_machine).pack(files)
        store = f"file://{self._folder.name}/store" if share.same_machine else None
        job = LearnerJob(
            policy=copy,
            options=options,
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
        self.call(ShardedUpdater.start_whitened, lambda _: [on_cpu])

    def updates(
        self, parts: Sequence[Minibatch], rates: Sequence[float], is_warm_start: bool, step: int
    ) -> list[Metrics]:
        shares = list(zip(*(_shares(part, len(self._ranks)) for part in parts), strict=True))
        answers = self.call(ShardedUpdater.learn, lambda r: [shares[r], rates, is_warm_start, step])
        metrics, shards = zip(*answers, strict=True)
        for weight, *own in zip(self._policy.weights, *shards, strict=True):
            weight.detach().copy_(torch.cat(own))
        self._policy.weights_changed()
        return metrics[0]

    def reference_scores(self, name: str, segments: Sequence[Segment]) -> list[list[float]]:
        shares = np.array_split(range(len(segments)), len(self._ranks))
        answers = self.call(
            ShardedUpdater.reference_scores, lambda r: [name, [segments[at] for at in shares[r]]]
        )
        return [log_p for answer in answers for log_p in answer]

    def state_dict(self) -> State:
        return join_states(self.call(ShardedUpdater.dump, lambda _: []))

    def load_state_dict(self, state: State) -> None:
        self._send_weights()
        count = len(self._ranks)
        self.call(ShardedUpdater.load_state_dict, lambda rank: [split_state(state, rank, count)])

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)
        self._training.join(_SECONDS_TO_CLOSE)
        for queue in (*self._inboxes, self._outbox):
            queue.shutdown(force=True)
        self._folder.cleanup()

    def _send_weights(self) -> None:
        weights, count = self._policy.weights, len(self._ranks)
        self.call(ShardedUpdater.take_weights, lambda r: [[shard_of(w, r, count) for w in weights]])

    def _train(self, trainer: TorchTrainer) -> None:
        try:
            trainer.fit()
        except Exception as error:
            self._failure = " ".join(str(error).split())[:600]

    def call(self, method: Callable[..., Any], arguments: Callable[[int], list[Any]]) -> list[Any]:
        """Each learner runs the method with the arguments for its rank. Returns their results."""
        for rank, inbox in enumerate(self._inboxes):
            # Only a reference, in a list, or the queue's process would load torch to read it.
            inbox.put([ray.put((method, arguments(rank), self._policy.wording))])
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
    ordered = sorted(
        part, key=lambda loss: (loss.segments[0].adapter or "", loss.segments[0].prompt)
    )
    return [[ordered[at] for at in own] for own in np.array_split(range(len(ordered)), count)]


def _queue() -> Queue:
    return Queue(actor_options={"num_cpus": 0})
