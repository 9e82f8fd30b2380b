"""Trains each adapter's down matrix as if its input were whitened.

What all prompts share dominates a layer's input, so a plain adapter learns "always bet" long
before "bet with the king". Whitening shrinks each direction of the input, with singular value s,
by `sqrt(r / (s^2 + r))`, where `r = damping * sum(s^2)`, and then restores the total energy.
Directions that never occur are dropped: they would get the largest factor, with no use for it.

With W for that symmetric map, the down matrix is `A W` and the optimiser trains `A`. Only the
product is ever stored, so the model and its checkpoints are an ordinary adapter's.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from games import InputError
from selfplay.learning.policy import Policy

_MOST_INPUTS = 8192
_LEAST_IN_SERIES = 1e-6
"""Adapters move each other's inputs. With less damping they magnify that, and diverge."""
_LARGEST_USUAL_GAIN = 1
"""On the inputs that it was whitened for, a down matrix gives far less than it takes."""
_ROUNDING = 1e-13
"""A direction with less than this share of the energy holds only rounding errors."""

Map = dict[str, Tensor]
"""W as its `directions`, and the `factors` that it stretches them by."""


@torch.no_grad()
def whiten_adapters(policy: Policy, run_model: Callable[[], object]) -> dict[int, Map]:
    """Whiten the inputs that the adapters get during `run_model`.

    Returns the map of each down matrix, by its position in the policy's weights.
    """
    weights, damping = policy.weights, _damping(policy)
    positions = {weight: at for at, weight in enumerate(weights)}
    inputs: dict[int, list[Tensor]] = defaultdict(list)

    def note(module: Any, arguments: tuple[Tensor, ...]) -> None:
        inputs[positions[module.weight]].append(arguments[0].flatten(0, -2))

    with ExitStack() as hooks:
        for name, module in policy.model.network.named_modules():
            if ".lora_A." in name:
                hooks.enter_context(module.register_forward_pre_hook(note))
        run_model()
    maps, gains = {}, []
    for at, parts in inputs.items():
        rows = torch.cat(parts)
        maps[at] = whitening_map(rows[:: math.ceil(len(rows) / _MOST_INPUTS)], damping)
        if not policy.source.adapters:  # A trained adapter must play on as it did.
            weights[at].copy_(whiten(weights[at], maps[at]))
        gains.append(((rows.float() @ weights[at].T).norm() / rows.float().norm()).item())
    if max(gains, default=0) > _LARGEST_USUAL_GAIN:
        raise InputError(
            f"{policy.options.model} was whitened for other prompts and magnifies these, so "
            "training would never recover. Start from its base model, and name every game with "
            "--game."
        )
    policy.weights_changed()
    return maps


@contextmanager
def whitened_coordinates(weights: Sequence[Tensor], maps: dict[int, Map]) -> Iterator[None]:
    """Within this, gradients are those of `A`, and an optimiser's step is a step of `A`.

    A map acts on each row alone, so `weights` may be shards.
    """
    trained = []
    for at, whitening in maps.items():
        if (gradient := weights[at].grad) is not None:
            gradient.copy_(whiten(gradient, whitening))
            trained.append((weights[at], weights[at].clone(), whitening))
            weights[at].zero_()  # So that it will hold the step alone.
    try:
        yield
    finally:
        for weight, start, whitening in trained:
            weight.copy_(start + whiten(weight, whitening))


def _damping(policy: Policy) -> float:
    """The recipe's, unless that would magnify noise."""
    rounding = torch.finfo(policy.model.network.dtype).eps ** 2
    matrices = len(policy.weights) // 2 // max(1, len(policy.settings.roles))
    return max(policy.options.whitening, rounding, _LEAST_IN_SERIES if matrices > 1 else 0)


def whitening_map(inputs: Tensor, damping: float) -> Map:
    rows = inputs.double()  # The energies span a dozen powers of ten.
    if len(rows) < rows.shape[1]:
        _, singular, directions = torch.linalg.svd(rows, full_matrices=False)
        energies = singular.square()
    else:  # The same, several times as quickly.
        energies, columns = torch.linalg.eigh(rows.T @ rows)
        energies, directions = energies.clamp(min=0), columns.T
    floor = damping * energies.sum()
    kept = (floor / (energies + floor)).sqrt()
    gain = (energies.sum() / (energies * kept.square()).sum()).sqrt()
    occurs = energies > _ROUNDING * energies.sum()
    return {"directions": directions[occurs].float(), "factors": (gain * kept)[occurs].float()}


def whiten(rows: Any, whitening: Map) -> Tensor:
    """`rows @ W`."""
    directions, factors = whitening["directions"].to(rows), whitening["factors"].to(rows)
    return (rows @ directions.T * factors) @ directions
