"""Bradley-Terry ratings on the Elo scale: a lead of 400 means odds of 10 to 1."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from ratings.ranking import linked_groups
from ratings.resampling import PRIOR_DEALS, RESAMPLES, Estimate, Floats, Tally, estimate
from ratings.results import WIN_OR_LOSE, Range, Result, duels, in_order

ELO_PER_LOGIT = 400 / math.log(10)
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, slots=True)
class EloRatings:
    """Each agent's Elo rating, and which agents can be compared."""

    ratings: dict[str, Estimate]
    groups: list[list[str]]
    """Agents that are linked by matches. Each group is centred on 0, and compares with no other."""


def bradley_terry(
    results: Iterable[Result], return_range: Range = WIN_OR_LOSE, prior: float = PRIOR_DEALS
) -> EloRatings:
    """Each agent's Elo rating, with its interval.

    `prior` is the pseudo-deals that each agent wins, and loses, across all its opponents.
    """
    numbers: dict[str, int] = {}
    pairs: Tally[tuple[int, int]] = Tally()
    latest_deal: dict[str, int] = {}
    deals: Counter[str] = Counter()
    for result in in_order(results):
        for agent, opponent, score in duels(result, return_range):
            one, other = (numbers.setdefault(name, len(numbers)) for name in (agent, opponent))
            if one < other:
                pairs.add(result.deal, (one, other), score)
            else:
                pairs.add(result.deal, (other, one), 1 - score)
        for agent in result.agents:
            deals[agent] += latest_deal.get(agent) != result.deal
            latest_deal[agent] = result.deal
    if not numbers:
        return EloRatings({}, [])

    rng = np.random.default_rng(0)
    totals = pairs.totals(rng)
    first, second = np.array(list(pairs.keys)).T
    opponents = np.bincount(np.concatenate([first, second]))
    # Each pair's share of the prior: pseudo-deals that it adds to both its wins and its losses.
    share = 2 * prior / (opponents[first] + opponents[second])
    # The floor keeps a resample of a winless agent finite.
    pseudo = np.maximum(rng.gamma(share, size=(2, RESAMPLES + 1, len(share))), share / 100)
    pseudo[:, 0] = share
    pseudo *= totals.counts[0] / totals.deals
    won = totals.sums + pseudo[0]
    lost = totals.counts - totals.sums + pseudo[1]

    size, fitted = len(numbers), []
    at_once = max(1, _CELLS_AT_ONCE // size**2)
    for start in range(0, RESAMPLES + 1, at_once):
        rows = slice(start, start + at_once)
        wins = np.zeros((len(won[rows]), size, size))
        wins[:, first, second], wins[:, second, first] = won[rows], lost[rows]
        fitted.append(fit(wins))
    elo = np.concatenate(fitted)
    names = list(numbers)
    return EloRatings(
        {name: estimate(elo[0, n], elo[1:, n], deals[name]) for name, n in numbers.items()},
        linked_groups(names, ((names[one], names[other]) for one, other in pairs.keys)),
    )


def fit(wins: Floats) -> Floats:
    """Maximum-likelihood Elo by Newton's method, for a stack of winner-by-loser matrices."""
    played = wins + wins.swapaxes(1, 2)
    _, group_of = connected_components(played[0] > 0)
    # Only differences are defined. This term holds each group's mean at 0.
    centring = (group_of[:, None] == group_of) + 1e-9 * np.eye(len(group_of))
    strength = np.zeros(wins.shape[:2])
    moving = np.arange(len(wins))
    for _ in range(200):
        now = strength[moving]
        expected = expit(now[:, :, None] - now[:, None, :])
        slope = (wins[moving] - played[moving] * expected).sum(2)
        weight = played[moving] * expected * (1 - expected)
        curvature = weight.sum(2)[:, :, None] * np.eye(len(group_of)) - weight + centring
        step = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
        longest = np.abs(step).max(1)
        strength[moving] += step / np.maximum(longest, 1)[:, None]
        moving = moving[longest > 1e-7]
        if not len(moving):
            break
    return strength * ELO_PER_LOGIT
