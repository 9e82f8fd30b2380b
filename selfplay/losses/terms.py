"""A step's loss is a sum of terms. This has what a term is, the sum, and the policy gradient."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PrivateAttr, model_validator

from games import Stopped
from selfplay.losses.segments import Experience, Scored, Scores, Segment
from selfplay.parts import IN_CHOOSE_MODE, IN_REPLY_MODE, Part, Totals, needs_key

if TYPE_CHECKING:
    from torch import Tensor

CLIP = 0.2


class Term(Part):
    """One term of the loss. It is averaged over a step's turns as the policy gradient is."""

    needs_every_move: ClassVar[bool] = False
    """Whether it needs the probability of each legal move, which only choose mode gives."""
    uses_advantages: ClassVar[bool] = True
    """If no term does, the estimator's keys are refused as having no effect."""
    is_penalty: ClassVar[bool] = False
    """Whether a user's objective gets it in `Scores.penalty`, and so decides where it counts."""
    taught_by: ClassVar[Literal["agent", "anchor", None]] = None
    """Who scores the step's turns for it. Only the built-in terms have a teacher."""

    def prepare(self, experience: Experience, learner: Any) -> None:
        """Called once a step, before any weight changes. Only here may `state` change."""

    @abstractmethod
    def loss(self, segment: Segment, scores: Scores) -> Tensor | float:
        """Its value in one of the segment's turns."""

    def _batch_loss(self, scored: Scored) -> Tensor | None:
        """`loss` for each segment of a micro-batch; None if all are 0."""
        import torch

        zero = scored.log_p.new_zeros(())
        return torch.stack([
            zero + _checked_loss(self, segment, scores) if self.share_of(segment) else zero
            for segment, scores in scored.each.items()
        ])  # fmt: skip

    def _batch_clipped(self, scored: Scored) -> Tensor:
        rows = (self.is_clipped(s, own.log_p.detach()).tolist() for s, own in scored.each.items())
        return scored.entries(rows)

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

    def total(self, scored: Scored, summed: Container[Segment]) -> Tensor:
        """The terms' sum over those of a micro-batch's segments that are `summed`."""
        total = scored.log_p[:0].sum()
        for term in self._summed:
            shares = [term.share_of(each) * (each in summed) for each in scored.segments]
            if any(shares) and (values := term._batch_loss(scored)) is not None:
                total = total + (scored.numbers(shares) * values).sum()
        return total

    def add_penalty(self, scored: Scored) -> Scored:
        """Give the scores what a user's objective gets as their `penalty`."""
        for term in self._penalties:
            if (values := term._batch_loss(scored)) is not None:
                scored.penalty = scored.penalty + values
        return scored

    def observe(self, scored: Scored) -> None:
        main, segments = self.terms[0], scored.segments
        log_per_entry(main, "entropy", scored, scored.entropy)
        if all(segment.sampled_from for segment in segments):
            visits = scored.entries(segment.visits for segment in segments)
            clipped = visits * main._batch_clipped(scored)
            main.logged.add("clip fraction", clipped.sum().item(), visits.sum().item())

    def take_logged(self) -> Totals:
        return Totals.of(term.logged.taken() for term in self.terms)


def log_per_entry(
    term: Term, name: str, scored: Scored, of_a_turn: Tensor, counted: Tensor | bool = True
) -> None:
    """Log a mean over turns where the model chooses, and over tokens where it writes."""
    visits = scored.numbers(sum(segment.visits) for segment in scored.segments) * counted
    term.logged.add(name, (scored.turns * of_a_turn * counted).sum().item(), visits.sum().item())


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
    """A term that reads neither advantages nor the entropy of tokens, unless it says so.

    It defines `loss`, or else `_batch_loss`, which is faster.
    """

    uses_advantages = False

    @property
    def uses_token_entropy(self) -> bool:
        return False

    def loss(self, segment: Segment, scores: Scores) -> Tensor | float:
        return 0.0

    def _batch_clipped(self, scored: Scored) -> Tensor:
        return (scored.log_ratios(scored.log_p.detach()).exp() - 1).abs() > CLIP


class PolicyGradient(BuiltInTerm):
    """Each entry's log-probability, times its advantage."""

    uses_advantages = True

    def _batch_loss(self, scored: Scored) -> Tensor:
        advantages = scored.entries(segment.advantage_sums for segment in scored.segments)
        return -scored.sums(advantages * scored.log_p) / scored.turns


class ClippedGradient(BuiltInTerm):
    """PPO's surrogate: no gain from moving a probability further than the clip."""

    uses_advantages = True

    ratio: Annotated[Literal["token", "turn"], IN_REPLY_MODE] = "token"
    clip_below: float = Field(CLIP, gt=0, lt=1)
    clip_above: float = Field(CLIP, gt=0)
    dual_clip: float | None = Field(None, gt=1)
    clip_correction: bool = False

    def _batch_loss(self, scored: Scored) -> Tensor:
        ratios, segments = self.ratios(scored), scored.segments
        gains = scored.entries(s.gains for s in segments) * ratios.clamp(max=1 + self.clip_above)
        floored = ratios.clamp(1 - self.clip_below, self.dual_clip)
        setbacks = scored.entries(s.setbacks for s in segments) * floored
        factor = self._correction(scored, ratios.detach()) if self.clip_correction else 1.0
        return -factor * scored.sums(gains + setbacks) / scored.turns

    def _correction(self, scored: Scored, ratios: Tensor) -> float:
        """ST-PPO: the length of the gradient along the log-probabilities, over that unclipped."""
        segments, most = scored.segments, self.dual_clip or math.inf
        weights = ratios * (scored.numbers(s.share for s in segments) / scored.turns)[scored.owners]
        gains = weights * scored.entries(segment.gains for segment in segments)
        setbacks = weights * scored.entries(segment.setbacks for segment in segments)
        kept = gains * (ratios <= 1 + self.clip_above)
        kept = kept + setbacks * (ratios >= 1 - self.clip_below) * (ratios <= most)
        whole = (gains + setbacks).norm().item()
        factor = min(1.0, kept.norm().item() / whole) if whole else 1.0
        self.log("clip correction", factor)
        return factor

    def _batch_clipped(self, scored: Scored) -> Tensor:
        ratios = self.ratios(scored).detach()
        return (ratios < 1 - self.clip_below) | (ratios > 1 + self.clip_above)

    def ratios(self, scored: Scored) -> Tensor:
        """Present over sampled probability; for a whole turn, the geometric mean of its tokens'."""
        logarithms = scored.log_ratios(scored.log_p)
        if self.ratio == "turn" and not scored.is_choice:
            logarithms = scored.means(logarithms)[scored.owners]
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

    def _batch_loss(self, scored: Scored) -> Tensor:
        if scored.is_choice or self.entropy_over == "tokens":
            return -self._weight * scored.entropy
        surprises = self._surprises
        by_segment = scored.numbers(surprises.get(segment, 0.0) for segment in scored.segments)
        return -self._weight * by_segment * scored.sums(scored.log_p)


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

    def _batch_loss(self, scored: Scored) -> Tensor | None:
        if not (self.prior_turns and scored.is_choice):
            return None
        return -self.prior_turns / scored.turns * scored.means(scored.log_p)
