"""Nash averaging: each agent's result against the hardest mixture of opponents, or of games.

The mixture is the equilibrium of greatest entropy. Unlike a plain mean, it gives no more weight to
an opponent or a game for being entered twice.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

from ratings.ranking import linked_groups
from ratings.resampling import PRIOR_DEALS, Estimate, Floats

_ZERO = 1e-6


@dataclass(frozen=True, slots=True)
class NashAverage:
    """Each agent's Nash average, and the mixture that it is measured against."""

    ratings: dict[str, float]
    weights: dict[str, float]
    """The equilibrium mixture, of opponents or of games."""


def nash_average(scores: Mapping[tuple[str, str], Estimate]) -> NashAverage | None:
    """Each agent's log-odds against the hardest mixture of opponents, from `head_to_head`.

    None unless every two agents have met.
    """
    agents = list(dict.fromkeys(agent for agent, _ in scores))
    if not agents or len(scores) < len(agents) * (len(agents) - 1):
        return None
    payoffs = [[0.0 if a == b else _log_odds(scores[a, b]) for b in agents] for a in agents]
    return _average(np.array(payoffs), agents, agents)


def nash_average_over_games(returns: Mapping[str, Mapping[str, float]]) -> NashAverage | None:
    """Each agent's score on the hardest mixture of games, from each game's returns by agent.

    A game's returns are scaled so that its worst agent has 0 and its best 1.
    """
    agents = [a for a in next(iter(returns.values()), {}) if all(a in g for g in returns.values())]
    if not agents:
        return None
    spread = {}
    for game, by_agent in returns.items():
        values = np.array([by_agent[agent] for agent in agents])
        if np.ptp(values) > 0:  # A game in which all are equal cannot be scaled.
            spread[game] = values
    if not spread:
        return None
    scaled = np.array([(values - values.min()) / np.ptp(values) for values in spread.values()])
    return _average(scaled.T, agents, list(spread))


def cycles(scores: Mapping[tuple[str, str], Estimate]) -> list[list[str]]:
    """Groups of agents that beat each other in a ring, each win holding at 95%."""
    agents = list(dict.fromkeys(agent for agent, _ in scores))
    wins = [pair for pair, score in scores.items() if score.interval and score.interval[0] > 0.5]
    return [ring for ring in linked_groups(agents, wins, both_ways=True) if len(ring) > 2]


def max_entropy_equilibrium(payoffs: Floats) -> Floats:
    """The mixture of columns that minimises the best row's payoff; of several, the most even."""
    # Copies are solved as one and share its weight: they then cannot tilt the entropy.
    distinct, copy_of, copies = np.unique(
        payoffs.round(9), axis=1, return_inverse=True, return_counts=True
    )
    return (_solve(distinct) / copies)[copy_of]


def _solve(payoffs: Floats) -> Floats:
    """`max_entropy_equilibrium` for a matrix whose columns all differ."""
    rows, columns = payoffs.shape
    simplex = {"A_eq": np.ones((1, columns)), "b_eq": [1]}
    value = _game_value(payoffs)
    # The mean of the equilibria that favour each column uses every column that any one does.
    ceiling = np.full(rows, value + 1e-10)
    corners = [optimize.linprog(-aim, payoffs, ceiling, **simplex).x for aim in np.eye(columns)]
    used = np.max(corners, axis=0) > _ZERO
    start, active = np.mean(corners, axis=0)[used], payoffs[:, used]
    # Rows that pay the value in every equilibrium are fixed; the others only bound the search.
    lowest = [optimize.linprog(row, payoffs, ceiling, **simplex).fun for row in payoffs]
    fixed = np.array(lowest) > value - _ZERO
    free = linalg.null_space(np.vstack([active[fixed], np.ones(len(start))]), rcond=_ZERO)
    if free.size:
        bounds = np.vstack([-active[~fixed], np.eye(len(start))])
        floors = np.concatenate([-ceiling[~fixed], np.zeros(len(start))])
        start = _maximise_entropy(start, free, bounds, floors)
    mixture = np.zeros(columns)
    mixture[used] = np.maximum(start, 0)
    return mixture / mixture.sum()


def _game_value(payoffs: Floats) -> float:
    """The lowest payoff to which a mixture of columns can hold every row."""
    rows, columns = payoffs.shape
    # The variables are each column's weight, and then the value.
    return optimize.linprog(
        c=np.eye(columns + 1)[-1],
        A_ub=np.hstack([payoffs, -np.ones((rows, 1))]),
        b_ub=np.zeros(rows),
        A_eq=[[1] * columns + [0]],
        b_eq=[1],
        bounds=[(0, None)] * columns + [(None, None)],
    ).fun


def _maximise_entropy(start: Floats, directions: Floats, bounds: Floats, floors: Floats) -> Floats:
    """The most even `x = start + directions @ step` for which `bounds @ x >= floors`."""
    best = optimize.minimize(
        lambda step: -special.entr(np.maximum(start + directions @ step, 0)).sum(),
        np.zeros(directions.shape[1]),
        method="SLSQP",
        constraints=optimize.LinearConstraint(bounds @ directions, floors - bounds @ start),
        tol=1e-14,
    )
    return start + directions @ best.x


def _average(payoffs: Floats, agents: list[str], columns: list[str]) -> NashAverage:
    weights = max_entropy_equilibrium(payoffs)
    return NashAverage(
        dict(zip(agents, ((payoffs @ weights).round(8) + 0.0).tolist(), strict=True)),
        dict(zip(columns, weights.round(8).tolist(), strict=True)),
    )


def _log_odds(score: Estimate) -> float:
    won = score.value * score.deals
    return math.log((won + PRIOR_DEALS) / (score.deals - won + PRIOR_DEALS))
