"""A step's turns as segments: the units that the model scores, each a prompt and what followed.

Turns with the same prompt and the same outcome to score share one segment, so the model evaluates
it once. A segment has *entries*, and its lists run along them: the legal moves of a choice, or the
tokens of a reply. A turn in reason mode has one segment of each kind.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from arena.records import Turn, digest
from selfplay.credit.trajectories import ByTurn, Trajectory

if TYPE_CHECKING:
    from torch import Tensor

LEAST_PROBABILITY = 1e-30


@dataclass(eq=False)
class Segment:
    """A prompt, its entries, and the advantages that the step's turns gave each entry."""

    adapter: str | None
    """The role whose adapter it trains, if roles have their own."""
    prompt: str
    entries: tuple[Any, ...]
    sampled_from: list[float] = field(default_factory=list)
    """The entries' log-probabilities at play."""
    move: str | None = None
    """The move that a valid reply played."""
    thought: tuple[int, ...] = ()
    """The tokens that were written between the prompt and a choice."""
    situation: str = ""
    """A name for what its turns knew, which is the same under every wording."""
    share: float = 0.0
    """How much it counts in a mean over the step."""
    references: dict[str, list[float]] = field(init=False, default_factory=dict)
    """Log-probabilities under `start`, `anchor` and `frozen`, where those are in use."""
    importance: list[float] = field(init=False)
    """The weight of each entry's advantages, where other weights played it."""

    def __post_init__(self) -> None:
        self.is_choice = isinstance(self.entries[0], str)
        self.importance = [1.0] * len(self.entries)
        self.clear()

    def clear(self) -> None:
        # Gains sum the positive advantages, and setbacks the negative ones.
        zeros = [0.0] * len(self.entries)
        self.visits, self.gains, self.setbacks = zeros, zeros.copy(), zeros.copy()

    @property
    def question(self) -> tuple[str | None, str]:
        """Shared by all of one adapter's segments with this prompt."""
        return self.adapter, self.prompt

    @property
    def advantage_sums(self) -> list[float]:
        return [gain + setback for gain, setback in zip(self.gains, self.setbacks, strict=True)]

    @property
    def turns(self) -> float:
        """How many turns it stands for."""
        return sum(self.visits) if self.is_choice else self.visits[0]

    def taken(self, turn: Turn) -> list[int]:
        """The entries that one of its turns took. Their `log_p` sum to that turn's."""
        if not self.is_choice:
            return list(range(len(self.entries)))
        return [self.entries.index(turn.move)] if turn.move in self.entries else []

    def by_entry(self, turn: Turn, advantages: list[float]) -> dict[int, float]:
        """A turn's one advantage, or those of its tokens, for the entries that it took."""
        if self.thought or len(advantages) == 1:  # A choice follows its thought's last token.
            return dict.fromkeys(self.taken(turn), advantages[-1])
        return dict(zip(self.taken(turn), advantages, strict=False))

    def add(self, turn: Turn, advantages: list[float], scale: float, weight: float = 1) -> None:
        """Count a turn `weight` times."""
        for entry, advantage in self.by_entry(turn, advantages).items():
            counted = weight * self.importance[entry]
            self.visits[entry] += counted if self.is_choice else weight
            (self.gains if advantage > 0 else self.setbacks)[entry] += counted * scale * advantage

    def log_ratios(self, log_p: Tensor) -> Tensor:
        """The logarithm of each entry's present over its sampled probability."""
        return log_p - log_p.new_tensor(self.sampled_from)


@dataclass(frozen=True, slots=True)
class Scores:
    """What the present weights make of a segment, with gradients."""

    log_p: Tensor
    """The log-probability of each entry."""
    entropy: Tensor
    """Of one turn: over the moves, or summed over a reply's tokens."""
    penalty: Tensor | None = None
    """For a user's objective: one turn's penalties, each times its weight."""


class Scored:
    """A micro-batch: choices or replies, but not both, with the entries of all in one row.

    With a small model, a term that took its segments one by one would cost more than the model.
    """

    def __init__(
        self,
        segments: Sequence[Segment],
        log_p: Tensor,
        token_entropies: Tensor | None = None,
        log_legal: Mapping[int, Tensor] | None = None,
    ) -> None:
        self.segments, self.log_p, self.is_choice = segments, log_p, segments[0].is_choice
        self.sizes = self.numbers(len(segment.entries) for segment in segments)
        self.owners = log_p.new_tensor(range(len(segments))).long()
        self.owners = self.owners.repeat_interleave(self.sizes.long())
        """For each entry, the place of its segment."""
        self.turns = self.numbers(segment.turns for segment in segments)
        self.entropy = self.sums(
            -log_p.exp() * log_p if token_entropies is None else token_entropies
        )
        self.log_legal = log_legal or {}
        """For the choices that were read whole: the log-probability of writing a move unaided."""
        self.penalty = self.sizes * 0

    @cached_property
    def each(self) -> dict[Segment, Scores]:
        log_p = self.log_p.split([len(segment.entries) for segment in self.segments])
        scores = map(Scores, log_p, self.entropy.unbind(), self.penalty.unbind())
        return dict(zip(self.segments, scores, strict=True))

    def numbers(self, values: Iterable[float]) -> Tensor:
        return self.log_p.new_tensor(list(values))

    def entries(self, rows: Iterable[Iterable[float]]) -> Tensor:
        """A row for each segment, joined as `log_p` is."""
        return self.numbers(chain.from_iterable(rows))

    def sums(self, by_entry: Tensor) -> Tensor:
        """For each segment, the sum over its entries."""
        return by_entry.new_zeros(len(self.segments)).index_add(0, self.owners, by_entry)

    def means(self, by_entry: Tensor) -> Tensor:
        return self.sums(by_entry) / self.sizes

    def reference(self, name: str) -> tuple[Tensor, Tensor]:
        """Which segments have this reference; and its log-probabilities, or else the policy's."""
        rows = [segment.references.get(name) for segment in self.segments]
        pairs = zip(rows, self.segments, strict=True)
        log_p = self.entries(row or [0.0] * len(segment.entries) for row, segment in pairs)
        present = self.numbers(map(bool, rows)).bool()
        return present, log_p.where(present[self.owners], self.log_p)

    def log_ratios(self, log_p: Tensor) -> Tensor:
        """The logarithm of each entry's present over its sampled probability."""
        return log_p - self.entries(segment.sampled_from for segment in self.segments)

    def kl(self, log_p: Tensor, reference: Tensor) -> Tensor:
        """For each segment, one turn's KL divergence from a reference."""
        return self.sums(kl_by_entry(log_p, reference, self.is_choice))


def kl_by_entry(log_p: Tensor, reference: Tensor, is_choice: bool) -> Tensor:
    """For sampled tokens it is an unbiased estimate, and never negative."""
    gap = reference - log_p
    return -log_p.exp() * gap if is_choice else gap.clamp(max=20).expm1() - gap


def segments_for(turn: Turn, adapter: str | None, situation: str = "") -> list[Segment]:
    """Empty segments for what the model wrote in a turn, and then for what it chose."""
    reply, moves, policy = turn.reply, turn.legal_moves, turn.reply.probabilities
    tokens, segments = reply.tokens or (), []
    if tokens:
        move = turn.move if policy is None else None  # The same thought may lead to any move.
        sampled = list(reply.log_probabilities or ())
        segments.append(Segment(adapter, turn.prompt, tokens, sampled, move, (), situation))
    if len(moves) > 1 and (policy is not None or not tokens):
        sampled = [math.log(max(policy[m], LEAST_PROBABILITY)) for m in moves] if policy else []
        segments.append(Segment(adapter, turn.prompt, moves, sampled, None, tokens, situation))
    return segments


def visit_shares(
    turns: Mapping[Segment, float], sizes: Mapping[Segment, float], power: float
) -> dict[Segment, float]:
    """What makes a mean of some segments' turns, of which each has so many or such a size.

    Below a `power` of 1, a rare prompt counts for more than its share of the turns.
    """
    visits: dict[object, float] = defaultdict(float)
    for segment, count in turns.items():
        visits[segment.question] += count
    weights = {segment: visits[segment.question] ** (power - 1) for segment in turns}
    total = sum(weight * sizes[segment] for segment, weight in weights.items())
    return {segment: weight * turns[segment] / total for segment, weight in weights.items()}


@dataclass(frozen=True, slots=True, eq=False)
class PlayedTurn:
    """One of the policy's turns, in one of its segments."""

    trajectory: Trajectory
    number: int
    """Among the seat's own turns, from 0."""
    segment: Segment
    advantages: list[float]
    """For each entry that it took."""
    teacher_log_p: tuple[float, ...] = ()
    """For each of the segment's entries, once the turn has been taught."""

    @property
    def turn(self) -> Turn:
        return self.trajectory.turns[self.number]

    @property
    def weight(self) -> float:
        """How much the sampler lets it count."""
        return self.trajectory.turn_weights[self.number]

    @property
    def gaps(self) -> list[float]:
        """For each entry that it took, the teacher's log-probability less that at play."""
        played = self.segment.sampled_from
        return [self.teacher_log_p[at] - played[at] for at in self.segment.taken(self.turn)]


@dataclass
class Experience:
    """A step's trajectories, and their turns gathered into segments."""

    trajectories: Sequence[Trajectory]
    advantages: Sequence[ByTurn]
    step: int = 1
    progress: float = 0.0
    """0 at the run's first step and 1 at its last."""
    scales: Mapping[str, float] = field(default_factory=dict)
    """A factor for each game's advantages."""
    adapter_per_role: bool = False
    situation: Callable[[Trajectory, int], object] = lambda played, at: played.turns[at].prompt
    """What a seat knew at one of its turns."""

    def __post_init__(self) -> None:
        self.taught: Sequence[PlayedTurn] = ()
        self._by_sequence = False
        self._segments: dict[tuple[object, ...], list[Segment]] = {}
        for played in self.trajectories:
            for number, turn in enumerate(played.turns):
                if (key := self._key(played, turn)) not in self._segments:
                    situation = digest(key[0], self.situation(played, number))
                    self._segments[key] = segments_for(turn, key[0], situation)
        self.segments = [segment for own in self._segments.values() for segment in own]
        self._count()

    def segment(self, trajectory: Trajectory, turn: Turn) -> Segment | None:
        """The segment that holds a turn's move; None if the model had no choice there."""
        return next(reversed(self.segments_of(trajectory, turn)), None)

    def segments_of(self, trajectory: Trajectory, turn: Turn) -> list[Segment]:
        """All of a turn's segments: in reason mode, its thought and then its choice."""
        return self._segments[self._key(trajectory, turn)]

    def played_turns(self) -> Iterator[PlayedTurn]:
        for played, by_turn in zip(self.trajectories, self.advantages, strict=True):
            for number, (turn, own) in enumerate(zip(played.turns, by_turn, strict=True)):
                for segment in self.segments_of(played, turn):
                    yield PlayedTurn(
                        played, number, segment, [*segment.by_entry(turn, own).values()]
                    )

    def reweigh(self, present: Mapping[Segment, list[float]], cap: float) -> None:
        """Make what other weights played stand for those that give these log-probabilities.

        An entry's importance is its present over its past probability, and at most `cap`.
        """
        for segment, log_p in present.items():
            pairs = zip(log_p, segment.sampled_from or log_p, strict=True)
            segment.importance = [math.exp(min(now - then, math.log(cap))) for now, then in pairs]
            segment.sampled_from = log_p
        self._count()

    def rescale(self, factors: Mapping[PlayedTurn, Sequence[float]]) -> None:
        """Multiply some turns' advantages, entry by entry. A thought must precede its choice."""
        by_turn: dict[tuple[int, int], list[float]] = defaultdict(list)
        for each, own in factors.items():
            products = [a * factor for a, factor in zip(each.advantages, own, strict=True)]
            by_turn[id(each.trajectory), each.number] += products
        self.advantages = [
            [by_turn.get((id(played), number), old) for number, old in enumerate(own)]
            for played, own in zip(self.trajectories, self.advantages, strict=True)
        ]
        self._count()

    def weigh(self, visit_power: float, average_over: str) -> None:
        """Give each segment its share of a mean over `turns`, `tokens` or `sequences`."""
        if average_over == "sequences":
            self._by_sequence = True
            self._count()
        turns = {segment: segment.turns for segment in self.segments}
        sizes = turns if average_over == "turns" else {s: sum(s.visits) for s in self.segments}
        for segment, share in visit_shares(turns, sizes, visit_power).items():
            segment.share = share

    def _count(self) -> None:
        for segment in self.segments:
            segment.clear()
        for played, by_turn in zip(self.trajectories, self.advantages, strict=True):
            turns = zip(played.turns, by_turn, played.turn_weights, strict=True)
            found = [(s, t, own, w) for t, own, w in turns for s in self.segments_of(played, t)]
            # By sequence, all of a trajectory's tokens together count as one.
            size = sum(len(s.taken(turn)) for s, turn, *_ in found) if self._by_sequence else 1
            for segment, turn, advantage, weight in found:
                segment.add(turn, advantage, self.scales.get(played.game, 1.0), weight / size)

    def _key(self, trajectory: Trajectory, turn: Turn) -> tuple[str | None, str, object, object]:
        adapter = trajectory.role if self.adapter_per_role else None
        return adapter, turn.prompt, turn.reply.tokens, turn.legal_moves


def reworded_situation(with_history: bool, played: Trajectory, number: int) -> object:
    """What a seat is told at one of its turns, in the game's own words."""
    told = played.turns[0 if with_history else number : number + 1]
    return played.game, [(turn.observation, turn.legal_moves) for turn in told]
