"""Advantage estimators: how much better than expected each turn worked out.

An estimator takes a step's trajectories in schedule order, the recipe and its own memory (plain
data, which it may change and a checkpoint keeps). For each trajectory it returns one advantage, or
a list with one for each turn; a turn's may in turn be a list with one for each token.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from statistics import fmean
from typing import Any

from games import InputError
from games.errors import unknown
from games.specs import load_object
from selfplay.recipe import Recipe
from selfplay.trajectories import Trajectory

Memory = dict[str, Any]
Batch = Sequence[Trajectory]
Advantages = Sequence[Any]

_EPSILON = 1e-6


@dataclass(frozen=True, slots=True)
class Estimator:
    estimate: Callable[[Batch, Recipe, Memory], Advantages]
    needs_groups: bool = False
    needs_values: bool = False


def no_baseline(batch: Batch, recipe: Recipe, memory: Memory) -> Advantages:
    return [played.payoff for played in batch]


def rae(batch: Batch, recipe: Recipe, baselines: Memory) -> Advantages:
    """SPIRAL: the return less a moving mean for its game and role.

    The means move after a whole match, so that none of its seats is in another's baseline.
    """
    decay, advantages = recipe.baseline_decay, []
    for _, match in groupby(batch, lambda played: played.match_id or object()):
        seats = [(f"{played.game}/{played.role}", played.payoff) for played in match]
        advantages += [payoff - baselines.get(key, 0.0) for key, payoff in seats]
        for key, payoff in seats:
            baselines[key] = decay * baselines.get(key, 0.0) + (1 - decay) * payoff
    return advantages


def mars(batch: Batch, recipe: Recipe, memory: Memory) -> Advantages:
    """MARS: a turn's reward to go, less the mean over the turns of its game and role.

    Centring the rewards before summing them would let a match's length leak in.
    """
    to_go = [list(accumulate(reversed(played.rewards)))[::-1] for played in batch]
    peers = pooled([(played.game, played.role) for played in batch], to_go)
    return [[value - peer.mean for value in own] for own, peer in zip(to_go, peers, strict=True)]


def agentwise(batch: Batch, recipe: Recipe, memory: Memory) -> Advantages:
    """Dr. MAS: the return as a z-score in its group, in which every turn is an entry."""
    peers = _groups(batch, [[played.payoff] * len(played.rewards) for played in batch])
    return [peer.z_score(played.payoff) for played, peer in zip(batch, peers, strict=True)]


def grpo(batch: Batch, recipe: Recipe, memory: Memory) -> Advantages:
    """The return as a z-score in its group."""
    return [peer.z_score(p.payoff) for p, peer in zip(batch, _groups(batch), strict=True)]


def rloo(batch: Batch, recipe: Recipe, memory: Memory) -> Advantages:
    """The return less the mean of the group's others."""
    return [
        (played.payoff - peer.mean) * peer.count / max(1, peer.count - 1)
        for played, peer in zip(batch, _groups(batch), strict=True)
    ]


def magrpo(batch: Batch, recipe: Recipe, memory: Memory) -> Advantages:
    """MAGRPO on whole matches: the team's return less its mean over the deal's rollouts."""
    return [p.payoff - peer.mean for p, peer in zip(batch, _groups(batch), strict=True)]


def turn_gae(batch: Batch, recipe: Recipe, memory: Memory) -> list[list[float]]:
    """Generalised advantage estimation over a seat's turns."""
    return [
        gae(
            played.rewards, [values[0] for values in played.values], recipe.gamma, recipe.gae_lambda
        )
        for played in batch
    ]


def hierarchical(batch: Batch, recipe: Recipe, memory: Memory) -> Advantages:
    """`turn_gae`; then a turn's return is the last reward of an estimate over its tokens."""
    return [
        [
            gae([0.0] * (len(values) - 1) + [advantage + values[0]], values, 1, recipe.gae_lambda)
            for advantage, values in zip(by_turn, played.values, strict=True)
        ]
        for played, by_turn in zip(batch, turn_gae(batch, recipe, memory), strict=True)
    ]


ESTIMATORS = {
    "none": Estimator(no_baseline),
    "rae": Estimator(rae),
    "mars": Estimator(mars),
    "agentwise": Estimator(agentwise, needs_groups=True),
    "grpo": Estimator(grpo, needs_groups=True),
    "rloo": Estimator(rloo, needs_groups=True),
    "magrpo": Estimator(magrpo, needs_groups=True),
    "turn_gae": Estimator(turn_gae, needs_values=True),
    "hierarchical": Estimator(hierarchical, needs_values=True),
}


def find_estimator(recipe: Recipe) -> Estimator:
    """By its name, or from `py:FILE:FUNCTION`."""
    name = recipe.estimator
    if name.startswith("py:"):
        return Estimator(load_object(name.removeprefix("py:")))
    if name not in ESTIMATORS:
        raise unknown("estimator", name, ESTIMATORS)
    if ESTIMATORS[name].needs_groups and recipe.group_size == 1:
        raise InputError(f"{name} compares rollouts of one deal, so group_size must exceed 1")
    return ESTIMATORS[name]


def gae(
    rewards: Sequence[float], values: Sequence[float], gamma: float, decay: float
) -> list[float]:
    advantages, advantage, following = [], 0.0, 0.0
    for reward, value in zip(reversed(rewards), reversed(values), strict=True):
        advantage = reward + gamma * following - value + gamma * decay * advantage
        advantages.append(advantage)
        following = value
    return advantages[::-1]


@dataclass(frozen=True, slots=True)
class Spread:
    count: int
    mean: float
    squares: float
    """The sum of squared distances from the mean."""

    @property
    def deviation(self) -> float:
        """The sample standard deviation."""
        return math.sqrt(self.squares / max(1, self.count - 1))

    def z_score(self, value: float) -> float:
        return (value - self.mean) / (self.deviation + _EPSILON) if self.count > 1 else value


def pooled(keys: Sequence[Hashable], values: Sequence[Sequence[float]]) -> list[Spread]:
    """For each entry, the spread of the values of all entries with its key."""
    pools: dict[Hashable, list[float]] = defaultdict(list)
    for key, own in zip(keys, values, strict=True):
        pools[key] += own
    spreads = {}
    for key, pool in pools.items():
        mean = fmean(pool or [0])
        spreads[key] = Spread(len(pool), mean, sum((value - mean) ** 2 for value in pool))
    return [spreads[key] for key in keys]


def _groups(batch: Batch, values: Sequence[Sequence[float]] | None = None) -> list[Spread]:
    return pooled([played.group for played in batch], values or [[p.payoff] for p in batch])
