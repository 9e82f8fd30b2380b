"""A step's experience: its trajectories, and their turns gathered into segments."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from arena.records import Turn, digest
from selfplay.estimators.advantages import ByTurn
from selfplay.estimators.trajectories import Batch, Trajectory
from selfplay.objectives.segments import Segment, segments_for


@dataclass(frozen=True, slots=True, eq=False)
class PlayedTurn:
    """One of the policy's turns, in one of its segments."""

    trajectory: Trajectory
    number: int
    """Among the seat's own turns, from 0."""
    segment: Segment
    advantages: list[float]
    """For each entry that it took."""

    @property
    def turn(self) -> Turn:
        return self.trajectory.turns[self.number]

    @property
    def weight(self) -> float:
        """How much the sampler lets it count."""
        return self.trajectory.turn_weights[self.number]


@dataclass(frozen=True, slots=True, eq=False)
class TaughtTurn(PlayedTurn):
    """A turn with what a teacher makes of it."""

    teacher_log_p: tuple[float, ...]
    """For each of the segment's entries."""

    @property
    def gaps(self) -> list[float]:
        """For each entry that it took, the teacher's log-probability less that at play."""
        played = self.segment.sampled_from or self.turn.reply.log_probabilities or ()
        return [self.teacher_log_p[at] - played[at] for at in self.segment.taken(self.turn)]


class Experience:
    """What an objective is given."""

    def __init__(
        self,
        trajectories: Batch,
        advantages: Sequence[ByTurn],
        *,
        progress: float = 0.0,
        scales: Mapping[str, float] | None = None,
        adapter_per_role: bool = False,
        stale: bool = False,
        situation: Callable[[Trajectory, int], object] | None = None,
    ) -> None:
        """`scales` has a factor for each game's advantages.

        `stale` says that the weights will have changed by the time some segments are scored.
        `situation` says what a seat knew at one of its turns, where the prompts' wording varies.
        """
        self.trajectories = trajectories
        self.progress = progress
        """0 at the run's first step and 1 at its last."""
        self.taught: Sequence[TaughtTurn] = ()
        """Filled where the objective has a teacher."""
        self._adapter_per_role = adapter_per_role
        self._advantages, self._scales = advantages, scales
        self._segments: dict[tuple[object, ...], list[Segment]] = {}
        for played, by_turn in zip(trajectories, advantages, strict=True):
            scale = self.scale(played.game)
            turns = zip(played.turns, by_turn, played.turn_weights, strict=True)
            for number, (turn, advantage, weight) in enumerate(turns):
                if (key := self._key(played, turn)) not in self._segments:
                    self._segments[key] = segments_for(turn, key[0], stale)
                    known = situation(played, number) if situation else turn.prompt
                    for segment in self._segments[key]:
                        segment.situation = digest(key[0], known)
                for segment in self._segments[key]:
                    segment.add(turn, advantage, scale, weight)
        self.segments = [segment for own in self._segments.values() for segment in own]

    def segment(self, trajectory: Trajectory, turn: Turn) -> Segment | None:
        """The segment that holds a turn's move; None if the model had no choice there."""
        return next(reversed(self.segments_of(trajectory, turn)), None)

    def segments_of(self, trajectory: Trajectory, turn: Turn) -> list[Segment]:
        """All of a turn's segments: in reason mode, its thought and then its choice."""
        return self._segments[self._key(trajectory, turn)]

    def scale(self, game: str) -> float:
        """The factor on a game's advantages."""
        return self._scales[game] if self._scales else 1.0

    def played_turns(self) -> Iterator[PlayedTurn]:
        for played, by_turn in zip(self.trajectories, self._advantages, strict=True):
            for number, (turn, own) in enumerate(zip(played.turns, by_turn, strict=True)):
                for segment in self.segments_of(played, turn):
                    yield PlayedTurn(played, number, segment, segment.by_entry(turn, own))

    def rescaled(self, factors: Mapping[TaughtTurn, Sequence[float]]) -> "Experience":
        """A copy in which each turn's advantages are multiplied, entry by entry.

        A turn's thought must come before its choice, as in `played_turns`.
        """
        by_turn: dict[tuple[int, int], list[float]] = {}
        for each, own in factors.items():
            products = [a * factor for a, factor in zip(each.advantages, own, strict=True)]
            by_turn.setdefault((id(each.trajectory), each.number), []).extend(products)
        other = copy.copy(self)
        other._advantages = [
            [by_turn.get((id(played), number), old) for number, old in enumerate(own)]
            for played, own in zip(self.trajectories, self._advantages, strict=True)
        ]
        other.segments = other._recounted(by_sequence=False)
        return other

    def segments_by_sequence(self) -> list[Segment]:
        """Copies of the segments, in which each trajectory's tokens together count as one."""
        return self._recounted(by_sequence=True)

    def _recounted(self, by_sequence: bool) -> list[Segment]:
        copies = {segment: replace(segment) for own in self._segments.values() for segment in own}
        for played, by_turn in zip(self.trajectories, self._advantages, strict=True):
            scale = self.scale(played.game)
            turns = zip(played.turns, by_turn, played.turn_weights, strict=True)
            found = [(s, t, own, w) for t, own, w in turns for s in self.segments_of(played, t)]
            tokens = sum(len(segment.taken(turn)) for segment, turn, *_ in found)
            share = 1 / max(1, tokens) if by_sequence else 1
            for segment, turn, advantage, weight in found:
                copies[segment].add(turn, advantage, scale, weight * share)
        for segment, recounted in copies.items():
            if segment.importance:
                recounted.scale_entries(segment.importance)
        return list(copies.values())

    def _key(self, trajectory: Trajectory, turn: Turn) -> tuple[str | None, str, object, object]:
        adapter = trajectory.role if self._adapter_per_role else None
        return adapter, turn.prompt, turn.reply.tokens, turn.legal_moves
