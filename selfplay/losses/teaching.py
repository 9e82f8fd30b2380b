"""The terms that learn from a teacher, on the turns that the policy itself played.

The teacher is another agent; or it is the anchor, told what the policy did not know. Its gap from
the policy either is a loss, or rescales the policy gradient's advantages.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PrivateAttr, model_validator

from selfplay.losses.segments import (
    Experience,
    PlayedTurn,
    Scores,
    Segment,
    kl_by_entry,
    visit_shares,
)
from selfplay.losses.terms import BuiltInTerm
from selfplay.parts import IN_CHOOSE_MODE

if TYPE_CHECKING:
    from torch import Tensor

Factors = list[list[float]]
"""For each taught turn of a trajectory, a factor for each entry that it took."""


class TeacherKl(BuiltInTerm):
    """The mean KL divergence of a taught turn, with prompts weighted as in the policy gradient."""

    teacher_smoothing: Annotated[float, IN_CHOOSE_MODE] = Field(0.001, gt=0, lt=1)
    divergence: Annotated[Literal["reverse", "forward"], IN_CHOOSE_MODE] = "reverse"
    visit_power: float = Field(1.0, ge=0, le=1)

    _targets: dict[Segment, dict[tuple[float, ...], float]] = PrivateAttr(default_factory=dict)
    """What the teacher made of a segment's entries, and in how many turns."""
    _shares: dict[Segment, float] = PrivateAttr(default_factory=dict)

    def take_targets(self, experience: Experience, factor: float) -> None:
        self._targets = {}
        targets = self._targets
        for each in experience.taught:
            own = targets.setdefault(each.segment, {})
            own[each.teacher_log_p] = own.get(each.teacher_log_p, 0.0) + each.weight
        turns = {segment: sum(own.values()) for segment, own in targets.items()}
        shares = visit_shares(turns, turns, self.visit_power)
        self._shares = {segment: factor * share for segment, share in shares.items()}

    def share_of(self, segment: Segment) -> float:
        return self._shares.get(segment, 0.0)

    def loss(self, segment: Segment, scores: Scores) -> Tensor | float:
        targets = self._targets[segment]
        total = sum(turns * self._kl(segment, scores.log_p, own) for own, turns in targets.items())
        return total / sum(targets.values())

    def _kl(self, segment: Segment, log_p: Tensor, teacher_log_p: Sequence[float]) -> Tensor:
        if not segment.is_choice:
            # The tokens were drawn from the policy, so this is a policy gradient on their gaps.
            gaps = log_p.detach() - log_p.new_tensor(teacher_log_p)
            return (gaps * (1 + log_p - log_p.detach())).sum()
        # A solver never plays some moves, which would make the reverse KL infinite.
        even, kept = self.teacher_smoothing / len(teacher_log_p), 1 - self.teacher_smoothing
        pair = log_p, log_p.new_tensor([math.log(kept * math.exp(x) + even) for x in teacher_log_p])
        return kl_by_entry(*(pair[::-1] if self.divergence == "forward" else pair), True).sum()


class Distil(TeacherKl):
    """Distils another agent. It may teach only a seat's first turns, and more of them later."""

    taught_by = "agent"

    teacher: str | None = None
    taught_turns_start: int | None = Field(None, ge=1)
    taught_turns_end: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _has_teacher_and_both_ends(self) -> Distil:
        if self.teacher is None:
            raise ValueError("distillation needs a teacher, such as --set teacher=nash")
        if (self.taught_turns_start is None) != (self.taught_turns_end is None):
            raise ValueError("set both taught_turns_start and taught_turns_end, or neither")
        return self

    def taught_turns(self, progress: float) -> float:
        """How many of a seat's first turns are taught. Each depth lasts as long."""
        start, end = self.taught_turns_start, self.taught_turns_end
        if start is None or end is None:
            return math.inf
        grown = min(int(progress * (abs(end - start) + 1)), abs(end - start))
        return start + grown if end >= start else start - grown

    def prepare(self, experience: Experience, learner: Any) -> None:
        self.take_targets(experience, 1.0)
        for segment in experience.segments:  # The other terms count where this one does.
            segment.share = self.share_of(segment)


class FadingDistil(Distil):
    """ATOD: distillation that fades linearly, while the other terms take its place."""

    teacher_share_start: float = Field(1.0, ge=0, le=1)
    teacher_share_end: float = Field(0.0, ge=0, le=1)

    def prepare(self, experience: Experience, learner: Any) -> None:
        start, end = self.teacher_share_start, self.teacher_share_end
        share = start + experience.progress * (end - start)
        self.take_targets(experience, share)
        for segment in experience.segments:
            segment.share *= 1 - share


class SelfTaught(BuiltInTerm):
    """A term whose teacher is the anchor, told a turn's outcome or else `insights`."""

    taught_by = "anchor"

    insights: str | None = None

    @property
    def consulted_reference(self) -> str:
        return "anchor"


class SelfDistil(SelfTaught, TeacherKl):
    """The KL divergence from that teacher: TT-OPD with the outcome, and Skill-SD with insights."""

    self_distil_weight: float = Field(0.1, gt=0)

    def prepare(self, experience: Experience, learner: Any) -> None:
        self.take_targets(experience, self.self_distil_weight)


class Rescaling(SelfTaught):
    """Enlarges an advantage where the teacher agrees with it, and shrinks it where it does not."""

    rescale_share: float = Field(0.5, gt=0, le=1)
    rescale_clip: float = Field(0.2, gt=0, lt=1)

    def prepare(self, experience: Experience, learner: Any) -> None:
        by_trajectory = defaultdict(list)
        for each in experience.taught:
            by_trajectory[id(each.trajectory)].append(each)
        factors: dict[PlayedTurn, list[float]] = {}
        for taught in by_trajectory.values():
            factors.update(zip(taught, self.factors(taught, experience.progress), strict=True))
        experience.rescale(factors)

    def share_of(self, segment: Segment) -> float:
        return 0.0

    @abstractmethod
    def factors(self, taught: Sequence[PlayedTurn], progress: float) -> Factors:
        """They are positive, so that no advantage changes its sign."""

    def factor(self, gap: float, advantage: float, share: float) -> float:
        agreement = gap if advantage > 0 else -gap
        ratio = math.exp(min(agreement, math.log1p(self.rescale_clip)))
        return 1 + share * (max(ratio, 1 - self.rescale_clip) - 1)


class StepOpsd(Rescaling):
    """One factor for each turn. A seat's factors average 1, so credit only moves between turns."""

    def factors(self, taught: Sequence[PlayedTurn], progress: float) -> Factors:
        gaps: dict[int, list[float]] = defaultdict(list)
        advantages: dict[int, list[float]] = defaultdict(list)
        for each in taught:  # In reason mode a turn is taught twice: its thought, and its choice.
            gaps[each.number] += each.gaps
            advantages[each.number] += each.advantages
        by_turn = {
            number: self.factor(fmean(own), fmean(advantages[number]), self.rescale_share)
            for number, own in gaps.items()
        }
        mean = fmean(by_turn.values())
        return [[by_turn[each.number] / mean] * len(each.gaps) for each in taught]


class Serl(Rescaling):
    """One factor for each token or move, but none for a thought. The factors fade to 1."""

    def factors(self, taught: Sequence[PlayedTurn], progress: float) -> Factors:
        found = []
        for each in taught:
            is_thought = each.turn.reply.probabilities is not None and not each.segment.is_choice
            share = 0.0 if is_thought else self.rescale_share * (1 - progress)
            entries = zip(each.gaps, each.advantages, strict=True)
            found.append([self.factor(gap, advantage, share) for gap, advantage in entries])
        return found
