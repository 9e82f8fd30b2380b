"""95% intervals from a Bayesian bootstrap of whole deals.

Each resample gives every deal one random weight, which all the pairings that share it use. A plain
bootstrap would give an agent that won every deal an interval of no width, so half a pseudo-deal is
added on each side, with a random weight too.

Matches do not go void at random, so leaving them out would bias an estimate. An interval instead
runs from its low end, had they all gone as badly as they can, to its high end, had they gone well.
"""

from array import array
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ratings.results import Range, Result, in_order

Floats = NDArray[np.float64]
Key = TypeVar("Key", bound=Hashable)

RESAMPLES = 1000
FEWEST_DEALS = 5
PRIOR_DEALS = 0.5
_DEALS_AT_ONCE = 2048
_VAST = 1e12
"""Stands for an unknown value in a game whose returns have no limit."""


@dataclass(frozen=True, slots=True)
class Estimate:
    """A statistic's value, with its 95% interval and the number of deals behind it."""

    value: float
    interval: Range | None
    """None under `FEWEST_DEALS` deals."""
    deals: int
    draws: Floats = field(repr=False, compare=False)
    """Its value in each resample. Estimates from one call share their resamples."""

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        # The least and the most that it can be in each resample, which only a void match parts.
        return self.draws, self.draws


@dataclass(frozen=True, slots=True)
class Bounded(Estimate):
    """An estimate whose interval holds whatever its void matches would have given."""

    lowest: Floats = field(repr=False, compare=False)
    highest: Floats = field(repr=False, compare=False)

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.lowest, self.highest


def estimate(value: float, draws: Floats, deals: int) -> Estimate:
    return Estimate(float(value), _interval(value, draws, draws, deals), int(deals), draws)


def bounded(value: float, lowest: Floats, highest: Floats, deals: int) -> Estimate:
    interval = _interval(value, lowest, highest, deals)
    return Bounded(float(value), interval, int(deals), (lowest + highest) / 2, lowest, highest)


def _interval(value: float, lowest: Floats, highest: Floats, deals: int) -> Range | None:
    if deals < FEWEST_DEALS:
        return None
    low, high = np.quantile(lowest, 0.025), np.quantile(highest, 0.975)
    return float(min(low, value)), float(max(high, value))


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

    Keys are numbered as they first appear, so names do not matter. NaN is a value that is unknown.
    """

    def __init__(self) -> None:
        self.keys: dict[Key, int] = {}
        self._deals: dict[int, int] = {}
        self._rows, self._columns, self._values = array("l"), array("l"), array("d")

    @classmethod
    def of(
        cls, results: Iterable[Result], score: Callable[[Result], Iterable[tuple[Key, float]]]
    ) -> "Tally[Key]":
        """The keys and values that `score` gives each result. It must not look at the deal."""
        tally, ordered = cls(), in_order(results)
        scores = [list(score(result)) for result in ordered.distinct]
        columns = [tally.keys.setdefault(key, len(tally.keys)) for own in scores for key, _ in own]
        values = [value for own in scores for _, value in own]
        sizes = np.fromiter(map(len, scores), int)
        counts = sizes[ordered.copies]
        # For each value of each result, where it lies among those of the distinct results.
        shifts = sizes.cumsum()[ordered.copies] - counts.cumsum()
        places = np.arange(counts.sum()) + shifts.repeat(counts)
        deals, rows = np.unique(ordered.deals.repeat(counts), return_inverse=True)
        tally._deals = {deal: row for row, deal in enumerate(deals.tolist())}
        tally._rows.frombytes(rows.astype("l").tobytes())
        tally._columns.frombytes(np.array(columns, "l")[places].tobytes())
        tally._values.frombytes(np.array(values, "d")[places].tobytes())
        return tally

    def add(self, deal: int, key: Key, value: float) -> None:
        self._rows.append(self._deals.setdefault(deal, len(self._deals)))
        self._columns.append(self.keys.setdefault(key, len(self.keys)))
        self._values.append(value)

    @property
    def has_unknowns(self) -> bool:
        return bool(np.isnan(self._values).any())

    def deals(self) -> dict[Key, int]:
        """In how many deals each key has a known value."""
        known, size = ~np.isnan(self._values), len(self.keys)
        rows, columns = np.asarray(self._rows)[known], np.asarray(self._columns)[known]
        deals = np.bincount(np.unique(rows * size + columns) % size, minlength=size)
        return dict(zip(self.keys, deals.tolist(), strict=True))

    def totals(self, rng: np.random.Generator, unknown: float = 0.0) -> Totals:
        """Each key's sum and count, in the data and in each resample, with `unknown` for NaN."""
        cells = (self._rows, self._columns)
        shape = (len(self._deals), len(self.keys))
        sums = sparse.csr_array((np.nan_to_num(self._values, nan=unknown), cells), shape)
        counts = sparse.csr_array((np.ones(len(self._values)), cells), shape)
        both = sparse.hstack([sums, counts], format="csr")
        weighted = np.zeros((2 * shape[1], RESAMPLES + 1))
        for start in range(0, shape[0], _DEALS_AT_ONCE):
            block = both[start : start + _DEALS_AT_ONCE]
            weights = rng.standard_exponential((block.shape[0], RESAMPLES + 1))
            weights[:, 0] = 1
            weighted += block.T @ weights
        deals = np.bincount(counts.indices, minlength=shape[1])
        by_deal = sums.data / counts.data
        extremes = np.full((2, shape[1]), [[np.inf], [-np.inf]])
        np.minimum.at(extremes[0], counts.indices, by_deal)
        np.maximum.at(extremes[1], counts.indices, by_deal)
        return Totals(weighted[: shape[1]].T, weighted[shape[1] :].T, deals, extremes)

    def means(self, value_range: Range) -> dict[Key, Estimate]:
        """Each key's mean over its known values, with its interval."""
        if not self.keys:
            return {}
        totals, lowest = self._resampled(value_range, max(value_range[0], -_VAST))
        if not self.has_unknowns:
            plain = totals.sums[0] / totals.counts[0]
            return {
                key: estimate(plain[k], lowest[:, k], totals.deals[k])
                for key, k in self.keys.items()
            }
        _, highest = self._resampled(value_range, min(value_range[1], _VAST))
        known, size = ~np.isnan(self._values), len(self.keys)
        columns, values = np.asarray(self._columns)[known], np.asarray(self._values)[known]
        sums, counts = np.bincount(columns, values, size), np.bincount(columns, minlength=size)
        deals = self.deals()
        return {
            key: bounded(sums[k] / counts[k], lowest[:, k], highest[:, k], deals[key])
            for key, k in self.keys.items()
            if counts[k]
        }

    def _resampled(self, value_range: Range, unknown: float) -> tuple[Totals, Floats]:
        """The totals, and each key's mean in each resample."""
        rng = np.random.default_rng(0)
        totals = self.totals(rng, unknown)
        size_of_deal = totals.counts[0] / totals.deals
        low, high = rng.gamma(PRIOR_DEALS, size=(2, RESAMPLES, len(self.keys))) * size_of_deal
        # The pseudo-deals lie just beyond the values seen. At the ends of a wide range, they would
        # make the interval of a steady mean far too wide.
        spread = np.ptp(totals.extremes, axis=0)
        reach = np.where(spread > 1e-9, spread * 0.75, np.inf) * [[-1], [1]]
        worst, best = np.clip(totals.extremes + reach, *value_range)
        sums = totals.sums[1:] + low * worst + high * best
        return totals, sums / (totals.counts[1:] + low + high)
