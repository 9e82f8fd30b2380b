"""Updates a policy. It holds the optimiser, the references and the weights that are published."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from arena.records import digest
from games import Stopped
from selfplay.learning.minibatches import minibatches, split_by_segment
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy import Policy
from selfplay.learning.references import references_for
from selfplay.learning.rescoring import Rescorer
from selfplay.learning.weight_copy import WeightCopy
from selfplay.learning.whitening import Whitening
from selfplay.objectives.objective import Loss, Objective
from selfplay.objectives.segments import Scores, Segment
from selfplay.parts import Metrics

Minibatch = Sequence[Loss]
Totals = dict[str, tuple[float, float]]
"""For each metric, a sum and what to divide it by."""


class Learner:
    """Takes the optimiser's updates in this process. Make it before any weight changes."""

    def __init__(self, policy: Policy, options: LearnerOptions, objective: Objective) -> None:
        self.policy, self.options, self._objective = policy, options, objective
        self.rescorer = Rescorer(policy, objective.uses_token_entropy)
        self._references = references_for(policy, options)
        self._average = WeightCopy(policy) if options.publish == "average" else None
        self._whitening = Whitening(policy)
        self._optimiser = torch.optim.AdamW(
            policy.weights, betas=(options.beta1, options.beta2), weight_decay=0, fused=True
        )

    def whiten(self, examples: Sequence[Segment]) -> None:
        """Before the first update: whiten the adapters' inputs, as they are on these examples."""
        self._whitening.fit(lambda: self.rescorer.log_probabilities(examples))
        for reference in self._references:
            reference.after_updates(is_warm_start=True)

    def fit(self, losses: Sequence[Loss], step: int) -> Metrics:
        """Take the updates of `step`, counted from 1."""
        if not losses:
            return {}
        options, passes = self.options, self.options.updates_per_step
        rates = list(map(options.learning_rate_after, range((step - 1) * passes, step * passes)))
        rng = Random(digest(options.seed, "minibatches", step))
        metrics = self.updates(minibatches(losses, options.minibatch_prompts, rng), rates)
        if self._average:  # Each step then weighs about as its number to this power.
            self._average.follow((options.average_power + 1) / (step + options.average_power))
        # The first pass sees the policy that played; later ones are likelier to have left the clip.
        return metrics[0] | {"clip fraction": metrics[-1]["clip fraction"]}

    def updates(
        self, parts: Sequence[Minibatch], rates: Sequence[float], is_warm_start: bool = False
    ) -> list[Metrics]:
        """At each learning rate, one pass that takes an update on each part. Metrics are by pass.

        The references have no say in a warm start.
        """
        # A format that holds at a higher temperature is hardly ever broken at the usual one.
        heat = self.options.warm_start_temperature if is_warm_start else 1.0
        self.rescorer.temperature = heat * self.policy.settings.temperature
        segments = _segments([loss for part in parts for loss in part])
        for reference in () if is_warm_start else self._references:
            for segment, log_p in reference.score(segments, self.rescorer).items():
                segment.references[reference.name] = log_p
        metrics = []
        for rate in rates:
            totals = add_totals([self._update(part, rate, len(parts)) for part in parts])
            metrics.append({name: total / count for name, (total, count) in totals.items()})
        for reference in self._references:
            reference.after_updates(is_warm_start)
        self.rescorer.temperature = self.policy.settings.temperature
        return metrics

    def published(self) -> AbstractContextManager[Policy]:
        """The policy with the weights that checkpoints publish."""
        return self._average.applied() if self._average else nullcontext(self.policy)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": [weight.detach() for weight in self.policy.weights],
            "average": self._average.values if self._average else [],
            "references": [t for reference in self._references for t in reference.checkpoint()],
            "whitening": self._whitening.maps,
            "optimiser": self._optimiser.state_dict(),
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        own = Learner.state_dict(self)
        for part in ("weights", "average", "references"):
            for tensor, value in zip(own[part], state.get(part, []), strict=True):
                tensor.copy_(value)
        self._whitening.maps = state.get("whitening", {})
        self._optimiser.load_state_dict(state["optimiser"])
        self.policy.weights_changed()

    def close(self) -> None:
        """Stop any other learners."""

    def _with_other_learners(self, totals: Totals) -> Totals:
        """Add in the gradients and totals of any other learners."""
        return totals

    def _update(self, part: Minibatch, learning_rate: float, parts: int) -> Totals:
        """`parts` is how many minibatches share the step's loss."""
        by_segment, observed = self._losses_by_segment(part), []
        for scored in self._score(list(by_segment)):
            observed += [self._observe(segment, *found) for segment, found in scored.items()]
            terms = [loss.compute(scored[s][0]) for s in scored for loss in by_segment[s]]
            total = parts * torch.stack(terms).sum()
            total.backward()
            observed.append({"loss": (total.item(), 0)})
        totals = self._with_other_learners(add_totals(observed))
        with self._whitening.coordinates():
            norm = clip_grad_norm_(self.policy.weights, self.options.max_grad_norm).item()
            if not math.isfinite(totals["loss"][0] + norm):
                raise Stopped(
                    "the loss is not finite. Try a lower learning_rate, or dtype float32."
                )
            self._optimiser.param_groups[0]["lr"] = learning_rate
            self._optimiser.step()
        self._optimiser.zero_grad()
        self.policy.weights_changed()
        return add_totals([totals, {"loss": (0, 1), "gradient norm": (norm, 1)}])

    def _losses_by_segment(self, part: Minibatch) -> dict[Segment, list[Loss]]:
        """Losses that compare segments take a first pass without gradients, to be split."""
        comparing = [loss for loss in part if len(loss.segments) > 1]
        with torch.no_grad():
            packs = list(self._score(_segments(comparing)))
        scores = {segment: found[0] for scored in packs for segment, found in scored.items()}
        by_segment = defaultdict(list)
        for loss in part:
            for single in split_by_segment(loss, scores) if len(loss.segments) > 1 else [loss]:
                by_segment[single.segments[0]].append(single)
        return by_segment

    def _score(
        self, segments: Sequence[Segment]
    ) -> Iterator[dict[Segment, tuple[Scores, dict[str, Tensor]]]]:
        """A micro-batch at a time: each segment's scores, and its KLs by their metrics' names."""
        for scored in self.rescorer.score(segments):
            found = {}
            for segment, (log_p, entropy) in scored.items():
                segment.sampled_from = segment.sampled_from or log_p.tolist()
                penalty, kls = log_p.new_zeros(()), {}
                for reference in self._references:
                    if known := segment.references.get(reference.name):
                        kls[reference.metric] = kl = segment.kl(log_p, log_p.new_tensor(known))
                        penalty = penalty + reference.weight * kl if reference.weight else penalty
                found[segment] = Scores(log_p, entropy, penalty), kls
            yield found

    @torch.no_grad()
    def _observe(self, segment: Segment, scores: Scores, kls: dict[str, Tensor]) -> Totals:
        """Each metric is a mean over turns in choose mode, and over tokens in reply mode."""
        visits = sum(segment.visits)
        clipped = self._objective.is_clipped(segment, scores.log_p).tolist()
        sums = {name: segment.turns * kl.item() for name, kl in kls.items()}
        sums["entropy"] = segment.turns * scores.entropy.item()
        sums["clip fraction"] = sum(v for v, c in zip(segment.visits, clipped, strict=True) if c)
        return {name: (total, visits) for name, total in sums.items()}


def add_totals(parts: Sequence[Totals]) -> Totals:
    added: Totals = {}
    for totals in parts:
        for name, (total, count) in totals.items():
            total_before, count_before = added.get(name, (0.0, 0.0))
            added[name] = total_before + total, count_before + count
    return added


def _segments(losses: Sequence[Loss]) -> list[Segment]:
    return list(dict.fromkeys(segment for loss in losses for segment in loss.segments))
