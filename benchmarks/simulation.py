"""Simulated tournaments between agents whose true ratings are known."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import expit, ndtr

import ratings
from ratings import Race, Result
from ratings.elo import ELO_PER_LOGIT

ADAPTIVE_FIELD = (0, 40, 200, 400, 440, 600, 800, 1000)


def correlated_tournament(
    rng: np.random.Generator, elo: Sequence[float], deals: int
) -> list[Result]:
    """A round robin from both seats. A deal favours a seat, and suits some agents, in all pairings.

    A Gaussian copula adds that luck, so each match's odds remain exactly Bradley-Terry's.
    """
    results: list[Result] = []
    for deal in range(deals):
        seat_luck, form = rng.normal(), rng.normal(size=len(elo))
        for pair in combinations(range(len(elo)), 2):
            for a, b in (pair, pair[::-1]):
                luck = 0.5 * (seat_luck + form[a] - form[b] + rng.normal())
                payoff = 1.0 if ndtr(luck) < expit((elo[a] - elo[b]) / ELO_PER_LOGIT) else -1.0
                results.append(
                    Result(deal, (str(a), str(b)), (payoff, -payoff), position=len(results))
                )
    return results


def coverage(tournaments: int, agents: int = 6, deals: int = 100) -> float:
    """How often a 95% interval holds the true centred rating."""
    covered = 0
    for seed in range(tournaments):
        rng = np.random.default_rng(seed)
        truth = rng.normal(0, 150, agents)
        found = ratings.bradley_terry(correlated_tournament(rng, list(truth), deals)).ratings
        for agent, elo in enumerate(truth - truth.mean()):
            low, high = found[str(agent)].interval
            covered += low <= elo <= high
    return covered / (tournaments * agents)


def matches_to_settle(elo: Sequence[int], seed: int, adaptive: bool) -> tuple[int, list[int]]:
    """Matches played until the ranking is settled, and that ranking."""
    rng, race = np.random.default_rng(seed), Race([str(rating) for rating in elo])
    dealt: Counter[tuple[str, str]] = Counter()
    wanted = race.pairs
    while wanted:
        for a, b in wanted if adaptive else race.pairs:
            deals = Race.round_size(dealt[a, b])
            race.add((a, b), rng.binomial(2, expit((int(a) - int(b)) / ELO_PER_LOGIT), deals) / 2)
            dealt[a, b] += deals
        wanted = race.open_pairs()
    return 2 * dealt.total(), [int(agent) for agent in race.ranking()]
