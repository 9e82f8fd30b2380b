"""Mean returns, cut in the ways that each kind of game calls for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isnan

from ratings.resampling import Estimate, Tally
from ratings.results import WIN_OR_LOSE, Range, Result, duels, in_order, own_returns


@dataclass(frozen=True, slots=True)
class CrossPlay:
    """How well the agents of a cooperative game score with each partner."""

    matrix: dict[tuple[str, str], Estimate]
    """The team's score for each agent and partner. An agent with itself is self-play."""
    with_others: dict[str, Estimate]


def mean_returns(
    results: Iterable[Result], return_range: Range = WIN_OR_LOSE
) -> dict[str, Estimate]:
    """Each agent's return a match."""
    tally: Tally[str] = Tally()
    for result in in_order(results):
        for agent, payoff in own_returns(result):
            tally.add(result.deal, agent, payoff)
    return tally.means(return_range)


def joint_returns(results: Iterable[Result], return_range: Range) -> dict[str, Estimate]:
    """The sum of all seats' returns, in each agent's matches."""
    tally: Tally[str] = Tally()
    seats = 0
    for result in in_order(results):
        seats = len(result.agents)
        for agent in dict.fromkeys(result.agents):
            tally.add(result.deal, agent, sum(result.payoffs))
    return tally.means((seats * return_range[0], seats * return_range[1]))


def role_returns(results: Iterable[Result], return_range: Range) -> dict[tuple[str, str], Estimate]:
    """The mean return of each (agent, role)."""
    return _by_role(results, float).means(return_range)


def role_win_rates(results: Iterable[Result]) -> dict[tuple[str, str], Estimate]:
    """How often each (agent, role) has a positive return."""
    return _by_role(results, lambda payoff: payoff > 0).means((0, 1))


def _by_role(results: Iterable[Result], score: Callable[[float], float]) -> Tally[tuple[str, str]]:
    tally: Tally[tuple[str, str]] = Tally()
    for result in in_order(results):
        for agent, role, payoff in zip(result.agents, result.roles, result.payoffs, strict=True):
            tally.add(result.deal, (agent, role), payoff if isnan(payoff) else score(payoff))
    return tally


def cross_play(results: Iterable[Result], return_range: Range) -> CrossPlay:
    """In a cooperative game, the score of each agent with each partner, and with all others."""
    pairs: Tally[tuple[str, str]] = Tally()
    with_others: Tally[str] = Tally()
    for result in in_order(results):
        team, score = list(dict.fromkeys(result.agents)), result.payoffs[0]
        for agent in team:
            for partner in [other for other in team if other != agent] or team:
                pairs.add(result.deal, (agent, partner), score)
            if len(team) > 1:
                with_others.add(result.deal, agent, score)
    return CrossPlay(pairs.means(return_range), with_others.means(return_range))


def head_to_head(
    results: Iterable[Result], return_range: Range = WIN_OR_LOSE
) -> dict[tuple[str, str], Estimate]:
    """Each agent's score against each opponent, from 0 to 1."""
    tally: Tally[tuple[str, str]] = Tally()
    for result in in_order(results):
        for agent, opponent, score in duels(result, return_range):
            tally.add(result.deal, (agent, opponent), score)
            tally.add(result.deal, (opponent, agent), 1 - score)
    return tally.means((0, 1))
