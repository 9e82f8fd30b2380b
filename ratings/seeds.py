"""Statistics over the seeds of training, of which there are few."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean, variance
from typing import NamedTuple

from scipy.special import stdtr, stdtrit

from ratings.resampling import Estimate, Tally
from ratings.results import Range


class Contrast(NamedTuple):
    """How far one arm's mean is above another's, and how likely so large a gap is by chance."""

    arm: str
    other: str
    difference: float
    p: float
    """By Welch's test, and corrected by Holm's method for the number of pairs."""


def compare_arms(arms: Mapping[str, Sequence[float]]) -> list[Contrast]:
    """Each pair of the arms that have two seeds or more."""
    pairs = list(combinations([arm for arm, seeds in arms.items() if len(seeds) > 1], 2))
    plain = {pair: _welch(*(arms[arm] for arm in pair)) for pair in pairs}
    corrected, highest = {}, 0.0
    for place, pair in enumerate(sorted(pairs, key=plain.__getitem__)):
        corrected[pair] = highest = max(highest, min(1.0, (len(pairs) - place) * plain[pair]))
    return [Contrast(a, b, fmean(arms[a]) - fmean(arms[b]), corrected[a, b]) for a, b in pairs]


def _welch(one: Sequence[float], other: Sequence[float]) -> float:
    gap, parts = fmean(one) - fmean(other), [variance(own) / len(own) for own in (one, other)]
    if not sum(parts):
        return float(not gap)
    freedom = sum(parts) ** 2 / (parts[0] ** 2 / (len(one) - 1) + parts[1] ** 2 / (len(other) - 1))
    return float(2 * stdtr(freedom, -abs(gap) / math.sqrt(sum(parts))))


def pooled_interval(seeds: Sequence[Mapping[int, float]], value_range: Range) -> Range | None:
    """The 95% interval of a mean over seeds that all have a value for the same items.

    The items' share of the error and the seeds' are added in squares. Both hold the noise of single
    values, so the interval errs on the wide side.
    """
    tally: Tally[None] = Tally()
    for item in seeds[0]:
        tally.add(item, None, fmean(own[item] for own in seeds))
    items: Estimate = tally.means(value_range)[None]
    if items.interval is None or len(seeds) == 1:
        return items.interval
    means = [fmean(own.values()) for own in seeds]
    margin = stdtrit(len(means) - 1, 0.975) * math.sqrt(variance(means) / len(means))
    below, above = (math.hypot(end - items.value, margin) for end in items.interval)
    return max(value_range[0], items.value - below), min(value_range[1], items.value + above)
