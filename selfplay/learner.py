"""Updates a policy: its optimiser, and the running average that it may publish."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from games import Stopped
from selfplay.experience import Experience
from selfplay.objectives import Loss, Scores, ratios
from selfplay.policy import Policy
from selfplay.rescoring import Rescorer


class Learner:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.recipe = policy, policy.recipe
        self.rescorer = Rescorer(policy)
        averaged = policy.weights if self.recipe.publish == "average" else []
        self._average = [weight.detach().clone() for weight in averaged]
        self._optimiser = torch.optim.AdamW(
            policy.weights, betas=(self.recipe.beta1, self.recipe.beta2), weight_decay=0, fused=True
        )

    def fit(
        self, batch: Sequence[Experience], losses: Sequence[Loss], step: int
    ) -> dict[str, float]:
        """Take the optimiser updates of `step`, counted from 1."""
        count = self.recipe.updates_per_step
        rates = map(self.recipe.learning_rate_after, range((step - 1) * count, step * count))
        metrics = self.updates(batch, losses, list(rates))
        for average, current in zip(self._average, self.policy.weights, strict=False):
            average.lerp_(current.detach(), 2 / (step + 1))  # Each step weighs as its number.
        # The first update sees the policy that played; only later ones can have left the clip.
        return metrics[0] | {"clip fraction": metrics[-1]["clip fraction"]}

    def updates(
        self, batch: Sequence[Experience], losses: Sequence[Loss], rates: Sequence[float]
    ) -> list[dict[str, float]]:
        """One at each learning rate."""
        return [self._update(batch, losses, rate) for rate in rates]

    def pool(self, totals: dict[str, float]) -> dict[str, float]:
        """Add in the gradients and totals of any other learners."""
        return totals

    def close(self) -> None:
        """Stop any other learners."""

    def _update(
        self, batch: Sequence[Experience], losses: Sequence[Loss], learning_rate: float
    ) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        totals["entries"] = sum(sum(seen.visits) for seen in batch)
        for scored in self.rescorer.score(batch):
            for at, scores in scored:
                batch[at].sampled_from = batch[at].sampled_from or scores.log_p.tolist()
                for name, value in self._observe(batch[at], scores).items():
                    totals[name] += value
            part = torch.stack([losses[at](scores) for at, scores in scored]).sum()
            part.backward()
            totals["loss"] += part.item()
        totals = self.pool(totals)
        loss, entries = totals.pop("loss"), totals.pop("entries")
        norm = torch.nn.utils.clip_grad_norm_(self.policy.weights, self.recipe.max_grad_norm).item()
        if not math.isfinite(loss + norm):
            raise Stopped("the loss is not finite. Try a lower learning_rate, or dtype float32.")
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.policy.weights_changed()
        counts = {"kl": totals.pop("compared", 0)}
        means = {name: total / counts.get(name, entries) for name, total in totals.items()}
        return {"loss": loss, "gradient norm": norm, **means}

    @contextmanager
    def published(self) -> Iterator[Policy]:
        """The policy with the weights that checkpoints publish."""
        self._swap_average()
        try:
            yield self.policy
        finally:
            self._swap_average()

    def state(self) -> dict[str, Any]:
        weights = [weight.detach() for weight in self.policy.weights]
        optimiser = self._optimiser.state_dict()
        return {"weights": weights, "average": self._average, "optimiser": optimiser}

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        saved = state["weights"] + state["average"]
        for weight, value in zip(self.policy.weights + self._average, saved, strict=True):
            weight.copy_(value)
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
        return observed

    def _swap_average(self) -> None:
        for weight, average in zip(self.policy.weights, self._average, strict=False):
            weight.data, average.data = average.data, weight.data
        self.policy.weights_changed()
