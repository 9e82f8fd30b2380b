"""Means and deviations of values that are pooled by a key."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

_EPSILON = 1e-6


@dataclass(frozen=True, slots=True)
class Spread:
    """The size, mean and spread of some values."""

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
