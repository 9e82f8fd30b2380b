"""95% intervals from a Bayesian bootstrap of whole deals.

Each resample gives every deal one random weight, which all the pairings that share it use. A plain
bootstrap would give an agent that won every deal an interval of no width, so half a pseudo-deal is
added on each side, with a random weight too.
"""

from array import array
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ratings.results import Range

Floats = NDArray[np.float64]
Key = TypeVar("Key", bound=Hashable)

RESAMPLES = 1000
FEWEST_DEALS = 5
PRIOR_DEALS = 0.5
_DEALS_AT_ONCE = 2048


@dataclass(frozen=True, slots=True)
class Estimate:
    """A statistic's value, with its 95% interval and the number of deals behind it."""

    value: float
    interval: Range | None
    """None under `FEWEST_DEALS` deals."""
    deals: int
    draws: Floats = field(repr=False, compare=False)
    """Its value in each resample. Estimates from one call share their resamples."""


def estimate(value: float, draws: Floats, deals: int) -> Estimate:
    low, high = np.quantile(draws, [0.025, 0.975])
    interval = (float(min(low, value)), float(max(high, value)))
    return Estimate(float(value), interval if deals >= FEWEST_DEALS else None, int(deals), draws)


@dataclass(frozen=True, slots=True)
class Totals:
    """The sums and counts of a `Tally`, by key.

    Row 0 is the data as it is, and each other row a resample.
    """

    sums: Floats
    counts: Floats
    deals: NDArray[np.int64]
    extremes: Floats
    """The lowest and the highest mean of one deal."""


class Tally(Generic[Key]):
    """A collector of values by key and deal, ready for resampling.

    Keys are numbered as they first appear, so names do not matter.
    """

    def __init__(self) -> None:
        self.keys: dict[Key, int] = {}
        self._deals: dict[int, int] = {}
        self._rows, self._columns, self._values = array("l"), array("l"), array("d")

    def add(self, deal: int, key: Key, value: float) -> None:
        self._rows.append(self._deals.setdefault(deal, len(self._deals)))
        self._columns.append(self.keys.setdefault(key, len(self.keys)))
        self._values.append(value)

    def totals(self, rng: np.random.Generator, resamples: int = RESAMPLES) -> Totals:
        """Each key's sum and count, in the data and in each resample."""
        cells = (self._rows, self._columns)
        shape = (len(self._deals), len(self.keys))
        sums = sparse.csr_array((np.asarray(self._values), cells), shape)
        counts = sparse.csr_array((np.ones(len(self._values)), cells), shape)
        both = sparse.hstack([sums, counts], format="csr")
        weighted = np.zeros((2 * shape[1], resamples + 1))
        for start in range(0, shape[0], _DEALS_AT_ONCE):
            block = both[start : start + _DEALS_AT_ONCE]
            weights = rng.standard_exponential((block.shape[0], resamples + 1))
            weights[:, 0] = 1
            weighted += block.T @ weights
        deals = np.bincount(counts.indices, minlength=shape[1])
        by_deal = sums.data / counts.data
        extremes = np.full((2, shape[1]), [[np.inf], [-np.inf]])
        np.minimum.at(extremes[0], counts.indices, by_deal)
        np.maximum.at(extremes[1], counts.indices, by_deal)
        return Totals(weighted[: shape[1]].T, weighted[shape[1] :].T, deals, extremes)

    def means(self, value_range: Range) -> dict[Key, Estimate]:
        """Each key's mean, with its interval."""
        if not self.keys:
            return {}
        rng = np.random.default_rng(0)
        totals = self.totals(rng)
        size_of_deal = totals.counts[0] / totals.deals
        low, high = rng.gamma(PRIOR_DEALS, size=(2, RESAMPLES, len(self.keys))) * size_of_deal
        # The pseudo-deals lie just beyond the values seen. At the ends of a wide range, they would
        # make the interval of a steady mean far too wide.
        spread = np.ptp(totals.extremes, axis=0)
        reach = np.where(spread > 1e-9, spread * 0.75, np.inf) * [[-1], [1]]
        worst, best = np.clip(totals.extremes + reach, *value_range)
        sums = totals.sums[1:] + low * worst + high * best
        draws = sums / (totals.counts[1:] + low + high)
        plain = totals.sums[0] / totals.counts[0]
        return {
            key: estimate(plain[k], draws[:, k], totals.deals[k]) for key, k in self.keys.items()
        }
