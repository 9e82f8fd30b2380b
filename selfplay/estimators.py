"""Advantage estimators: how much better than expected each turn worked out.

An estimator takes a step's matches in schedule order, the recipe and its own memory (JSON data,
which it may change and a checkpoint keeps). It returns one advantage for each turn of each match.
"""

from collections.abc import Callable, Sequence
from typing import Any

from arena.records import Match
from selfplay.recipe import Recipe

Memory = dict[str, Any]
Estimator = Callable[[Sequence[Match], Recipe, Memory], list[list[float]]]


def rae(matches: Sequence[Match], recipe: Recipe, baselines: Memory) -> list[list[float]]:
    """SPIRAL's role-conditioned advantage: the return less a moving mean for its game and role."""
    decay, advantages = recipe.baseline_decay, []
    for match in matches:
        by_seat = []
        for role, payoff in zip(match.roles, match.returns, strict=True):
            key = f"{match.game}/{role}"
            baseline = baselines.get(key, 0.0)
            by_seat.append(payoff - baseline)
            baselines[key] = decay * baseline + (1 - decay) * payoff
        advantages.append([by_seat[turn.seat] for turn in match.turns])
    return advantages


ESTIMATORS: dict[str, Estimator] = {"rae": rae}
