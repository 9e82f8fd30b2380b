"""TrueSkill. It sees who won and never by how much.

All the seatings of a deal count as one result, so that the luck of the deal cancels. Team games
count once a match.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import NormalDist, fmean

import trueskill as engine

from ratings.results import Result, in_order, own_returns

Belief = tuple[float, float]
Team = Mapping[Hashable, float]
"""Members, and the weight of each."""
Contest = tuple[Sequence[Team], Sequence[float]]
"""The teams of one update, and their scores."""

_DRAW_QUANTILE = NormalDist().inv_cdf((1 + engine.DRAW_PROBABILITY) / 2)
_CLOSED_FORM_REACH = 5
_HISTORY_POINTS = 100


@dataclass(frozen=True, slots=True)
class Skill:
    """A TrueSkill rating: the mean and standard deviation of the belief about an agent."""

    mu: float = engine.MU
    sigma: float = engine.SIGMA
    history: tuple[tuple[int, float, float], ...] = field(default=(), repr=False)
    """(deals so far, mu, sigma), at up to about a hundred points."""

    @property
    def conservative(self) -> float:
        return self.mu - 3 * self.sigma


def trueskill(results: Iterable[Result], tau: float = 0.0) -> dict[str, Skill]:
    """Each agent's TrueSkill rating after these results.

    `tau` lets skills drift between results; agents that do not change need none.
    """
    ordered = in_order(results)
    beliefs: dict[Hashable, Belief] = {
        agent: (engine.MU, engine.SIGMA)
        for result in ordered.distinct
        if len(result.returns)
        for agent in result.agents
    }
    history: dict[str, list[tuple[int, float, float]]] = {str(agent): [] for agent in beliefs}
    tables = [frozenset(result.agents) for result in ordered.distinct]
    has_teams = [result.has_teams for result in ordered.distinct]
    by_deal: dict[int, list[int]] = defaultdict(list)
    for result, copy in zip(ordered, ordered.copies.tolist(), strict=True):
        if len(result.returns):
            by_deal[result.deal].append(copy)

    @cache
    def contest(*copies: int) -> Contest | None:
        results = [ordered.distinct[copy] for copy in copies]
        return _of_teams(results[0], beliefs) if results[0].has_teams else _of_table(results)

    deals = len(by_deal)
    for done, copies in enumerate(by_deal.values(), start=1):
        seatings: dict[frozenset[str], list[int]] = defaultdict(list)
        for copy in copies:
            if not has_teams[copy]:
                seatings[tables[copy]].append(copy)
        for counted_once in [*([copy] for copy in copies if has_teams[copy]), *seatings.values()]:
            if found := contest(*counted_once):
                update(beliefs, *found, tau)
        if (deals - done) % math.ceil(deals / _HISTORY_POINTS) == 0:
            for agent, points in history.items():
                points.append((done, *beliefs[agent]))
    return {agent: Skill(*beliefs[agent], tuple(points)) for agent, points in history.items()}


def overall_skill(games: Sequence[Mapping[str, Skill]]) -> dict[str, Skill]:
    """Each agent's mean skill over the games that it has played, each with equal weight."""
    overall = {}
    for agent in dict.fromkeys(agent for game in games for agent in game):
        skills = [game[agent] for game in games if agent in game]
        sigma = math.hypot(*(skill.sigma for skill in skills)) / len(skills)
        overall[agent] = Skill(fmean(skill.mu for skill in skills), sigma)
    return overall


def update(
    beliefs: dict[Hashable, Belief], teams: Sequence[Team], scores: Sequence[float], tau: float
) -> None:
    """Apply one result, in which the team with the higher score won."""
    if len(teams) != 2 or not _update_two(beliefs, teams, scores, tau):
        update_by_engine(beliefs, teams, scores, tau)


def update_by_engine(
    beliefs: dict[Hashable, Belief], teams: Sequence[Team], scores: Sequence[float], tau: float
) -> None:
    """`update` through the `trueskill` package, which takes any number of teams."""
    groups = [[engine.Rating(*beliefs[member]) for member in team] for team in teams]
    arguments = (groups, [-score for score in scores], [list(team.values()) for team in teams])
    try:
        rated = _environment(tau, None).rate(*arguments)
    except FloatingPointError:  # A huge upset. This back end is exact there, but slow.
        rated = _environment(tau, "mpmath").rate(*arguments)
    for team, group in zip(teams, rated, strict=True):
        for member, rating in zip(team, group, strict=True):
            beliefs[member] = float(rating.mu), float(rating.sigma)


@cache
def _environment(tau: float, backend: str | None) -> engine.TrueSkill:
    return engine.TrueSkill(tau=tau, backend=backend)


def _update_two(
    beliefs: dict[Hashable, Belief], teams: Sequence[Team], scores: Sequence[float], tau: float
) -> bool:
    """Update two teams in closed form, which is much faster than the `trueskill` package.

    Returns False, with nothing changed, if the result is too surprising for the closed form.
    """
    winner, loser = teams if scores[0] >= scores[1] else reversed(teams)
    members = [*winner.items(), *((member, -weight) for member, weight in loser.items())]
    lead = variance = 0.0
    for member, weight in members:
        mu, sigma = beliefs[member]
        lead += weight * mu
        variance += weight**2 * (sigma**2 + tau**2 + engine.BETA**2)
    spread = math.sqrt(variance)
    lead /= spread
    margin = _DRAW_QUANTILE * math.sqrt(len(members)) * engine.BETA / spread
    if abs(lead) > _CLOSED_FORM_REACH:
        return lead > 0 and scores[0] != scores[1]  # A win this expected changes nothing.
    if scores[0] == scores[1]:
        upper, lower = margin - lead, -margin - lead
        mass = _cdf(upper) - _cdf(lower)
        shift = (_pdf(lower) - _pdf(upper)) / mass
        shrink = shift**2 + (upper * _pdf(upper) - lower * _pdf(lower)) / mass
    else:
        shift = _pdf(lead - margin) / _cdf(lead - margin)
        shrink = shift * (shift + lead - margin)
    for member, weight in members:
        mu, sigma = beliefs[member]
        own = sigma**2 + tau**2
        after = own * (1 - weight**2 * own / variance * shrink)
        beliefs[member] = mu + weight * own / spread * shift, math.sqrt(after)
    return True


def _pdf(x: float) -> float:
    return math.exp(-x * x / 2) / math.sqrt(math.tau)


def _cdf(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


def _of_table(seatings: Sequence[Result]) -> Contest | None:
    """Each agent as a team of one, with its returns from all the seatings of a deal."""
    totals: dict[str, float] = defaultdict(float)
    for result in seatings:
        for agent, payoff in own_returns(result):
            totals[agent] += payoff
    scores = [round(total, 9) for total in totals.values()]
    return ([{agent: 1} for agent in totals], scores) if len(totals) > 1 else None


def _of_teams(result: Result, beliefs: dict[Hashable, Belief]) -> Contest | None:
    """A match's teams, and the score of each.

    An agent on several sides counts for the one that has most of its seats. Its weight is its
    seats there less its seats elsewhere.
    """
    seats: dict[Hashable, list[int]] = defaultdict(list)
    for seat, side in enumerate(result.sides):
        seats[side or seat].append(seat)
    unequal = len({len(held) for held in seats.values()}) > 1
    teams: list[Team] = []
    for name, held in seats.items():
        members = [result.agents[seat] for seat in held]
        net = {agent: 2 * members.count(agent) - result.agents.count(agent) for agent in members}
        team: dict[Hashable, float] = {agent: share for agent, share in net.items() if share > 0}
        if unequal:
            # TrueSkill adds a team up. This member starts the sides level and learns their edge.
            team["side", name] = 1
            beliefs.setdefault(("side", name), (-engine.MU * len(held), engine.SIGMA))
        teams.append(team)
    scores = [fmean(result.returns[seat] for seat in held) for held in seats.values()]
    is_contest = len(teams) > 1 and all(teams) and len(set(result.agents)) > 1
    return (teams, scores) if is_contest else None
