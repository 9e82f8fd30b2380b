"""Mean returns, cut in the ways that each kind of game calls for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
    return Tally.of(results, own_returns).means(return_range)


def joint_returns(results: Iterable[Result], return_range: Range) -> dict[str, Estimate]:
    """The sum of all seats' returns, in each agent's matches."""
    results = in_order(results)
    seats = max((len(result.agents) for result in results.distinct), default=0)
    tally = Tally.of(results, lambda r: dict.fromkeys(r.agents, sum(r.payoffs)).items())
    return tally.means((seats * return_range[0], seats * return_range[1]))


def role_returns(results: Iterable[Result], return_range: Range) -> dict[tuple[str, str], Estimate]:
    """The mean return of each (agent, role)."""
    return _by_role(results, float).means(return_range)


def role_win_rates(results: Iterable[Result]) -> dict[tuple[str, str], Estimate]:
    """How often each (agent, role) has a positive return."""
    return _by_role(results, lambda payoff: payoff > 0).means((0, 1))


def _by_role(results: Iterable[Result], score: Callable[[float], float]) -> Tally[tuple[str, str]]:
    def scores(result: Result) -> Iterator[tuple[tuple[str, str], float]]:
        for agent, role, payoff in zip(result.agents, result.roles, result.payoffs, strict=True):
            yield (agent, role), payoff if isnan(payoff) else score(payoff)

    return Tally.of(results, scores)


def cross_play(results: Iterable[Result], return_range: Range) -> CrossPlay:
    """In a cooperative game, the score of each agent with each partner, and with all others."""

    def team(result: Result) -> dict[str, float]:
        return dict.fromkeys(result.agents, result.payoffs[0])

    results = in_order(results)
    pairs = Tally.of(results, lambda r: _by_partner(team(r)))
    with_others = Tally.of(results, lambda r: team(r).items() if len(team(r)) > 1 else ())
    return CrossPlay(pairs.means(return_range), with_others.means(return_range))


def pair_returns(results: Iterable[Result], return_range: Range) -> dict[tuple[str, str], Estimate]:
    """Each agent's mean return at the tables of each other agent."""
    return Tally.of(results, lambda r: _by_partner(dict(own_returns(r)))).means(return_range)


def _by_partner(scores: Mapping[str, float]) -> Iterator[tuple[tuple[str, str], float]]:
    """Each agent's score, once with each other agent at its table, or else with itself."""
    for agent, score in scores.items():
        for partner in [other for other in scores if other != agent] or [agent]:
            yield (agent, partner), score


def head_to_head(
    results: Iterable[Result], return_range: Range = WIN_OR_LOSE
) -> dict[tuple[str, str], Estimate]:
    """Each agent's score against each opponent, from 0 to 1."""

    def scores(result: Result) -> Iterator[tuple[tuple[str, str], float]]:
        for agent, opponent, score in duels(result, return_range):
            yield (agent, opponent), score
            yield (opponent, agent), 1 - score

    return Tally.of(results, scores).means((0, 1))
