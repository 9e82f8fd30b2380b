"""Bradley-Terry ratings on the Elo scale: a lead of 400 means odds of 10 to 1."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from ratings.ranking import linked_groups
from ratings.resampling import PRIOR_DEALS, RESAMPLES, Estimate, Floats, Tally, bounded, estimate
from ratings.results import WIN_OR_LOSE, Range, Result, duels, in_order

ELO_PER_LOGIT = 400 / math.log(10)
_CELLS_AT_ONCE = 2_000_000
_NEGLIGIBLE_ELO = 0.02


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

    def by_pair(result: Result) -> Iterator[tuple[tuple[int, int], float]]:
        for agent, opponent, score in duels(result, return_range):
            one, other = (numbers.setdefault(name, len(numbers)) for name in (agent, opponent))
            yield ((one, other), score) if one < other else ((other, one), 1 - score)

    results = in_order(results)
    pairs = Tally.of(results, by_pair)
    seated = Tally.of(results, lambda r: [(agent, 0) for agent in r.agents if len(r.returns)])
    deals = Counter(seated.deals())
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
    void = np.zeros_like(won)
    if pairs.has_unknowns:
        void = pairs.totals(np.random.default_rng(0), unknown=1).sums - totals.sums
    lost = totals.counts - totals.sums - void + pseudo[1]
    scores = _Scores(len(numbers), first, second, won, lost, void)

    if pairs.has_unknowns:
        (values,) = scores.elo(np.full(len(first), 0.5), rows=1)
        found = {
            name: bounded(value, lowest, highest, deals[name])
            for name, value, (lowest, highest) in zip(numbers, values, scores.bounds(), strict=True)
        }
    else:
        elo = scores.elo(np.zeros(len(first)))
        found = {name: estimate(elo[0, n], elo[1:, n], deals[name]) for name, n in numbers.items()}
    names = list(numbers)
    links = ((names[one], names[other]) for one, other in pairs.keys)
    return EloRatings(found, linked_groups(names, links))


@dataclass(frozen=True, slots=True)
class _Scores:
    """What the `first` agent of each pair has won and lost, and how much is void.

    Row 0 is the data, and each other row a resample. A `split` is, for each pair, the share of its
    void matches that the first agent is supposed to have won.
    """

    agents: int
    first: NDArray[np.int64]
    second: NDArray[np.int64]
    won: Floats
    lost: Floats
    void: Floats

    def elo(self, split: Floats, rows: int = RESAMPLES + 1) -> Floats:
        at_once = max(1, _CELLS_AT_ONCE // self.agents**2)
        parts = (slice(start, min(start + at_once, rows)) for start in range(0, rows, at_once))
        return np.concatenate([fit(self._wins(split, part)) for part in parts])

    def bounds(self) -> Iterator[tuple[Floats, Floats]]:
        """For each agent, its ratings in the resamples under its worst split, and its best."""
        resampled = cache(lambda split: self.elo(np.array(split))[1:])
        for agent in range(self.agents):
            worst, best = (tuple(self._extreme_split(agent, sign)) for sign in (1, -1))
            yield resampled(worst)[:, agent], resampled(best)[:, agent]

    def _extreme_split(self, agent: int, sign: int) -> Floats:
        """The split that minimises `sign` times an agent's rating.

        It loses or wins all its own void matches. Those of others count too, since they decide how
        strong its opponents are, and that takes a search.
        """

        def rating_and_slopes(split: Floats) -> tuple[float, Floats]:
            wins = self._wins(split, slice(1))
            elo, played = fit(wins), wins + wins.swapaxes(1, 2)
            curvature = _curvature(played, _expected(elo / ELO_PER_LOGIT), _centring(played[0]))
            gain = np.linalg.solve(curvature[0], np.eye(self.agents)[agent]) * ELO_PER_LOGIT
            slopes = self.void[0] * (gain[self.first] - gain[self.second])
            return sign * elo[0, agent], sign * slopes

        def search(start: Floats) -> optimize.OptimizeResult:
            start[self.first == agent], start[self.second == agent] = sign < 0, sign > 0
            start[self.void[0] == 0] = 0
            limits, options = optimize.Bounds(0, 1), {"gtol": _NEGLIGIBLE_ELO}
            return optimize.minimize(
                rating_and_slopes, start, jac=True, bounds=limits, options=options
            )

        # Either of two opponents may be the one to favour, so the opposite is searched from too.
        found = search(np.zeros(len(self.first)))
        opposite = search(1 - found.x)
        return (opposite if opposite.fun < found.fun - _NEGLIGIBLE_ELO else found).x.round(2)

    def _wins(self, split: Floats, rows: slice) -> Floats:
        wins = np.zeros((len(self.won[rows]), self.agents, self.agents))
        wins[:, self.first, self.second] = self.won[rows] + self.void[rows] * split
        wins[:, self.second, self.first] = self.lost[rows] + self.void[rows] * (1 - split)
        return wins


def fit(wins: Floats) -> Floats:
    """Maximum-likelihood Elo by Newton's method, for a stack of winner-by-loser matrices."""
    played = wins + wins.swapaxes(1, 2)
    centring = _centring(played[0])
    strength = np.zeros(wins.shape[:2])
    moving = np.arange(len(wins))
    for _ in range(200):
        expected = _expected(strength[moving])
        slope = (wins[moving] - played[moving] * expected).sum(2)
        curvature = _curvature(played[moving], expected, centring)
        step = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
        longest = np.abs(step).max(1)
        strength[moving] += step / np.maximum(longest, 1)[:, None]
        moving = moving[longest > 1e-7]
        if not len(moving):
            break
    return strength * ELO_PER_LOGIT


def _expected(strength: Floats) -> Floats:
    return expit(strength[:, :, None] - strength[:, None, :])


def _centring(played: Floats) -> Floats:
    """Only differences are defined. This term of the curvature holds each group's mean at 0."""
    _, group_of = connected_components(played > 0)
    return (group_of[:, None] == group_of) + 1e-9 * np.eye(len(group_of))


def _curvature(played: Floats, expected: Floats, centring: Floats) -> Floats:
    weight = played * expected * (1 - expected)
    return weight.sum(2)[:, :, None] * np.eye(len(centring)) - weight + centring
