"""Trains a policy: it plans each step's updates, and holds the weights that are published."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from random import Random
from typing import Any, Protocol

import torch

from arena.records import digest
from selfplay.learning.minibatches import Minibatch, minibatches, random_parts, sorted_minibatches
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy import Policy
from selfplay.learning.rescoring import Rescorer
from selfplay.learning.trained_weights import TrainedWeights
from selfplay.learning.updater import Updater
from selfplay.learning.weight_copy import WeightCopy
from selfplay.learning.whitening import Map, whiten_adapters
from selfplay.objectives.objective import Loss, Objective
from selfplay.objectives.segments import Segment
from selfplay.parts import Metrics


class TakesUpdates(Protocol):
    """An `Updater` in this process, or several in others. Either leaves the policy up to date."""

    def updates(
        self, parts: Sequence[Minibatch], rates: Sequence[float], is_warm_start: bool, step: int
    ) -> list[Metrics]: ...

    def reference_scores(self, name: str, segments: Sequence[Segment]) -> list[list[float]]: ...

    def start_whitened(self, maps: dict[int, Map]) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


class Learner:
    """Learns from each step's losses, in this process by default. Make it before weights change."""

    def __init__(
        self,
        policy: Policy,
        options: LearnerOptions,
        objective: Objective,
        updater: TakesUpdates | None = None,
    ) -> None:
        self.policy, self.options = policy, options
        self.rescorer = Rescorer(policy, objective.uses_token_entropy)
        weights = TrainedWeights(policy)
        self.updater = updater or Updater(weights, options, objective)
        self._average = WeightCopy(weights) if options.publish == "average" else None

    def whiten(self, examples: Sequence[Segment]) -> None:
        """Before the first update: whiten the adapters' inputs, as they are on these examples."""
        maps = whiten_adapters(self.policy, lambda: self.rescorer.log_probabilities(examples))
        self.updater.start_whitened(maps)

    def fit(self, losses: Sequence[Loss], step: int) -> Metrics:
        """Take the updates of `step`, counted from 1."""
        if not losses:
            return {}
        options, passes = self.options, self.options.updates_per_step
        rates = list(map(options.learning_rate_after, range((step - 1) * passes, step * passes)))
        rng = Random(digest(options.seed, "minibatches", step))
        if options.minibatches > 1 and not options.minibatch_prompts:
            parts = random_parts(losses, options.minibatches, rng)
        elif options.minibatch_prompts and self.policy.wording and self.policy.wording.prompt:
            # Prompts of one template share their beginning, and are a random sample already.
            parts = sorted_minibatches(losses, options.minibatch_prompts, rng)
        else:
            parts = minibatches(losses, options.minibatch_prompts, rng)
        metrics = self.updates(parts, rates, step=step)
        if self._average:  # Each step then weighs about as its number to this power.
            self._average.follow((options.average_power + 1) / (step + options.average_power))
        # The first pass sees the policy that played; later ones are likelier to have left the clip.
        return metrics[0] | {"clip fraction": metrics[-1]["clip fraction"]}

    def updates(
        self,
        parts: Sequence[Minibatch],
        rates: Sequence[float],
        is_warm_start: bool = False,
        step: int = 0,
    ) -> list[Metrics]:
        """At each learning rate, a pass that takes an update on each part. Metrics are by pass."""
        return self.updater.updates(parts, rates, is_warm_start, step)

    def reference_scores(self, name: str, segments: Sequence[Segment]) -> list[list[float]]:
        """Each segment's log-probabilities under the reference that the objective consults."""
        return self.updater.reference_scores(name, segments)

    def published(self) -> AbstractContextManager[Policy]:
        """The policy with the weights that checkpoints publish."""
        return self._average.applied() if self._average else nullcontext(self.policy)

    def state_dict(self) -> dict[str, Any]:
        """Whole tensors, so that any number of learners can go on from it."""
        return {
            "weights": [weight.detach() for weight in self.policy.weights],
            "average": self._average.values if self._average else [],
            **self.updater.state_dict(),
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        average = self._average.values if self._average else []
        for part, tensors in (("weights", self.policy.weights), ("average", average)):
            for tensor, value in zip(tensors, state.get(part, []), strict=True):
                tensor.copy_(value)
        self.policy.weights_changed()
        self.updater.load_state_dict(state)

    def close(self) -> None:
        self.updater.close()
