"""Decides which comparisons are still open, by a bound that holds however often it is checked.

For each pair, gamblers bet on the score of the next deal being above or below a line. If the
line is right, the chance that their mean wealth ever reaches 1/p is at most p (Ville's
inequality). The 5% is divided over all pairs and both directions.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from typing import Literal

import numpy as np
from scipy.special import expit, logsumexp

from ratings.elo import ELO_PER_LOGIT, fit

Pair = tuple[str, str]
Verdict = Literal["ahead", "behind", "level", "open"]

_ERROR_RATE = 0.05
_STAKES = np.geomspace(0.02, 0.95, 8)
_SMALLEST_ROUND, _ROUND_GROWTH = 5, 0.1


class Race:
    """An adaptive comparison of agents, which says which pairs need more deals.

    `tolerance` is the Elo gap within which two agents count as level.
    """

    def __init__(self, agents: Sequence[str], tolerance: float = 25.0) -> None:
        self.agents = list(agents)
        self.pairs: list[Pair] = list(combinations(agents, 2))
        self._edge = float(expit(tolerance / ELO_PER_LOGIT))
        self._needed = np.log(2 * len(self.pairs) / _ERROR_RATE * len(_STAKES))
        self._wins = np.zeros((len(agents), len(agents)))
        # For (a, b): the log wealth of betting that a scores over a half, and over 1 - edge.
        self._wealth = {
            ordered: np.zeros((2, len(_STAKES)))
            for a, b in self.pairs
            for ordered in ((a, b), (b, a))
        }
        self._proved = {ordered: np.zeros(2, dtype=bool) for ordered in self._wealth}

    def add(self, pair: Pair, scores: Iterable[float]) -> None:
        """Record the first agent's score, from 0 to 1, in each of some new deals. NaN is void."""
        own = np.fromiter(scores, float)
        known = ~np.isnan(own)
        lines = np.array([0.5, 1 - self._edge])[:, None, None]
        for (agent, opponent), won in ((pair, own), (pair[::-1], 1 - own)):
            wealth = self._wealth[agent, opponent]
            # Both lose their bets on a void deal, so a verdict holds whatever it would have given.
            wealth += np.log1p(2 * _STAKES[:, None] * (np.where(known, won, 0) - lines)).sum(2)
            self._proved[agent, opponent] |= logsumexp(wealth, axis=1) >= self._needed
            self._wins[self.agents.index(agent), self.agents.index(opponent)] += won[known].sum()

    def verdict(self, agent: str, opponent: str) -> Verdict:
        ahead, not_far_behind = self._proved[agent, opponent]
        behind, not_far_ahead = self._proved[opponent, agent]
        if ahead or behind:
            return "ahead" if ahead else "behind"
        return "level" if not_far_behind and not_far_ahead else "open"

    def ranking(self) -> list[str]:
        """The agents, best first.

        The order is Bradley-Terry's, but no agent stands right above one proved to beat it.
        """
        size = len(self.agents)
        prior_wins = 0.5 / size * (1 - np.eye(size))
        (elo,) = fit((self._wins + prior_wins)[None])
        order = [self.agents[index] for index in np.argsort(-elo.round(6), kind="stable")]
        index = 0
        while index + 1 < len(order):
            if self.verdict(order[index], order[index + 1]) == "behind":
                order[index : index + 2] = order[index + 1], order[index]
                index = max(0, index - 1)
            else:
                index += 1
        return order

    def open_pairs(self) -> list[Pair]:
        """The neighbours in the ranking whose verdict is still open. Empty once it is settled."""
        undecided = [set(p) for p in pairwise(self.ranking()) if self.verdict(*p) == "open"]
        return [pair for pair in self.pairs if set(pair) in undecided]

    @staticmethod
    def round_size(deals_so_far: int) -> int:
        """How many deals an open pair plays before the next look."""
        return max(_SMALLEST_ROUND, int(_ROUND_GROWTH * deals_so_far))
