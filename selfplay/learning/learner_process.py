"""What runs in each of several learners' processes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray import cloudpickle
from ray.train import get_context
from ray.util.queue import Queue
from torch import Tensor, distributed

from arena.cluster.file_sync import FileBundle, FileReceiver
from games.specs import load_object
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy_copy import PolicyCopy
from selfplay.learning.sharded_state import State, state_on_cpu
from selfplay.learning.sharding import ShardedWeights
from selfplay.learning.updater import Updater
from selfplay.parts import Metrics

STARTED = "started"


@dataclass(frozen=True)
class LearnerJob:
    """It builds a `ShardedUpdater`, and serves the driver's calls of its methods."""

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
            self.outbox.put(STARTED)
            receiver.unpack(self.bundle)
            for reference in self.own_code:
                load_object(reference)
            weights = ShardedWeights(self.policy.build())
            updater = ShardedUpdater(weights, self.options, cloudpickle.loads(self.objective))
            while call := self.inboxes[rank].get():
                ((method, arguments, wording),) = ray.get(call)
                weights.policy.use(wording)
                self.outbox.put((rank, ray.put(method(updater, *arguments))))
        except Exception as error:
            self.outbox.put(error)
            raise
        finally:
            receiver.close()


class ShardedUpdater(Updater):
    """One of several updaters. What it returns is on the CPU, since the driver may have no GPU."""

    def learn(self, *arguments: Any) -> tuple[list[Metrics], list[Tensor]]:
        return self.updates(*arguments), [tensor.cpu() for tensor in self.weights.tensors]

    def take_weights(self, shards: Sequence[Tensor]) -> None:
        for tensor, shard in zip(self.weights.tensors, shards, strict=True):
            tensor.copy_(shard)
        self.weights.policy.weights_changed()

    def dump(self) -> State:
        if cache := self.weights.policy.model.cache:  # As it is in a continued run.
            cache.clear()
        return state_on_cpu(self.state_dict())
