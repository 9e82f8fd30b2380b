"""The learner: it scores a minibatch, sums the loss's terms, and steps."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from arena.records import digest
from games import Stopped
from selfplay.learning.optimiser import Muon, centring_term, learning_rate, outside_the_layers
from selfplay.learning.options import LearnerOptions
from selfplay.learning.policy import Policy
from selfplay.learning.references import Rehearsal, WeightCopy
from selfplay.learning.rescoring import Rescorer
from selfplay.learning.whitening import Map, whitened_coordinates
from selfplay.losses.segments import Scored, Scores, Segment
from selfplay.losses.terms import Loss, LossSum, Minibatch
from selfplay.parts import Metrics, Totals


class Learner:
    """Holds the optimiser, the `references` and the published weights. Make it before any change.

    This one does all in its own process. `selfplay.distributed` has one that shares the work.
    """

    def __init__(
        self, policy: Policy, options: LearnerOptions, references: Collection[str] = ()
    ) -> None:
        self.policy, self.options, self.rescorer = policy, options, Rescorer(policy)
        self._average = WeightCopy(policy, policy.weights) if options.publish == "average" else None
        # An adapter's copy is small enough to keep just for the metric `kl`.
        self._set_up({*references, "start"} if policy.adapted else references)

    def _set_up(self, references: Collection[str]) -> None:
        policy, options = self.policy, self.options
        self._rehearsal = Rehearsal(policy) if options.text_weight else None
        others = outside_the_layers(policy.model.network, policy.weights)
        self.tensors = self._own_tensors()
        self._references = {
            name: WeightCopy(policy, self.tensors, policy.has_mixed_precision)
            for name in ("start", "anchor", "frozen")
            if name in references
        }
        self._whitening: dict[int, Map] = {}
        self._optimiser: torch.optim.Optimizer
        betas = options.beta1, options.beta2
        if options.optimiser == "muon":
            self._optimiser = Muon(self.tensors, betas, self._map_whole, others)
        else:
            self._optimiser = torch.optim.AdamW(self.tensors, 0, betas, weight_decay=0, fused=True)

    def learn(self, loss: LossSum, batch: Minibatch, step: int) -> Metrics:
        """Take the updates of `step`, counted from 1."""
        if not batch:
            return {}
        options, passes = self.options, self.options.updates_per_step
        rates = [learning_rate(options, at) for at in range((step - 1) * passes, step * passes)]
        by_template = bool(self.policy.wording and self.policy.wording.prompt)
        rng = Random(digest(options.seed, "minibatches", step))
        metrics = self.update(loss, minibatches(batch, options, by_template, rng), rates, step)
        if self._average:  # Each step then weighs about as its number to this power.
            self._average.follow((options.average_power + 1) / (step + options.average_power))
        # The first pass sees the policy that played; later ones are likelier to have left the clip.
        clipping = {name: own for name, own in metrics[-1].items() if name.startswith("clip ")}
        return metrics[0] | {"clip fraction": 0.0} | clipping

    def update(
        self,
        loss: LossSum,
        parts: Sequence[Minibatch],
        rates: Sequence[float],
        step: int,
        is_warm_start: bool = False,
    ) -> list[Metrics]:
        """At each learning rate, a pass that takes an update on each part. Metrics are by pass."""
        # A format that holds at a higher temperature is hardly ever broken at the usual one.
        heat = self.options.warm_start_temperature if is_warm_start else 1.0
        metrics, numbers = [], count(step * len(rates) * len(parts))
        for rate in rates:
            totals = []
            for part in parts:
                totals.append(self._backward(loss, part, len(parts), heat, next(numbers)))
                totals[-1].add("loss", 0, 1)
                totals[-1].add("gradient norm", self._step(rate, totals[-1]["loss"][0]), 1)
            metrics.append(Totals.of(totals).means())
        self._follow(step, is_warm_start)
        return metrics

    def _backward(
        self, loss: LossSum, part: Minibatch, parts: int, heat: float, update: int
    ) -> Totals:
        """Give the weights the gradient of one of so many `parts`, a micro-batch at a time."""
        score = partial(self._scores, loss, heat)
        given = by_segment([each for each in part if isinstance(each, Loss)], score)
        summed = dict.fromkeys(each for each in part if isinstance(each, Segment))
        totals = Totals()
        for scored in score([*summed, *(segment for segment in given if segment not in summed)]):
            total = loss.total(scored, summed)
            own = [
                each.compute(scored.each[s]) for s in scored.segments for each in given.get(s, ())
            ]
            total = parts * (total + torch.stack(own).sum() if own else total)
            loss.observe(scored)
            totals.add("loss", total.item(), 0)
            if self.options.centring:
                total = total + centring_term(total, scored, self.options)
            total.backward()
        if self._rehearsal and (drift := self._rehearsal.loss(update)) is not None:
            (self.options.text_weight / self.options.learners * drift).backward()
        return Totals.of([totals, loss.take_logged()])

    def _scores(self, loss: LossSum, heat: float, segments: Sequence[Segment]) -> Iterator[Scored]:
        return map(loss.add_penalty, self.rescorer.score(segments, heat, loss.uses_token_entropy))

    @torch.no_grad()
    def _step(self, rate: float, loss: float) -> float:
        """Step along the gradients. Returns their norm before clipping."""
        options, tensors = self.options, self.tensors
        gradients = {weight: weight.grad for weight in tensors if weight.grad is not None}
        for weight in gradients if options.weight_decay else ():
            if weight.dim() > 1:  # Not the optimiser's job, since whitening hides weights from it.
                weight.mul_(1 - rate * options.weight_decay)
        with whitened_coordinates(tensors, self._whitening) if self._whitening else nullcontext():
            norm = self._whole_norm(get_total_norm(gradients.values()).item())
            if not math.isfinite(loss + norm):
                raise Stopped(
                    "the loss is not finite. Try a lower learning_rate, or dtype float32."
                )
            clip_grads_with_norm_(tensors, options.max_grad_norm, torch.tensor(norm))
            self._optimiser.param_groups[0]["lr"] = rate
            self._optimiser.step()
        self._optimiser.zero_grad()
        self.policy.weights_changed()
        return norm

    def _follow(self, step: int, is_warm_start: bool) -> None:
        """The anchor trails the weights, and `frozen` has them as they were before step 1."""
        if anchor := self._references.get("anchor"):
            anchor.follow(1.0 if is_warm_start else self.options.anchor_rate, seed=step)
        if is_warm_start and (frozen := self._references.get("frozen")):
            frozen.follow(1.0, seed=step)

    def consult(self, reference: str, segments: Sequence[Segment]) -> None:
        """Give each segment its log-probabilities under a reference."""
        for segment, log_p in zip(segments, self.scores_under(reference, segments), strict=True):
            segment.references[reference] = log_p

    def scores_under(self, reference: str, segments: Sequence[Segment]) -> list[list[float]]:
        with self._references[reference].applied(), self._runnable():
            found = self.rescorer.log_probabilities(segments)
        return [found[segment] for segment in segments]

    def start_whitened(self, maps: dict[int, Map]) -> None:
        """Begin from the weights as they are now, and train them through these maps."""
        self._whitening = maps
        self._follow(0, is_warm_start=True)

    def published(self) -> AbstractContextManager[Policy]:
        """The policy with the weights that checkpoints publish."""
        return self._average.applied() if self._average else nullcontext(self.policy)

    def state_dict(self) -> dict[str, Any]:
        """Whole tensors, so that any number of learners can go on from it."""
        return {
            "weights": [weight.detach() for weight in self.policy.weights],
            "average": self._average.values if self._average else [],
            **self.update_state(),
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        _copy(state["weights"], self.policy.weights)
        _copy(state.get("average", []), self._average.values if self._average else [])
        self.policy.weights_changed()
        self.load_update_state(state)

    def update_state(self) -> dict[str, Any]:
        moved = (copy for name, copy in self._references.items() if name != "start")
        return {
            "references": [tensor for copy in moved for tensor in copy.values],
            "whitening": self._whitening,
            "optimiser": self._optimiser.state_dict(),
        }

    def load_update_state(self, state: dict[str, Any]) -> None:
        _copy(state["references"], self.update_state()["references"])
        self._whitening = state["whitening"]
        self._optimiser.load_state_dict(state["optimiser"])

    # What differs for a learner that holds only a shard of each weight.

    def _own_tensors(self) -> list[Tensor]:
        return self.policy.weights

    def _runnable(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _whole_norm(self, own: float) -> float:
        return own

    def _map_whole(self, function: Any, matrices: list[Tensor]) -> list[Tensor]:
        return list(map(function, matrices))


def minibatches(
    batch: Minibatch, options: LearnerOptions, by_template: bool, rng: Random
) -> list[Minibatch]:
    """Equal random parts. With `minibatch_prompts`, all that has one prompt stays together."""
    if options.minibatches > 1 and not options.minibatch_prompts:
        shuffled, parts = rng.sample(batch, len(batch)), options.minibatches
        return [shuffled[first::parts] for first in range(min(parts, len(batch)))]
    asked = [first_segment(each).question for each in batch]
    questions = list(dict.fromkeys(asked))
    parts = math.ceil(len(questions) / (options.minibatch_prompts or len(questions)))
    if by_template:  # Its prompts share their beginning, and are a random sample already.
        order = rng.sample(range(parts), parts)
        ranks = enumerate(sorted(questions, key=str))
        part_of = {question: order.index(at * parts // len(questions)) for at, question in ranks}
    else:
        rng.shuffle(questions)
        part_of = {question: at % parts for at, question in enumerate(questions)}
    places = list(zip(batch, map(part_of.get, asked), strict=True))
    return [[each for each, place in places if place == part] for part in range(parts)]


def first_segment(each: Segment | Loss) -> Segment:
    return each.segments[0] if isinstance(each, Loss) else each


def by_segment(losses: Sequence[Loss], score: Any) -> dict[Segment, list[Loss]]:
    """Losses on one segment each, whose sum has the value and the gradient of `losses`.

    The segments that a loss compares may not fit one micro-batch. So they are scored first without
    gradients, and each then gets the slopes that the comparisons have along its scores.
    """
    found: dict[Segment, list[Loss]] = defaultdict(list)
    comparing = [loss for loss in losses if len(loss.segments) > 1]
    with torch.no_grad():
        packs = list(score([*{s: None for loss in comparing for s in loss.segments}]))
    leaves = {
        segment: Scores(*(tensor.clone().requires_grad_() for tensor in _tensors(scores)))
        for pack in packs
        for segment, scores in pack.each.items()
    }
    if comparing:
        total = torch.stack([c.compute(*map(leaves.get, c.segments)) for c in comparing]).sum()
        total.backward()
    for segment, scores in leaves.items():
        slopes = [tensor.grad for tensor in _tensors(scores)]
        found[segment].append(Loss([segment], partial(_linear, total.item() / len(leaves), slopes)))
    for loss in losses:
        if len(loss.segments) == 1:
            found[loss.segments[0]].append(loss)
    return found


def _linear(value: float, slopes: Sequence[Tensor | None], scores: Scores) -> Tensor:
    pairs = zip(slopes, _tensors(scores), strict=True)
    total = sum(((s * own).sum() for s, own in pairs if s is not None), scores.log_p[:0].sum())
    return total - total.detach() + value


def _tensors(scores: Scores) -> tuple[Any, ...]:
    return scores.log_p, scores.entropy, scores.penalty


def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
