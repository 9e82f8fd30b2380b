"""Shards a policy's trained weights over the learners, with torch's FSDP.

Learners score different numbers of packs, and scoring calls parts of the network on their own. If
FSDP gathered and reduced in every pass, as it usually does, they would wait for each other for
ever. So the weights are gathered once before an update, and the gradients are reduced once after
it. In between, a learner talks to no other.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard, register_fsdp_forward_method
from transformers.modeling_layers import GradientCheckpointingLayer

from selfplay.learning.learner import Learner
from selfplay.learning.policy import Policy
from selfplay.parts import Metrics, Totals

State = dict[str, Any]


class ShardedLearner(Learner):
    """One of several learners, with its rows of each trained weight. All make the same calls.

    Its policy can no longer play or be saved. Frozen weights stay whole. What it returns is on the
    CPU, since the driver may have no GPU.
    """

    def share(self, *arguments: Any) -> tuple[list[Metrics], list[Tensor]]:
        """`update`, and then its shards."""
        return self.update(*arguments), [tensor.cpu() for tensor in self.tensors]

    def take_weights(self, shards: Sequence[Tensor]) -> None:
        for tensor, shard in zip(self.tensors, shards, strict=True):
            tensor.copy_(shard)
        self.policy.weights_changed()

    def dump(self) -> State:
        if cache := self.policy.model.cache:  # As it is in a continued run.
            cache.clear()
        return _combine([self.update_state()], lambda own: own[0].cpu())

    def _own_tensors(self) -> list[Tensor]:
        policy = self.policy
        self._network = network = policy.model.network
        trained = set(policy.weights)
        names = [name for name, weight in network.named_parameters() if weight in trained]
        for weight in trained:  # The adapters of all roles but one are switched off.
            weight.requires_grad_()
        self._groups = _shard(policy, frozen=set(network.parameters()) - trained)
        policy.weights = self._shards = [network.get_parameter(name) for name in names]

        zero = torch.zeros((), device=network.device, requires_grad=True)
        network.empty_pass = zero.clone
        register_fsdp_forward_method(network, "empty_pass")
        network.empty_pass()  # FSDP takes the first module that runs for the root.
        self._used: set[int] = set()
        with self._runnable():
            self._whole = [network.get_parameter(name) for name in names]
            for at, weight in enumerate(self._whole):
                weight.register_post_accumulate_grad_hook(partial(self._note_use, at))
        return [shard.detach().to_local() for shard in self._shards]

    @contextmanager
    def _runnable(self) -> Iterator[None]:
        for group in self._groups:
            group.unshard()
        try:
            yield
        finally:
            for group in self._groups:
                group.reshard()

    def _backward(self, *arguments: Any) -> Totals:
        with self._runnable():
            totals = super()._backward(*arguments)
            self._sum_gradients()
        return Totals.of(_from_all_learners(totals))

    def _whole_norm(self, own: float) -> float:
        return math.hypot(*_from_all_learners(own))

    def _sum_gradients(self) -> None:
        # All must reduce the same weights. An adapter that none used is left without a gradient,
        # so that it keeps its momentum, as it does with one learner.
        for at in set().union(*_from_all_learners(self._used)) - self._used:
            self._whole[at].grad = torch.zeros_like(self._whole[at])
        self._used.clear()
        # FSDP acts at the end of a backward pass: first to add up in float32, and then to reduce.
        for reduces in (False, True):
            self._network.set_requires_gradient_sync(reduces)
            self._network.empty_pass().backward()
        self._network.set_requires_gradient_sync(False)
        for tensor, shard in zip(self.tensors, self._shards, strict=True):
            tensor.grad, shard.grad = None if shard.grad is None else shard.grad.to_local(), None

    def _map_whole(self, function: Any, parts: list[Tensor]) -> list[Tensor]:
        everyones = _from_all_learners([part.cpu() for part in parts])
        wholes = (function(torch.cat(shards)) for shards in zip(*everyones, strict=True))
        place = distributed.get_rank(), distributed.get_world_size()
        return [shard_of(whole, *place).to(own) for whole, own in zip(wholes, parts, strict=True)]

    def _note_use(self, at: int, _: Tensor) -> None:
        self._used.add(at)


def _from_all_learners(own: Any) -> list[Any]:
    found = [own] * distributed.get_world_size()
    distributed.all_gather_object(found, own)
    return found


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


def shard_of(whole: Tensor, rank: int, learners: int) -> Tensor:
    """The rows that FSDP gives to one learner. The last learners may get fewer, or none.

    It is a copy, because a view would be sent with all that it is a view of.
    """
    rows = math.ceil(len(whole) / learners)
    return whole.detach()[rank * rows : (rank + 1) * rows].to("cpu", copy=True)


def split_state(state: State, rank: int, learners: int) -> State:
    """One learner's part of a whole `update_state`."""
    return _combine([state], lambda own: shard_of(own[0], rank, learners))


def join_states(states: Sequence[State]) -> State:
    """The whole state of which each learner has a part."""
    return _combine(states, torch.cat)


def _combine(states: Sequence[State], combine: Callable[[list[Tensor]], Tensor]) -> State:
    """Combine the states' tensors that run along a weight. All else is equal in all of them."""
    first = states[0]
    moments = {
        at: {
            name: combine([state["optimiser"]["state"][at][name] for state in states])
            if value.dim()
            else value.cpu()
            for name, value in own.items()
        }
        for at, own in first["optimiser"]["state"].items()
    }
    references = zip(*(state["references"] for state in states), strict=True)
    return {
        "references": [combine(list(tensors)) for tensors in references],
        "whitening": first["whitening"],
        "optimiser": first["optimiser"] | {"state": moments},
    }
