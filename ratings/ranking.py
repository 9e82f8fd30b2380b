"""Turns estimates into a ranking that says which of its steps are real.

Among many equal agents, some two always look different. So all pairs are tested together, by
Holm's method, and the chance that a ranking makes any false claim is 5%. A gap counts only
as far as it remains had every void match gone against it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri, stdtr

from ratings.resampling import FEWEST_DEALS, Estimate, Floats

_ERROR_RATE, _POWER = 0.05, 0.8
_MOST_DEALS_WORTH_NAMING = 1_000_000


@dataclass(frozen=True, slots=True)
class Place:
    """An agent's place in a ranking."""

    agent: str
    rank: int
    rank_interval: tuple[int, int]
    """The ranks that remain, given the agents that are shown to be better and worse."""
    ahead_of_next: bool | None
    """Whether it is shown to be better than the next agent. None for the last."""
    deals_needed: int | None = None
    """About how many more deals would show it, if the gap is as measured. None if out of reach."""


def rank(estimates: Mapping[str, Estimate]) -> list[Place]:
    """Each agent's place, best first.

    The estimates must come from one call, so that their resamples pair up.
    """
    agents = sorted(estimates, key=lambda agent: -round(estimates[agent].value, 9))
    ordered, size = [estimates[agent] for agent in agents], len(agents)
    ahead = _shown_ahead(ordered)
    open_pairs = math.comb(size, 2) - int(ahead.sum())
    places = []
    for index, (agent, own) in enumerate(zip(agents, ordered, strict=True)):
        ranks = (1 + int(ahead[:, index].sum()), size - int(ahead[index].sum()))
        is_ahead = needed = None
        if index + 1 < size:
            is_ahead = bool(ahead[index, index + 1])
            needed = None if is_ahead else _deals_needed(own, ordered[index + 1], open_pairs)
        places.append(Place(agent, index + 1, ranks, is_ahead, needed))
    return places


def linked_groups(
    agents: list[str], links: Iterable[tuple[str, str]], both_ways: bool = False
) -> list[list[str]]:
    """The connected components of a graph of agents; with `both_ways`, the strongly connected."""
    linked = np.zeros((len(agents), len(agents)))
    for one, other in links:
        linked[agents.index(one), agents.index(other)] = 1
    count, group_of = connected_components(linked, connection="strong" if both_ways else "weak")
    return [[a for a, g in zip(agents, group_of, strict=True) if g == n] for n in range(count)]


def _shown_ahead(ordered: Sequence[Estimate]) -> NDArray[np.bool_]:
    """For each row's agent and each later column's, whether the first is shown to be better."""
    ahead = np.zeros((len(ordered), len(ordered)), dtype=bool)
    if len(ordered) < 2:
        return ahead
    p_values = np.concatenate(
        [_p_values(upper, ordered[at + 1 :]) for at, upper in enumerate(ordered[:-1])]
    )
    clearest_first = np.argsort(p_values)
    passes = p_values[clearest_first] <= _ERROR_RATE / np.arange(len(p_values), 0, -1)
    rows, columns = np.triu_indices(len(ordered), 1)
    ahead[rows[clearest_first], columns[clearest_first]] = np.logical_and.accumulate(passes)
    return ahead


def _least_gaps(upper: Estimate, lower: Estimate) -> Floats:
    return upper.bounds[0] - lower.bounds[1]


def _p_values(upper: Estimate, lower: Sequence[Estimate]) -> Floats:
    """The two-sided p-value of a t-test on the gap to each lower agent."""
    deals = np.array([min(upper.deals, other.deals) for other in lower])
    low, gap = np.quantile([_least_gaps(upper, other) for other in lower], [0.025, 0.5], axis=1)
    # Use the lower half only: when one agent wins every deal, the resamples are skewed upward.
    error = np.maximum((gap - low) / ndtri(0.975), 1e-12)
    # Resamples of n deals vary less than new sets of n deals would, by (n - 1) / (n + 1).
    t = gap / error * np.sqrt(np.maximum(deals - 1, 0) / (deals + 1))
    return np.where(deals < FEWEST_DEALS, 1.0, 2 * stdtr(deals - 1, -t))


def _deals_needed(upper: Estimate, lower: Estimate, open_pairs: int) -> int | None:
    """About how many more deals would show the gap, or None if that cannot be said."""
    deals = min(upper.deals, lower.deals)
    if deals < FEWEST_DEALS:
        return None
    errors_needed = ndtri(1 - _ERROR_RATE / 2 / open_pairs) + ndtri(_POWER)
    gaps = _least_gaps(upper, lower)
    # More deals bring more void matches, so only the gap that these leave can be shown.
    is_whole = np.array_equal(gaps, upper.draws - lower.draws)
    gap = max(upper.value - lower.value if is_whole else np.median(gaps), 1e-12)
    more = deals * ((errors_needed * gaps.std() / gap) ** 2 - 1)
    if more > _MOST_DEALS_WORTH_NAMING:
        return None
    return math.ceil(float(f"{max(more, 1):.2g}"))
