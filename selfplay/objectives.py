"""Objectives: from a step's experience to a loss on each prompt's move log-probabilities.

An objective takes the experience, the recipe, the entropy weight of this step and its own memory.
The step's loss is the sum of the losses that it returns.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from arena.records import digest
from selfplay.estimators import Memory
from selfplay.experience import Experience
from selfplay.recipe import Recipe

Loss = Callable[[Tensor], Tensor]
Objective = Callable[[Sequence[Experience], Recipe, float, Memory], list[Loss]]

_FLOOR = math.log(0.003)


def reinforce(
    batch: Sequence[Experience], recipe: Recipe, entropy_weight: float, memory: Memory
) -> list[Loss]:
    """The policy gradient with an entropy bonus, as a mean over turns."""
    turns = sum(sum(seen.visits) for seen in batch)

    def loss(seen: Experience, log_p: Tensor) -> Tensor:
        entropy = -(log_p.exp() * log_p).sum()
        gain = log_p.new_tensor(seen.advantage_sums) @ log_p
        return -(gain + entropy_weight * sum(seen.visits) * entropy) / turns

    return [partial(loss, seen) for seen in batch]


def mirror(
    batch: Sequence[Experience], recipe: Recipe, entropy_weight: float, memory: Memory
) -> list[Loss]:
    """An optimistic, entropy-regularised mirror step, fitted by regression.

    Gradient steps circle round a mixed equilibrium. Extrapolating from the last step's values
    damps the circling, and regression still moves a policy that has saturated. What the model
    did not fit of the last target is carried over, so that a weak but steady signal adds up.
    """
    previous = dict(memory)
    memory.clear()

    def loss(target: Tensor, log_p: Tensor) -> Tensor:
        # Pushing a dead move further down changes no play, and would swamp the other errors.
        error = log_p - torch.maximum(target.to(log_p), log_p.detach().clamp(max=_FLOOR))
        return (error - error.mean()).square().mean() / len(batch)

    losses: list[Loss] = []
    for seen in batch:
        key, start = digest(seen.prompt), _tensor(seen.probabilities).log().clamp(min=_FLOOR)
        values = last_values = move_values(seen)
        if key in previous:
            last_values, last_target = map(_tensor, previous[key])
            values = move_values(seen, last_values)
            start = start.lerp(last_target.clamp(min=_FLOOR), recipe.carry_over)
        stepped = start + recipe.step_size * (values + recipe.optimism * (values - last_values))
        target = (stepped / (1 + recipe.step_size * entropy_weight)).log_softmax(0)
        memory[key] = values.tolist(), target.tolist()
        losses.append(partial(loss, target))
    return losses


def move_values(seen: Experience, expected: Tensor | None = None) -> Tensor:
    """Each move's mean advantage, shrunk by one visit toward what was expected of it.

    Of a new prompt's moves we expect its mean. That is itself shrunk toward 0, the role's
    baseline, so that a lone visit gives a signal.
    """
    sums, visits = _tensor(seen.advantage_sums), _tensor(seen.visits)
    if expected is None:
        expected = sums.sum() / (visits.sum() + 1)
    return (sums + expected) / (visits + 1)


def _tensor(values: Sequence[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


OBJECTIVES: dict[str, Objective] = {"reinforce": reinforce, "mirror": mirror}
