"""A step's loss is a sum of terms. This has what a term is, the sum, and the policy gradient."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PrivateAttr, model_validator

from games import Stopped
from selfplay.losses.segments import Experience, Scores, Segment
from selfplay.parts import IN_CHOOSE_MODE, IN_REPLY_MODE, Part, Totals, needs_key

if TYPE_CHECKING:
    from torch import Tensor

CLIP = 0.2


class Term(Part):
    """One term of the loss. It is averaged over a step's turns as the policy gradient is."""

    needs_every_move: ClassVar[bool] = False
    """Whether it needs the probability of each legal move, which only choose mode gives."""
    uses_advantages: ClassVar[bool] = True
    is_penalty: ClassVar[bool] = False
    taught_by: ClassVar[Literal["agent", "anchor", None]] = None

    def prepare(self, experience: Experience, learner: Any) -> None:
        """Called once a step, before any weight changes. Only here may `state` change."""

    @abstractmethod
    def loss(self, segment: Segment, scores: Scores) -> Tensor | float:
        """Its value in one of the segment's turns."""

    def share_of(self, segment: Segment) -> float:
        """How much the segment counts in it."""
        return segment.share

    @property
    def uses_token_entropy(self) -> bool:
        """If not, a reply's `Scores.entropy` has no gradient, which saves much memory."""
        return True

    @property
    def consulted_reference(self) -> str | None:
        """Which of `start`, `anchor` and `frozen` it needs in each segment's `references`."""
        return None

    def is_clipped(self, segment: Segment, log_p: Tensor) -> Tensor:
        """For the metric `clip fraction`: which entries have moved far since they were played."""
        return (segment.log_ratios(log_p).exp() - 1).abs() > CLIP


@dataclass(frozen=True, slots=True)
class Loss:
    """A part of an objective's loss. It may compare several segments."""

    segments: Sequence[Segment]
    compute: Callable[..., Tensor]
    """Takes the `Scores` of each segment as an argument, and returns a scalar."""


class Objective(Term):
    """Takes the policy gradient's place, with losses that it weights itself."""

    adds_penalty: ClassVar[bool] = True

    @abstractmethod
    def losses(self, experience: Experience) -> Sequence[Loss]:
        """With none, the step takes no update."""

    def loss(self, segment: Segment, scores: Scores) -> float:
        return 0.0

    def share_of(self, segment: Segment) -> float:
        return 0.0


Minibatch = Sequence[Segment | Loss]
"""What a step learns from: segments, on each of which the terms are summed, and any `Loss`."""


class LossSum:
    """The terms of a run. The first is its policy gradient, or what takes that one's place."""

    def __init__(
        self, terms: Sequence[Term], visit_power: float = 1.0, average_over: str = "turns"
    ) -> None:
        self.terms, self._averaging = terms, (visit_power, average_over)
        self.references = sorted(filter(None, {term.consulted_reference for term in terms}))
        self.uses_token_entropy = any(term.uses_token_entropy for term in terms)
        self._is_own = isinstance(terms[0], Objective) and terms[0].adds_penalty
        self._penalties = [term for term in terms if self._is_own and term.is_penalty]
        self._summed = [term for term in terms if not (self._is_own and term.is_penalty)]

    def batch(self, experience: Experience, learner: Any) -> Minibatch:
        """Weigh a step's segments, and show them to each term and to the references it needs."""
        experience.weigh(*self._averaging)
        for name in self.references:
            learner.consult(name, experience.segments)
        for term in self.terms:
            term.prepare(experience, learner)
        main = self.terms[0]
        losses = _checked_losses(main, experience) if isinstance(main, Objective) else []
        if self._is_own and not losses:
            return []
        counted = (s for s in experience.segments if any(t.share_of(s) for t in self._summed))
        return [*losses, *counted]

    def of_segment(self, segment: Segment, scores: Scores) -> Tensor:
        total = scores.log_p[:0].sum()
        for term in self._summed:
            if share := term.share_of(segment):
                total = total + share * _checked_loss(term, segment, scores)
        return total

    def with_penalty(self, segment: Segment, scores: Scores) -> Scores:
        """The scores as a user's objective gets them."""
        values = (term.loss(segment, scores) for term in self._penalties)
        return replace(scores, penalty=scores.log_p.new_zeros(()) + sum(values))

    def observe(self, segment: Segment, scores: Scores) -> None:
        main, visits = self.terms[0], segment.visits
        log_per_entry(main, "entropy", segment, scores.entropy)
        if segment.sampled_from:
            clipped = main.is_clipped(segment, scores.log_p.detach()).tolist()
            main.logged.add("clip fraction", sum(compress(visits, clipped)), sum(visits))

    def take_logged(self) -> Totals:
        return Totals.of(term.logged.taken() for term in self.terms)


def log_per_entry(term: Term, name: str, segment: Segment, of_a_turn: Tensor) -> None:
    """Log a mean over turns where the model chooses, and over tokens where it writes."""
    term.logged.add(name, segment.turns * of_a_turn.item(), sum(segment.visits))


def _checked_loss(term: Term, segment: Segment, scores: Scores) -> Tensor | float:
    value = term.loss(segment, scores)
    if not isinstance(value, int | float) and getattr(value, "shape", None) != ():
        raise Stopped(f"{type(term).__name__}.loss must return one number, not {value!r:.200}")
    return value


def _checked_losses(objective: Objective, experience: Experience) -> Sequence[Loss]:
    def is_whole(loss: object) -> bool:
        segments = loss.segments if isinstance(loss, Loss) else ()
        is_listed = isinstance(segments, Sequence) and bool(segments)
        return is_listed and all(isinstance(segment, Segment) for segment in segments)

    losses = objective.losses(experience)
    if not isinstance(losses, Sequence) or not all(map(is_whole, losses)):
        raise Stopped(
            f"{type(objective).__name__}.losses must return a list of selfplay.Loss, "
            f"each with some of the experience's segments, not {losses!r:.200}"
        )
    return losses


class BuiltInTerm(Term):
    """A term that reads neither advantages nor the entropy of tokens, unless it says so."""

    uses_advantages = False

    @property
    def uses_token_entropy(self) -> bool:
        return False


class PolicyGradient(BuiltInTerm):
    """Each entry's log-probability, times its advantage."""

    uses_advantages = True

    def loss(self, segment: Segment, scores: Scores) -> Tensor:
        return -(scores.log_p.new_tensor(segment.advantage_sums) @ scores.log_p) / segment.turns


class ClippedGradient(BuiltInTerm):
    """PPO's surrogate: no gain from moving a probability further than the clip."""

    uses_advantages = True

    ratio: Annotated[Literal["token", "turn"], IN_REPLY_MODE] = "token"
    clip_below: float = Field(CLIP, gt=0, lt=1)
    clip_above: float = Field(CLIP, gt=0)
    dual_clip: float | None = Field(None, gt=1)

    def loss(self, segment: Segment, scores: Scores) -> Tensor:
        ratios = self.ratios(segment, scores.log_p)
        capped = ratios.clamp(max=1 + self.clip_above)
        floored = ratios.clamp(1 - self.clip_below, self.dual_clip)
        gains, setbacks = ratios.new_tensor(segment.gains), ratios.new_tensor(segment.setbacks)
        return -(gains @ capped + setbacks @ floored) / segment.turns

    def is_clipped(self, segment: Segment, log_p: Tensor) -> Tensor:
        ratios = self.ratios(segment, log_p)
        return (ratios < 1 - self.clip_below) | (ratios > 1 + self.clip_above)

    def ratios(self, segment: Segment, log_p: Tensor) -> Tensor:
        """Present over sampled probability; for a whole turn, the geometric mean of its tokens'."""
        logarithms = segment.log_ratios(log_p)
        if self.ratio == "turn" and not segment.is_choice:
            logarithms = logarithms.mean().expand_as(logarithms)
        return logarithms.clamp(max=20).exp()


class EntropySchedule(Part):
    """The weight of entropy, which changes geometrically over the run."""

    entropy_start: float = Field(0.0, ge=0)
    entropy_end: float = Field(0.0, ge=0)
    entropy_hold: Annotated[float, needs_key("entropy_start")] = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _has_both_ends(self) -> EntropySchedule:
        if bool(self.entropy_start) != bool(self.entropy_end):
            raise ValueError("entropy_start and entropy_end must both be 0, or neither")
        return self

    def entropy_weight(self, progress: float) -> float:
        progress = max(0.0, progress - self.entropy_hold) / (1 - self.entropy_hold)
        return self.entropy_start ** (1 - progress) * self.entropy_end**progress


class Entropy(BuiltInTerm, EntropySchedule):
    """A bonus for keeping several moves in play."""

    entropy_over: Annotated[
        Literal["tokens", "moves"], IN_REPLY_MODE, needs_key("entropy_start")
    ] = "tokens"

    _weight: float = PrivateAttr(0.0)
    _surprises: dict[Segment, float] = PrivateAttr(default_factory=dict)

    @property
    def uses_token_entropy(self) -> bool:
        return bool(self.entropy_start) and self.entropy_over == "tokens"

    def prepare(self, experience: Experience, learner: Any) -> None:
        self._weight = self.entropy_weight(experience.progress)
        self._surprises = move_surprises(experience.segments)

    def loss(self, segment: Segment, scores: Scores) -> Tensor:
        if segment.is_choice or self.entropy_over == "tokens":
            return -self._weight * scores.entropy
        return -self._weight * self._surprises.get(segment, 0.0) * scores.log_p.sum()


def move_surprises(segments: Sequence[Segment]) -> dict[Segment, float]:
    """For each valid reply, how much rarer its move was than its prompt's on average, in nats.

    As a reply's advantage it gives the gradient of the entropy of the moves. Unlike the entropy of
    the tokens, that pays nothing for a reply that is invalid, or only worded differently.
    """
    valid = [segment for segment in segments if segment.move is not None]
    counts: dict[object, dict[object, float]] = defaultdict(lambda: defaultdict(float))
    for segment in valid:
        counts[segment.question][segment.move] += segment.turns
    means = {
        question: sum(count * math.log(count) for count in own.values()) / sum(own.values())
        for question, own in counts.items()
    }
    return {s: means[s.question] - math.log(counts[s.question][s.move]) for s in valid}


class Prior(BuiltInTerm):
    """Imitates uniform play a little. Unlike entropy's, its pull lasts as a move dies out."""

    prior_turns: Annotated[float, IN_CHOOSE_MODE] = Field(0.0, ge=0)

    def loss(self, segment: Segment, scores: Scores) -> Tensor | float:
        if not (self.prior_turns and segment.is_choice):
            return 0.0
        return -self.prior_turns / segment.turns * scores.log_p.mean()
