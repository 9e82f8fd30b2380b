"""A second set of values for the trained weights: a reference's, or the published average."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from selfplay.learning.policy import Policy


class WeightCopy:
    """A copy of the policy's trained weights as they are now, which can follow them later."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.values = [weight.detach().clone() for weight in policy.weights]

    @torch.no_grad()
    def follow(self, rate: float) -> None:
        """Move by this share of the way to the policy's weights."""
        for value, weight in zip(self.values, self._policy.weights, strict=True):
            value.lerp_(weight, rate)

    @contextmanager
    def applied(self) -> Iterator[Policy]:
        """The policy with these values in the place of its own."""
        self._swap()
        try:
            yield self._policy
        finally:
            self._swap()

    def _swap(self) -> None:
        for value, weight in zip(self.values, self._policy.weights, strict=True):
            weight.data, value.data = value.data, weight.data
        self._policy.weights_changed()
