"""Objectives that learn which of two rollouts was better: DPO, DMPO, SDPO and KTO.

Each works on a side's *log-ratio*: the log-probability of the seat's own moves or tokens under the
policy, less that under a reference.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import Field

from games import Stopped
from selfplay.losses.pairs import Pair, Side, action, pairs_in, why_no_pair
from selfplay.losses.penalties import kl_from
from selfplay.losses.segments import Experience, Scored, Scores, Segment
from selfplay.losses.terms import Loss, Objective

if TYPE_CHECKING:
    from torch import Tensor


class Entries(NamedTuple):
    """Some entries of a segment, and their weight in a log-ratio."""

    segment: Segment
    entries: tuple[int, ...]
    weight: float


Taken = tuple[Entries, ...]
Comparisons = dict[tuple[Taken, Taken], float]
"""For each distinct better and worse side, their share of the step's loss."""


class Preference(Objective):
    """Pairs take the place of advantages."""

    uses_advantages = adds_penalty = False

    preference_beta: float = Field(0.1, gt=0)
    preference_reference: Literal["anchor", "frozen"] | None = None
    weigh_pairs: bool = False
    offline: str | None = None

    @property
    def consulted_reference(self) -> str:
        return self.preference_reference or ("frozen" if self.offline else "anchor")

    @property
    def uses_token_entropy(self) -> bool:
        return False

    def share_of(self, segment: Segment) -> float:
        return segment.share

    def _batch_loss(self, scored: Scored) -> None:
        kl_from("frozen", scored, self, "reference kl")

    def conflict_with(self, recipe: Any) -> str | None:
        # A user's sampler may repeat deals by itself. If it does not, the first step says so.
        repeats_deals = recipe.sampler_class().grows_trees or recipe.sampler.startswith("py:")
        if recipe.group_size == 1 and not (repeats_deals or self.offline):
            return (
                f"{recipe.objective} compares rollouts of one deal, so group_size must exceed 1; "
                "or take the pairs from branches, with sampler=random_branches, or from a stored "
                "run, with offline=RUN"
            )
        return super().conflict_with(recipe)

    def losses(self, experience: Experience) -> list[Loss]:
        pairs = pairs_in(experience.trajectories)
        self.log("pairs", len(pairs))
        # Later on, a step may well lack pairs because the policy has settled.
        if not pairs and experience.progress == 0:
            raise Stopped(
                f"the first step has no pair to learn from: {why_no_pair(experience.trajectories)}."
                " Raise group_size or matches_per_step; if replies forfeit, use a warm start."
            )
        return self.compare(self._comparisons(pairs, experience))

    @abstractmethod
    def compare(self, comparisons: Comparisons) -> list[Loss]: ...

    def turn_weights(self, side: Side, other: Side) -> Sequence[float]:
        """How much each of a side's turns counts in its log-ratio."""
        return [1.0] * len(side.turns)

    def log_ratio(self, taken: Taken, scores: Sequence[Scores]) -> Tensor:
        import torch

        ratios = []
        for (segment, entries, weight), own in zip(taken, scores, strict=True):
            reference = segment.references[self.consulted_reference]
            ratio = own.log_p[list(entries)].sum() - sum(reference[entry] for entry in entries)
            ratios.append(weight * ratio)
        return torch.stack(ratios).sum()

    def _comparisons(self, pairs: Sequence[Pair], experience: Experience) -> Comparisons:
        """A small game repeats its pairs, and each distinct one is computed once."""
        weights: Comparisons = defaultdict(float)
        for pair in pairs:
            better = self._taken(pair.better, pair.worse, experience)
            worse = self._taken(pair.worse, pair.better, experience)
            if better and worse:
                gap = pair.gap * experience.scales.get(pair.better.trajectory.game, 1.0)
                weights[better, worse] += gap if self.weigh_pairs else 1.0
        total = sum(weights.values())
        return {sides: weight / total for sides, weight in weights.items()}

    def _taken(self, side: Side, other: Side, experience: Experience) -> Taken:
        return tuple(
            Entries(segment, tuple(segment.taken(turn)), weight)
            for turn, weight in zip(side.turns, self.turn_weights(side, other), strict=True)
            for segment in experience.segments_of(side.trajectory, turn)
            if weight
        )


class Dpo(Preference):
    """Multi-turn direct preference optimisation: -log sigmoid(beta * (better - worse))."""

    def compare(self, comparisons: Comparisons) -> list[Loss]:
        return [
            Loss(
                [each.segment for each in better + worse], partial(self._loss, better, worse, share)
            )
            for (better, worse), share in comparisons.items()
        ]

    def _loss(self, better: Taken, worse: Taken, share: float, *scores: Scores) -> Tensor:
        from torch.nn.functional import logsigmoid

        cut = len(better)
        margin = self.log_ratio(better, scores[:cut]) - self.log_ratio(worse, scores[cut:])
        return -share * logsigmoid(self.preference_beta * margin)


class Dmpo(Dpo):
    """DPO in which a turn counts as the discounted share of its side that is still to come."""

    turn_discount: float = Field(0.7, gt=0, le=1)

    def turn_weights(self, side: Side, other: Side) -> Sequence[float]:
        discounts = [self.turn_discount**turn for turn in range(len(side.turns))]
        return [sum(discounts[turn:]) / sum(discounts) for turn in range(len(discounts))]


class Sdpo(Dpo):
    """DPO on equally many turns of both sides, from the first in which they acted differently."""

    segment_turns: int = Field(3, ge=1)

    def turn_weights(self, side: Side, other: Side) -> Sequence[float]:
        both = list(zip(side.turns, other.turns, strict=False))
        first = next(at for at, (one, two) in enumerate(both) if action(one) != action(two))
        segment = range(first, min(first + self.segment_turns, len(both)))
        return [float(turn in segment) for turn in range(len(side.turns))]


class Kto(Preference):
    """Kahneman-Tversky optimisation: each side alone is pushed above, or below, the mean KL."""

    desirable_weight: float = Field(1.0, gt=0)
    undesirable_weight: float = Field(1.0, gt=0)

    def compare(self, comparisons: Comparisons) -> list[Loss]:
        shares: dict[tuple[Taken, bool], float] = defaultdict(float)
        for (better, worse), share in comparisons.items():
            shares[better, True] += share / 2
            shares[worse, False] += share / 2
        kl = max(0.0, sum(share * self._kl(taken) for (taken, _), share in shares.items()))
        return [
            Loss([each.segment for each in taken], partial(self._loss, taken, is_better, share, kl))
            for (taken, is_better), share in shares.items()
        ]

    def _kl(self, taken: Taken) -> float:
        """A side's KL from the reference, before the step's updates."""
        total = 0.0
        for segment, _, _ in taken:
            reference = segment.references[self.consulted_reference]
            for own, other in zip(segment.sampled_from, reference, strict=True):
                total += (own - other) * (math.exp(own) if segment.is_choice else 1)
        return total

    def _loss(
        self, taken: Taken, is_better: bool, share: float, kl: float, *scores: Scores
    ) -> Tensor:
        above = self.preference_beta * (self.log_ratio(taken, scores) - kl)
        if is_better:
            return share * self.desirable_weight * (1 - above.sigmoid())
        return share * self.undesirable_weight * above.sigmoid()
