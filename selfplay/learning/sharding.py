"""Shards a policy's trained weights over the learners, with torch's FSDP.

Learners score different numbers of packs, and scoring calls parts of the network on their own. If
FSDP gathered and reduced in every pass, as it usually does, they would wait for each other for
ever. So the weights are gathered once before an update, and the gradients are reduced once after
it. In between, a learner talks to no other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard, register_fsdp_forward_method
from transformers.modeling_layers import GradientCheckpointingLayer

from selfplay.learning.policy import Policy
from selfplay.learning.sharded_state import shard_of
from selfplay.learning.trained_weights import T, TrainedWeights


class ShardedWeights(TrainedWeights):
    """This learner's rows of each trained weight. All learners must make the same calls on it.

    The policy can no longer play or be saved. Frozen weights stay whole.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self._network = network = policy.model.network
        trained = set(policy.weights)
        names = [name for name, weight in network.named_parameters() if weight in trained]
        for weight in trained:  # The adapters of all roles but one are switched off.
            weight.requires_grad_()
        self._groups = _shard(policy, frozen=set(network.parameters()) - trained)
        policy.weights = self._shards = [network.get_parameter(name) for name in names]
        self.tensors = [shard.detach().to_local() for shard in self._shards]

        zero = torch.zeros((), device=network.device, requires_grad=True)
        network.empty_pass = zero.clone
        register_fsdp_forward_method(network, "empty_pass")
        network.empty_pass()  # FSDP takes the first module that runs for the root.
        self._used: set[int] = set()
        with self.gathered():
            self._whole = [network.get_parameter(name) for name in names]
            for at, weight in enumerate(self._whole):
                weight.register_post_accumulate_grad_hook(partial(self._note_use, at))

    @contextmanager
    def gathered(self) -> Iterator[None]:
        for group in self._groups:
            group.unshard()
        try:
            yield
        finally:
            for group in self._groups:
                group.reshard()

    def sum_gradients(self) -> None:
        # All must reduce the same weights. An adapter that none used is left without a gradient,
        # so that it keeps its momentum, as it does with one learner.
        for at in set().union(*self.from_all_learners(self._used)) - self._used:
            self._whole[at].grad = torch.zeros_like(self._whole[at])
        self._used.clear()
        # FSDP acts at the end of a backward pass: first to add up in float32, and then to reduce.
        for reduces in (False, True):
            self._network.set_requires_gradient_sync(reduces)
            self._network.empty_pass().backward()
        self._network.set_requires_gradient_sync(False)
        for tensor, shard in zip(self.tensors, self._shards, strict=True):
            tensor.grad, shard.grad = None if shard.grad is None else shard.grad.to_local(), None

    def from_all_learners(self, own: T) -> list[T]:
        found = [own] * distributed.get_world_size()
        distributed.all_gather_object(found, own)
        return found

    def map_whole(self, function: Callable[[Tensor], Tensor], parts: list[Tensor]) -> list[Tensor]:
        everyones = self.from_all_learners([part.cpu() for part in parts])
        wholes = (function(torch.cat(shards)) for shards in zip(*everyones, strict=True))
        place = distributed.get_rank(), distributed.get_world_size()
        return [shard_of(whole, *place).to(own) for whole, own in zip(wholes, parts, strict=True)]

    def _note_use(self, at: int, _: Tensor) -> None:
        self._used.add(at)


def _shard(policy: Policy, frozen: set[Any]) -> list[Any]:
    """FSDP's groups: one for each layer, which keeps its buffers small, and one for the rest."""
    network = policy.model.network
    layers = [part for part in network.modules() if isinstance(part, GradientCheckpointingLayer)]
    groups = [*reversed(layers), network]  # Inner ones must come first.
    assert distributed.group.WORLD
    mesh = DeviceMesh.from_group(distributed.group.WORLD, network.device.type)
    low = torch.bfloat16 if policy.has_mixed_precision else None
    precision = MixedPrecisionPolicy(low, torch.float32, cast_forward_inputs=False)
    for group in groups:
        fully_shard(
            group,
            mesh=mesh,
            reshard_after_forward=False,
            mp_policy=precision,
            ignored_params=frozen,
        )
        # The losses are shares of one sum already, so their gradients must not be averaged.
        group.set_gradient_divide_factor(1.0)
        group.set_force_sum_reduction_for_comms(True)
    network.set_reshard_after_backward(False)
    network.set_requires_gradient_sync(False)
    return groups
