"""The anchor on moves: a moving mean of how the policy has lately played each situation.

Like an anchor on the weights, it damps the circling round a mixed equilibrium. It is a mean over
wordings too, so it also holds each wording to what the others play. Nothing else would: where
moves are mixed they are equally good, and the returns say little. It takes no pass of the model.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from selfplay.estimators.trajectories import Trajectory
from selfplay.objectives.segments import ChosenSegment, Segment

Shares = dict[str, float]
"""A number for each move."""

_FORGOTTEN = 0.01
_LEAST_PROBABILITY = 1e-6


def situation(with_history: bool, played: Trajectory, number: int) -> object:
    """What a seat is told at one of its turns, in the game's own words."""
    told = played.turns[0 if with_history else number : number + 1]
    return played.game, [(turn.observation, turn.legal_moves) for turn in told]


class MoveAnchor:
    """Each step moves it by `rate`. In a step that a situation misses, its past only fades."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._past: dict[str, Shares] = {}
        """By situation. What its shares lack of 1 is taken from the present play."""
        self._anchors: dict[str, Shares] = {}

    def follow(self, segments: Sequence[Segment]) -> None:
        """Take in a step's play. Its anchor is the mean as it stood before."""
        present, kept = _policies(segments), 1 - self._rate
        self._anchors = {}
        for name, policy in present.items():
            past = self._past.get(name, {})
            rest = max(0.0, 1 - sum(past.values()))
            self._anchors[name] = {m: past.get(m, 0.0) + rest * p for m, p in policy.items()}
        self._past = {
            name: {move: kept * share for move, share in past.items()}
            for name, past in self._past.items()
            if sum(past.values()) > _FORGOTTEN
        }
        for name, policy in present.items():
            past = self._past.setdefault(name, {})
            for move, probability in policy.items():
                past[move] = past.get(move, 0.0) + self._rate * probability

    def inform(self, segments: Sequence[Segment]) -> None:
        """Give segments of the step that it last followed their `anchor` reference."""
        present = _policies(segments)
        for segment in segments:
            if not (policy := present.get(segment.situation)) or not segment.sampled_from:
                continue
            anchor = _logarithms({move: self._anchors[segment.situation][move] for move in policy})
            if isinstance(segment, ChosenSegment):
                segment.references["anchor"] = [anchor[move] for move in segment.entries]
            elif segment.move in policy:  # Each token stands as far from the anchor as its move.
                gap = anchor[segment.move] - math.log(policy[segment.move])
                segment.references["anchor"] = [log_p + gap for log_p in segment.sampled_from]

    def state_dict(self) -> dict[str, Any]:
        return self._past

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._past = state


def _policies(segments: Sequence[Segment]) -> dict[str, Shares]:
    """How each situation was played: by its choices' probabilities, or its valid replies' moves."""
    sums: dict[str, Shares] = defaultdict(lambda: defaultdict(float))
    for segment in (each for each in segments if each.turns):
        if isinstance(segment, ChosenSegment):
            for move, log_p in zip(segment.entries, segment.sampled_from or (), strict=False):
                sums[segment.situation][move] += segment.turns * math.exp(log_p)
        elif segment.move is not None:
            sums[segment.situation][segment.move] += segment.turns
    return {name: _normalised(own) for name, own in sums.items()}


def _normalised(shares: Shares) -> Shares:
    total = sum(shares.values())
    return {move: share / total for move, share in shares.items()}


def _logarithms(shares: Shares) -> Shares:
    floored = _normalised({move: max(p, _LEAST_PROBABILITY) for move, p in shares.items()})
    return {move: math.log(p) for move, p in floored.items()}
