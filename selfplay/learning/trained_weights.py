"""The weights that an optimiser steps, where one process holds them whole."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from torch import Tensor

from selfplay.learning.policy import Policy

T = TypeVar("T")


class TrainedWeights:
    """This process's part of a policy's trained weights: here, all. `ShardedWeights` has less."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.tensors: list[Tensor] = policy.weights
        """One for each of the policy's weights. Change them only in place."""

    def gathered(self) -> AbstractContextManager[object]:
        """Within this, the network can run, on the values that `tensors` had at its start."""
        return nullcontext()

    def sum_gradients(self) -> None:
        """The last thing within `gathered`: give `tensors` the gradients of all learners."""

    def from_all_learners(self, own: T) -> list[T]:
        """What each learner passed to this call."""
        return [own]

    def map_whole(self, function: Callable[[Tensor], Tensor], parts: list[Tensor]) -> list[Tensor]:
        """For this process's `parts` of some matrices, its parts of `function` of each whole."""
        return list(map(function, parts))
