"""Segments: the units that the model scores, each a prompt and what followed it.

Turns with the same prompt and the same outcome to score share one segment, so the model evaluates
it once. A segment has *entries*, and its lists run along them: the legal moves of a prompt in
choose mode, or the tokens of a reply. A turn in reason mode has one segment of each kind.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from arena.records import Turn

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True, slots=True)
class Scores:
    """What the present weights make of a segment, with gradients."""

    log_p: Tensor
    """The log-probability of each entry."""
    entropy: Tensor
    """Of one turn: over the moves, or summed over a reply's tokens."""
    penalty: Tensor
    """One turn's KL from each reference, times its weight; and the loss for illegal text."""


@dataclass(eq=False)
class Segment(ABC):
    """A prompt, its entries, and the advantages that the step's turns gave each entry."""

    adapter: str | None
    """The role whose adapter it trains, if roles have their own."""
    prompt: str
    entries: tuple[Any, ...]
    sampled_from: list[float] | None = None
    """Log-probabilities at play. Where there are none, the learner's first scores stand in."""
    move: str | None = None
    """The move, if all of the segment's turns played the same one."""
    thought: tuple[int, ...] = ()
    """The tokens that were written between the prompt and a choice."""
    situation: str = ""
    """A name for what its turns knew, which is the same under every wording."""
    visits: list[float] = field(init=False)
    gains: list[float] = field(init=False)
    """The sum of the positive advantages, and in `setbacks` of the negative ones."""
    setbacks: list[float] = field(init=False)
    references: dict[str, list[float]] = field(init=False, default_factory=dict)
    """Log-probabilities under `start`, `anchor` and `frozen`, where those are in use."""
    importance: list[float] | None = field(init=False, default=None)
    """The weights that `reweigh` has put on the entries' advantages."""

    def __post_init__(self) -> None:
        self.visits, self.gains, self.setbacks = ([0.0] * len(self.entries) for _ in range(3))

    @property
    def question(self) -> tuple[str | None, str]:
        """Shared by all of one adapter's segments with this prompt."""
        return self.adapter, self.prompt

    @property
    def advantage_sums(self) -> list[float]:
        return [gain + setback for gain, setback in zip(self.gains, self.setbacks, strict=True)]

    @property
    @abstractmethod
    def turns(self) -> float:
        """How many turns it stands for."""

    @abstractmethod
    def taken(self, turn: Turn) -> list[int]:
        """The entries that one of its turns took. Their `log_p` sum to that turn's."""

    @abstractmethod
    def kl(self, log_p: Tensor, reference: Tensor) -> Tensor:
        """One turn's KL divergence from a reference's log-probabilities."""

    @abstractmethod
    def reverse_kl(self, log_p: Tensor, other: Tensor) -> Tensor:
        """One turn's KL(policy || other), with the gradient of that at each move or token."""

    @abstractmethod
    def per_turn(self, log_ratios: Tensor) -> Tensor:
        """Each entry's value replaced by the mean over the entries of its turn."""

    @abstractmethod
    def move_entropy(self, scores: Scores, surprise: float) -> Tensor:
        """A term with the gradient of the entropy over moves. `surprise` is its move's."""

    def uniform_likelihood(self, log_p: Tensor) -> Tensor | float:
        """The expected log-probability of a uniformly random move; 0 where that is not known."""
        return 0.0

    def add(self, turn: Turn, advantages: list[float], scale: float, weight: float = 1) -> None:
        """Count a turn `weight` times, with one advantage or one for each token that it wrote."""
        if self.thought:  # The choice follows the last token.
            advantages = advantages[-1:]
        for number, entry in enumerate(self.taken(turn)):
            advantage = weight * scale * advantages[number if len(advantages) > 1 else 0]
            self.visits[entry] += weight
            (self.gains if advantage > 0 else self.setbacks)[entry] += advantage

    def by_entry(self, turn: Turn, advantages: list[float]) -> list[float]:
        """A turn's advantages as `add` counts them: one for each entry that it took."""
        count = len(self.taken(turn))
        return (
            advantages[-1:] * count if self.thought or len(advantages) == 1 else advantages[:count]
        )

    def reweigh(self, log_p: list[float], cap: float) -> list[float]:
        """Make what older weights played stand for those that give `log_p`.

        Returns the truncated importance weights: present over past probability, at most `cap`.
        """
        pairs = zip(log_p, self.sampled_from or log_p, strict=True)
        weights = [math.exp(min(now - then, math.log(cap))) for now, then in pairs]
        self.scale_entries(weights)
        self.sampled_from = log_p
        return weights

    def scale_entries(self, weights: list[float]) -> None:
        self.gains, self.setbacks = _times(self.gains, weights), _times(self.setbacks, weights)
        self.importance = _times(self.importance, weights) if self.importance else weights


class ChosenSegment(Segment):
    """A prompt with its legal moves as the entries."""

    @property
    def turns(self) -> float:
        return sum(self.visits)

    def taken(self, turn: Turn) -> list[int]:
        return [self.entries.index(turn.move)] if turn.move in self.entries else []

    def kl(self, log_p: Tensor, reference: Tensor) -> Tensor:
        return -(log_p.exp() * (reference - log_p)).sum()

    def reverse_kl(self, log_p: Tensor, other: Tensor) -> Tensor:
        return self.kl(log_p, other)

    def per_turn(self, log_ratios: Tensor) -> Tensor:
        return log_ratios

    def move_entropy(self, scores: Scores, surprise: float) -> Tensor:
        return scores.entropy

    def uniform_likelihood(self, log_p: Tensor) -> Tensor:
        return log_p.mean()

    def scale_entries(self, weights: list[float]) -> None:
        super().scale_entries(weights)
        self.visits = _times(self.visits, weights)  # A move's mean advantage stays what it was.


class WrittenSegment(Segment):
    """A prompt with the tokens of one reply as the entries."""

    @property
    def turns(self) -> float:
        return self.visits[0]

    def taken(self, turn: Turn) -> list[int]:
        return list(range(len(self.entries)))

    def kl(self, log_p: Tensor, reference: Tensor) -> Tensor:
        gap = reference - log_p  # An estimate from the sampled tokens: unbiased, never negative.
        return (gap.clamp(max=20).expm1() - gap).sum()

    def reverse_kl(self, log_p: Tensor, other: Tensor) -> Tensor:
        # The tokens were drawn from the policy, so this is a policy gradient on each token's gap.
        return ((log_p - other).detach() * (1 + log_p - log_p.detach())).sum()

    def per_turn(self, log_ratios: Tensor) -> Tensor:
        return log_ratios.mean().expand_as(log_ratios)

    def move_entropy(self, scores: Scores, surprise: float) -> Tensor:
        return surprise * scores.log_p.sum()


def segments_for(turn: Turn, adapter: str | None, stale: bool) -> list[Segment]:
    """Empty segments for what the model wrote in a turn, and then for what it chose.

    A reply's recorded log-probabilities are rounded, so they serve only if it will be `stale`.
    """
    reply, moves, policy = turn.reply, turn.legal_moves, turn.reply.probabilities
    segments: list[Segment] = []
    if reply.tokens:
        sampled = list(reply.log_probabilities or ()) if stale else None
        move = None if policy else turn.move  # The same thought may lead to any move.
        segments.append(WrittenSegment(adapter, turn.prompt, reply.tokens, sampled, move))
    if len(moves) > 1 and (policy or not reply.tokens):
        recorded = [math.log(max(policy[m], _LEAST_PROBABILITY)) for m in moves] if policy else None
        thought = reply.tokens or ()
        segments.append(ChosenSegment(adapter, turn.prompt, moves, recorded, thought=thought))
    return segments


def _times(values: list[float], weights: list[float]) -> list[float]:
    return [value * weight for value, weight in zip(values, weights, strict=True)]
