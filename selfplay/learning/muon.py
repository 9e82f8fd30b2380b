"""Muon: momentum, with each matrix's step made orthogonal.

What all prompts share dominates a gradient, so Adam learns "always bet" long before "bet with the
king". An orthogonal step moves as far along a matrix's weak directions as along its strong ones.
torch's own Muon would take each learner's rows for a matrix, and computes in bfloat16, which most
CPUs lack.
"""

from typing import Any

import torch
from torch import Tensor

from selfplay.learning.trained_weights import TrainedWeights

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAMS_STEP = 0.2
"""The usual size of an entry of Adam's step, so that one learning rate suits both."""


class Muon(torch.optim.Optimizer):
    """The optimiser, with Nesterov's momentum."""

    def __init__(self, weights: TrainedWeights, momentum: float) -> None:
        super().__init__(weights.tensors, {"lr": 0.0, "momentum": momentum})
        self._weights = weights

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        moved, directions = [w for w in group["params"] if w.grad is not None], []
        for weight in moved:
            mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
            mean.lerp_(weight.grad, 1 - group["momentum"])
            directions.append(weight.grad.lerp(mean, group["momentum"]))
        for weight, step in zip(moved, self._weights.map_whole(_step, directions), strict=True):
            weight.sub_(step, alpha=group["lr"])


def _step(direction: Tensor) -> Tensor:
    matrix = direction.reshape(len(direction), -1)
    return (_ADAMS_STEP * max(matrix.shape) ** 0.5 * orthogonalised(matrix)).view_as(direction)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    (a, b, c), rows = _NEWTON_SCHULZ, matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = rows @ rows.T
        rows = a * rows + (b * gram + c * gram @ gram) @ rows
    return rows
