"""Updates a policy. It holds the optimiser, the anchor and the average that may be published."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from random import Random
from typing import Any

import torch
from torch.nn.utils import clip_grad_norm_

from arena.records import digest
from games import Stopped
from selfplay.experience import Experience, minibatches
from selfplay.objectives import Loss, Scores, ratios
from selfplay.policy import Policy
from selfplay.rescoring import Rescorer
from selfplay.weight_copy import WeightCopy
from selfplay.whitening import Whitening

Minibatch = Sequence[tuple[Experience, Loss]]
Metrics = dict[str, float]


class Learner:
    """Takes the optimiser's updates in this process."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.recipe = policy, policy.recipe
        self.rescorer = Rescorer(policy)
        self._average = WeightCopy(policy, used=self.recipe.publish == "average")
        self._anchor = WeightCopy(policy, used=bool(self.recipe.anchor_weight))
        self._whitening = Whitening(policy)
        self._optimiser = torch.optim.AdamW(
            policy.weights, betas=(self.recipe.beta1, self.recipe.beta2), weight_decay=0, fused=True
        )

    def whiten(self, examples: Sequence[Experience]) -> None:
        """Before the first update: whiten the adapters' inputs, as they are on these examples."""
        self._whitening.fit(
            lambda: self.rescorer.log_probabilities(examples), self.recipe.whitening
        )
        self._anchor.follow(1.0)

    def fit(self, batch: Sequence[Experience], losses: Sequence[Loss], step: int) -> Metrics:
        """Take the optimiser updates of `step`, counted from 1."""
        recipe, passes = self.recipe, self.recipe.updates_per_step
        rates = list(map(recipe.learning_rate_after, range((step - 1) * passes, step * passes)))
        rng = Random(digest(recipe.seed, "minibatches", step))
        parts = minibatches(batch, recipe.minibatch_prompts, rng)
        metrics = self.updates([[(batch[at], losses[at]) for at in part] for part in parts], rates)
        # Each step then weighs about as its number to this power.
        self._average.follow((recipe.average_power + 1) / (step + recipe.average_power))
        # The first pass sees the policy that played; later ones are likelier to have left the clip.
        return metrics[0] | {"clip fraction": metrics[-1]["clip fraction"]}

    def updates(
        self, parts: Sequence[Minibatch], rates: Sequence[float], anchored: bool = True
    ) -> list[Metrics]:
        """At each learning rate, one pass that takes an update on each part. Metrics are by pass.

        Unless the updates are `anchored`, the anchor has no say in them and comes along at once.
        """
        if anchored and self.recipe.anchor_weight:
            batch = [seen for part in parts for seen, _ in part]
            with self._anchor.applied():
                for seen, log_p in zip(batch, self.rescorer.log_probabilities(batch), strict=True):
                    seen.anchored = log_p
        metrics = [
            _means([self._update(part, rate, len(parts), not at) for at, part in enumerate(parts)])
            for rate in rates
        ]
        self._anchor.follow(self.recipe.anchor_rate if anchored else 1.0)
        return metrics

    def pool(self, totals: dict[str, float]) -> dict[str, float]:
        """Add in the gradients and totals of any other learners."""
        return totals

    def close(self) -> None:
        """Stop any other learners."""

    def _update(self, part: Minibatch, learning_rate: float, parts: int, watch_kl: bool) -> Metrics:
        """`parts` is how many minibatches share the step's loss."""
        batch = [seen for seen, _ in part]
        totals: dict[str, float] = defaultdict(float)
        totals["entries"] = sum(sum(seen.visits) for seen in batch)
        for scored in self.rescorer.score(batch, watch_kl):
            for at, scores in scored:
                batch[at].sampled_from = batch[at].sampled_from or scores.log_p.tolist()
                for name, value in self._observe(batch[at], scores).items():
                    totals[name] += value
            loss = parts * torch.stack([part[at][1](scores) for at, scores in scored]).sum()
            loss.backward()
            totals["loss"] += loss.item()
        totals = self.pool(totals)
        with self._whitening.coordinates():
            norm = clip_grad_norm_(self.policy.weights, self.recipe.max_grad_norm).item()
            if not math.isfinite(totals["loss"] + norm):
                raise Stopped(
                    "the loss is not finite. Try a lower learning_rate, or dtype float32."
                )
            self._optimiser.param_groups[0]["lr"] = learning_rate
            self._optimiser.step()
        self._optimiser.zero_grad()
        self.policy.weights_changed()
        return {**totals, "gradient norm": norm}

    def published(self) -> AbstractContextManager[Policy]:
        """The policy with the weights that checkpoints publish."""
        return self._average.applied()

    def state(self) -> dict[str, Any]:
        return {
            "weights": [weight.detach() for weight in self.policy.weights],
            "average": self._average.values,
            "anchor": self._anchor.values,
            "whitening": self._whitening.maps,
            "optimiser": self._optimiser.state_dict(),
        }

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        own = self.policy.weights + self._average.values + self._anchor.values
        saved = state["weights"] + state["average"] + state.get("anchor", [])
        for weight, value in zip(own, saved, strict=True):
            weight.copy_(value)
        self._whitening.maps = state.get("whitening", {})
        self._optimiser.load_state_dict(state["optimiser"])
        self.policy.weights_changed()

    @torch.no_grad()
    def _observe(self, seen: Experience, scores: Scores) -> dict[str, float]:
        ratio = ratios(seen, scores.log_p, self.recipe)
        clipped = (ratio < 1 - self.recipe.clip_below) | (ratio > 1 + self.recipe.clip_above)
        observed = {
            "entropy": seen.turns * scores.entropy.item(),
            "clip fraction": (ratio.new_tensor(seen.visits) * clipped).sum().item(),
        }
        if scores.kl is not None:
            observed |= {"kl": seen.turns * scores.kl.item(), "compared": sum(seen.visits)}
        if scores.anchor_kl is not None:
            observed["anchor kl"] = seen.turns * scores.anchor_kl.item()
        return observed


def _means(updates: Sequence[Metrics]) -> Metrics:
    """From the totals of a pass's updates to means: over its updates, or over turns or tokens."""
    totals: dict[str, float] = defaultdict(float)
    for update in updates:
        for name, value in update.items():
            totals[name] += value
    entries = totals.pop("entries")
    counts = {"kl": totals.pop("compared", 0), "loss": len(updates), "gradient norm": len(updates)}
    return {name: total / counts.get(name, entries) for name, total in totals.items()}
