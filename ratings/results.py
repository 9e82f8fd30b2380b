"""The plain input of every statistic here."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from operator import attrgetter

import numpy as np

Range = tuple[float, float]
WIN_OR_LOSE: Range = (-1.0, 1.0)


@dataclass(frozen=True, slots=True)
class Result:
    """The outcome of one match. Each statistic takes the results of one game."""

    deal: int
    """Results with one deal share their luck, and are resampled together."""
    agents: tuple[str, ...]
    returns: tuple[float, ...]
    """Empty if the match is void. Intervals then allow for any result that it could have had."""
    sides: tuple[str | None, ...] = ()
    roles: tuple[str, ...] = ()
    position: int = 0
    """Its place in the schedule, which orders the results of a deal."""

    @property
    def has_teams(self) -> bool:
        return len(self.agents) > 2 and any(self.sides)

    @property
    def payoffs(self) -> tuple[float, ...]:
        # A void match has no returns. NaN carries that through the arithmetic, to a `Tally`.
        return self.returns if len(self.returns) else (math.nan,) * len(self.agents)


class Ordered:
    """Results in schedule order, whatever the order in which matches finished.

    Most of a long run repeats a few seatings and returns, so a statistic scores each of the
    `distinct` results once. For each result, `copies` has its index among those.
    """

    def __init__(self, results: Iterable[Result]) -> None:
        self._results = sorted(results, key=attrgetter("deal", "position"))
        numbers: dict[tuple[object, ...], int] = {}
        alike = ((tuple(r.agents), tuple(r.returns), tuple(r.sides), tuple(r.roles)) for r in self)
        self.copies = np.fromiter((numbers.setdefault(each, len(numbers)) for each in alike), int)
        self.distinct = [self._results[at] for at in np.unique(self.copies, return_index=True)[1]]
        deals: dict[int, int] = {}
        self.deals = np.fromiter((deals.setdefault(r.deal, len(deals)) for r in self), int)
        """Each result's deal, numbered from 0."""

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)


def in_order(results: Iterable[Result]) -> Ordered:
    return results if isinstance(results, Ordered) else Ordered(results)


def own_returns(result: Result) -> Iterable[tuple[str, float]]:
    """Each agent at the table, with the mean return of its seats."""
    if len(set(result.agents)) == len(result.agents):
        return zip(result.agents, result.payoffs, strict=True)
    by_agent = defaultdict(list)
    for agent, payoff in zip(result.agents, result.payoffs, strict=True):
        by_agent[agent].append(payoff)
    return [(agent, sum(returns) / len(returns)) for agent, returns in by_agent.items()]


def duels(result: Result, return_range: Range) -> Iterator[tuple[str, str, float]]:
    """Each two opposing seats, with the first one's score from 0 to 1.

    The score is fractional, so that the size of a win counts: 1 is the game's widest margin. In a
    void match it is NaN.
    """
    agents, returns, teams = result.agents, result.payoffs, result.has_teams
    widest = 2 * (return_range[1] - return_range[0])
    for one, other in combinations(range(len(agents)), 2):
        allied = agents[one] == agents[other] or (
            teams and result.sides[one] == result.sides[other]
        )
        if not allied:
            score = 0.5 + (returns[one] - returns[other]) / widest
            yield agents[one], agents[other], min(max(score, 0.0), 1.0)  # In this order, NaN stays.
