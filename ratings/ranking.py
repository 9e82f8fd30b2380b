"""Turns estimates into a ranking that says which of its steps are real."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from ratings.resampling import FEWEST_DEALS, Estimate

_STANDARD_ERRORS_NEEDED = 1.96 + 0.84  # To pass the 95% test four times out of five.
_MOST_DEALS_WORTH_NAMING = 1_000_000


@dataclass(frozen=True, slots=True)
class Place:
    agent: str
    rank: int
    rank_interval: tuple[int, int] | None
    ahead_of_next: bool | None
    """Whether it is better than the next agent, at 95%. None for the last."""
    deals_needed: int | None = None
    """About how many more deals would show it, if the gap is as measured. None if out of reach."""


def rank(estimates: Mapping[str, Estimate]) -> list[Place]:
    """Best first. The estimates must come from one call, so that their resamples pair up."""
    agents = sorted(estimates, key=lambda agent: -round(estimates[agent].value, 9))
    if not agents:
        return []
    draws = np.array([estimates[agent].draws for agent in agents])
    ranks = (-draws).argsort(0).argsort(0) + 1
    bounds = np.quantile(ranks, [0.025, 0.975], axis=1, method="nearest").T
    places = []
    for index, agent in enumerate(agents):
        own, (best, worst) = estimates[agent], bounds[index]
        interval = (min(int(best), index + 1), max(int(worst), index + 1)) if own.interval else None
        gap = _gap(own, estimates[agents[index + 1]]) if index + 1 < len(agents) else (None, None)
        places.append(Place(agent, index + 1, interval, *gap))
    return places


def linked_groups(
    agents: list[str], links: Iterable[tuple[str, str]], both_ways: bool = False
) -> list[list[str]]:
    """The agents that chains of links join; with `both_ways`, that chains lead to and back from."""
    linked = np.zeros((len(agents), len(agents)))
    for one, other in links:
        linked[agents.index(one), agents.index(other)] = 1
    count, group_of = connected_components(linked, connection="strong" if both_ways else "weak")
    return [[a for a, g in zip(agents, group_of, strict=True) if g == n] for n in range(count)]


def _gap(upper: Estimate, lower: Estimate) -> tuple[bool, int | None]:
    deals, differences = min(upper.deals, lower.deals), upper.draws - lower.draws
    if deals < FEWEST_DEALS:
        return False, None
    if np.quantile(differences, 0.025) > 0:
        return True, None
    gap = max(upper.value - lower.value, 1e-12)
    more = deals * ((_STANDARD_ERRORS_NEEDED * differences.std() / gap) ** 2 - 1)
    if more > _MOST_DEALS_WORTH_NAMING:
        return False, None
    return False, math.ceil(float(f"{max(more, 1):.2g}"))
