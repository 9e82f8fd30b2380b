"""Takes the optimiser's updates, on all trained weights or on one learner's shards of them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from games import Stopped
from selfplay.learning.centring import centring_term
from selfplay.learning.minibatches import Minibatch, split_by_segment
from selfplay.learning.muon import Muon
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy import WHOLE_EVERY
from selfplay.learning.references import references_for
from selfplay.learning.rehearsal import Rehearsal
from selfplay.learning.rescoring import Rescorer
from selfplay.learning.trained_weights import TrainedWeights
from selfplay.learning.whitening import Map, whitened_coordinates
from selfplay.objectives.objective import Loss, Objective
from selfplay.objectives.segments import Scores, Segment
from selfplay.parts import Metrics

Totals = dict[str, tuple[float, float]]
"""For each metric, a sum and what to divide it by."""


class Updater:
    """Holds the optimiser and the references. Make it before any weight changes."""

    def __init__(
        self, weights: TrainedWeights, options: LearnerOptions, objective: Objective
    ) -> None:
        self.weights, self._options, self._objective = weights, options, objective
        self._rescorer = Rescorer(weights.policy, objective.uses_token_entropy)
        self._references = references_for(weights, options, objective.consulted_reference)
        self._legal_weight = WHOLE_EVERY * weights.policy.options.legal_weight
        with weights.gathered():
            self._rehearsal = Rehearsal(weights.policy) if options.text_weight else None
        self._whitening: dict[int, Map] = {}
        self._optimiser = _optimiser(weights, options)

    def start_whitened(self, maps: dict[int, Map]) -> None:
        """Begin from the weights as they are now, and train them through these maps."""
        self._whitening = maps
        for reference in self._references:
            reference.after_updates(is_warm_start=True, step=0)

    def updates(
        self, parts: Sequence[Minibatch], rates: Sequence[float], is_warm_start: bool, step: int
    ) -> list[Metrics]:
        """As `Learner.updates`. The references have no say in a warm start."""
        # A format that holds at a higher temperature is hardly ever broken at the usual one.
        heat = self._options.warm_start_temperature if is_warm_start else 1.0
        self._rescorer.temperature = heat * self.weights.policy.settings.temperature
        segments = _segments([loss for part in parts for loss in part])
        for reference in () if is_warm_start else self._references:
            if not (reference.is_in_loss or self._options.is_checkpoint(step)):
                continue
            wanted = segments
            if reference.name == self._objective.consulted_reference:
                wanted = [s for s in segments if reference.name not in s.references]
            for segment, log_p in reference.score(wanted, self._rescorer).items():
                segment.references[reference.name] = log_p
        if len(parts) > 1:  # Later parts meet other weights than those that played.
            unknown = [segment for segment in segments if not segment.sampled_from]
            with self.weights.gathered():
                for segment, log_p in self._rescorer.log_probabilities(unknown).items():
                    segment.sampled_from = log_p
        metrics = []
        numbers = count(step * len(rates) * len(parts))
        for rate in rates:
            each = [self._update(part, rate, len(parts), next(numbers)) for part in parts]
            totals = _add_totals(each)
            metrics.append({name: total / size for name, (total, size) in totals.items()})
        for reference in self._references:
            reference.after_updates(is_warm_start, step)
        return metrics

    def reference_scores(self, name: str, segments: Sequence[Segment]) -> list[list[float]]:
        """As `Learner.reference_scores`."""
        self._rescorer.temperature = self.weights.policy.settings.temperature
        (reference,) = (each for each in self._references if each.name == name)
        found = reference.score(segments, self._rescorer)
        return [found[segment] for segment in segments]

    def state_dict(self) -> dict[str, Any]:
        return {
            "references": [t for reference in self._references for t in reference.checkpoint()],
            "whitening": self._whitening,
            "optimiser": self._optimiser.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for tensor, value in zip(self.state_dict()["references"], state["references"], strict=True):
            tensor.copy_(value)
        self._whitening = state["whitening"]
        self._optimiser.load_state_dict(state["optimiser"])

    def close(self) -> None:
        """It has no process to stop."""

    def _update(self, part: Minibatch, learning_rate: float, parts: int, number: int) -> Totals:
        """`parts` is how many minibatches share the step's loss. `number` tells updates apart."""
        with self.weights.gathered():
            by_segment, observed = self._losses_by_segment(part), []
            for scored in self._score(list(by_segment)):
                observed += [self._observe(segment, *found) for segment, found in scored.items()]
                terms = [loss.compute(scored[s][0]) for s in scored for loss in by_segment[s]]
                total = parts * torch.stack(terms).sum()
                observed.append({"loss": (total.item(), 0)})
                if strength := self._options.centring:
                    log_p = {segment: scores.log_p for segment, (scores, _) in scored.items()}
                    total = total + centring_term(total, log_p, strength)
                total.backward()
            if self._rehearsal and (drift := self._rehearsal.loss(number)) is not None:
                (self._options.text_weight / self._options.learners * drift).backward()
            self.weights.sum_gradients()
        totals = _add_totals(self.weights.from_all_learners(_add_totals(observed)))
        norm = self._step(learning_rate, totals["loss"][0])
        return _add_totals([totals, {"loss": (0, 1), "gradient norm": (norm, 1)}])

    @torch.no_grad()
    def _step(self, learning_rate: float, loss: float) -> float:
        """Step along the gradients. Returns their norm before clipping."""
        options, tensors = self._options, self.weights.tensors
        gradients = {weight: weight.grad for weight in tensors if weight.grad is not None}
        for weight in gradients if options.weight_decay else ():
            if weight.dim() > 1:  # Not the optimiser's job, since whitening hides weights from it.
                weight.mul_(1 - learning_rate * options.weight_decay)
        with whitened_coordinates(tensors, self._whitening):
            own_norm = get_total_norm(gradients.values()).item()
            norm = math.hypot(*self.weights.from_all_learners(own_norm))
            if not math.isfinite(loss + norm):
                raise Stopped(
                    "the loss is not finite. Try a lower learning_rate, or dtype float32."
                )
            clip_grads_with_norm_(tensors, options.max_grad_norm, torch.tensor(norm))
            self._optimiser.param_groups[0]["lr"] = learning_rate
            self._optimiser.step()
        self._optimiser.zero_grad()
        self.weights.policy.weights_changed()
        return norm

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
        for scored in self._rescorer.score(segments):
            found = {}
            for segment, (log_p, entropy, log_legal) in scored.items():
                segment.sampled_from = segment.sampled_from or log_p.tolist()
                penalty, kls = log_p.new_zeros(()), {}
                for reference in self._references:
                    if known := segment.references.get(reference.name):
                        kls[reference.metric] = kl = reference.kl(segment, log_p, known)
                        penalty = penalty + reference.weight * kl if reference.weight else penalty
                if log_legal is not None:
                    penalty = penalty + self._legal_weight * _illegal_text_loss(log_p, log_legal)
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


def _illegal_text_loss(log_p: Tensor, log_legal: Tensor) -> Tensor:
    """Minus the log-probability of writing a legal move unaided.

    Alone, that would raise the likeliest move most, until no other was played. So what the legal
    moves still lack is shared among them evenly.
    """
    return -log_legal + log_legal.detach().expm1() * log_p.mean()


def _optimiser(weights: TrainedWeights, options: LearnerOptions) -> torch.optim.Optimizer:
    if options.optimiser == "muon":
        return Muon(weights, options.beta1)
    betas = options.beta1, options.beta2
    return torch.optim.AdamW(weights.tensors, betas=betas, weight_decay=0, fused=True)


def _add_totals(parts: Sequence[Totals]) -> Totals:
    added: Totals = {}
    for totals in parts:
        for name, (total, size) in totals.items():
            total_before, size_before = added.get(name, (0.0, 0.0))
            added[name] = total_before + total, size_before + size
    return added


def _segments(losses: Sequence[Loss]) -> list[Segment]:
    return list(dict.fromkeys(segment for loss in losses for segment in loss.segments))
