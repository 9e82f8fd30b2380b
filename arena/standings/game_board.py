"""One game's table: which statistic orders it, and what a reader must be told about it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import ratings
from arena.standings.conduct import Conduct, conduct_by_agent, repeat_notes
from arena.standings.pooling import Played
from arena.standings.results import table_deal, to_results
from games import GameInfo
from ratings import Estimate, Result
from ratings.nash import cycles
from ratings.ranking import Place, linked_groups
from ratings.resampling import FEWEST_DEALS, Key, bounded
from ratings.results import WIN_OR_LOSE, Range, duels, in_order
from ratings.scores import CrossPlay, pair_returns, role_returns

_EVEN_SCHEDULE = 0.9


class GameBoard:
    """The leaderboard of one game, with every statistic that its kind calls for."""

    def __init__(self, game: GameInfo, played: Played) -> None:
        self.game, self.played = game, played
        self.results = in_order(to_results(played.rated))
        rated = {agent for result in self.results.distinct for agent in result.agents}
        self.open = [result for result in played.open_results() if rated.issuperset(result.agents)]
        """The seatings of unfinished deals among the agents that are ranked."""
        self.means = self._estimates(ratings.mean_returns)
        self.skills = ratings.trueskill([] if game.kind == "cooperative" else self.results)
        opposed: Iterable[Result] = self.results if game.competitive else []
        self.elo = ratings.bradley_terry(opposed, game.return_range)
        if self.open and self.elo.ratings:
            bounds = ratings.bradley_terry([*opposed, *self.open], game.return_range).ratings
            self.elo = replace(self.elo, ratings=_widened(self.elo.ratings, bounds))
        self.head_to_head = self._estimates(ratings.head_to_head) if game.competitive else {}

    def _estimates(
        self,
        statistic: Callable[[Iterable[Result], Range], dict[Key, Estimate]],
        results: Iterable[Result] | None = None,
    ) -> dict[Key, Estimate]:
        """A statistic of the rated deals, whose intervals allow for any end of the open ones."""
        results = self.results if results is None else results
        found = statistic(results, self.game.return_range)
        if not self.open:
            return found
        return _widened(found, statistic([*results, *self.open], self.game.return_range))

    @cached_property
    def meetings(self) -> dict[tuple[str, str], int]:
        """In how many deals each two agents met, both ways round."""
        if self.game.competitive:
            return {pair: score.deals for pair, score in self.head_to_head.items()}
        deals: dict[tuple[str, str], set[int]] = defaultdict(set)
        for result in self.results:
            for agent, other, _ in duels(result, self.game.return_range):
                deals[agent, other].add(result.deal)
                deals[other, agent].add(result.deal)
        return {pair: len(shared) for pair, shared in deals.items()}

    @cached_property
    def evenly_scheduled(self) -> bool:
        """Whether every two agents met about equally often, which makes mean returns comparable."""
        deals, agents = list(self.meetings.values()), len(self.means)
        everyone_met = len(deals) == agents * (agents - 1)
        return everyone_met and (not deals or min(deals) >= _EVEN_SCHEDULE * max(deals))

    @cached_property
    def ordered_by(self) -> str:
        """The column that orders the table: `mean_return` or `elo`."""
        size_matters = self.game.return_range != WIN_OR_LOSE
        by_return = not self.elo.ratings or (size_matters and self.evenly_scheduled)
        return "mean_return" if by_return else "elo"

    @cached_property
    def rankings(self) -> list[list[Place]]:
        """A ranking for each group of agents that matches link."""
        estimates = self.means | (self.elo.ratings if self.ordered_by == "elo" else {})
        groups = [list(self.means)]
        if self.game.kind != "cooperative":  # A team score needs no meeting to be compared.
            groups = linked_groups(list(self.means), self.meetings)
        return [ratings.rank({agent: estimates[agent] for agent in group}) for group in groups]

    @cached_property
    def has_ranks(self) -> bool:
        """Whether the order of the table says which agent is better."""
        if self.game.competitive:
            return True
        return self.game.kind != "cooperative" and self.evenly_scheduled

    @cached_property
    def cross_play(self) -> CrossPlay:
        if self.game.kind != "cooperative":
            return CrossPlay({}, {})
        return CrossPlay(
            self._estimates(lambda *given: ratings.cross_play(*given).matrix),
            self._estimates(lambda *given: ratings.cross_play(*given).with_others),
        )

    @cached_property
    def conduct(self) -> dict[str, Conduct]:
        return conduct_by_agent(self.played.stored)

    def rows(self) -> list[dict[str, Any]]:
        """One row for each agent, in the order of the rankings."""
        matches: Counter[str] = Counter()
        for seats, times in Counter(result.agents for result in self.results).items():
            matches.update(dict.fromkeys(seats, times))
        without_forfeits = self._means_without_forfeits()
        joint = self._estimates(ratings.joint_returns) if self.game.kind == "mixed-motive" else {}
        nash = ratings.nash_average(self.head_to_head)
        rows = []
        for group, ranking in enumerate(self.rankings, start=1):
            for place in ranking:
                agent, skill = place.agent, self.skills.get(place.agent)
                ranked = place if self.has_ranks else None
                rows.append(
                    {
                        "agent": agent,
                        "matches": matches[agent],
                        "deals": self.means[agent].deals,
                        "group": group,
                        "rank": ranked and ranked.rank,
                        "rank_interval": ranked and ranked.rank_interval,
                        "ahead_of_next": ranked and ranked.ahead_of_next,
                        "deals_needed": ranked and ranked.deals_needed,
                        **_columns("mean_return", self.means[agent]),
                        **_columns("elo", self.elo.ratings.get(agent)),
                        "mu": skill and skill.mu,
                        "sigma": skill and skill.sigma,
                        "conservative": skill and skill.conservative,
                        "nash": nash and nash.ratings.get(agent),
                        "nash_weight": nash and nash.weights.get(agent),
                        **_columns("joint_return", joint.get(agent)),
                        **_columns("self_play", self.cross_play.matrix.get((agent, agent))),
                        **_columns("with_others", self.cross_play.with_others.get(agent)),
                        **_columns("without_forfeits", without_forfeits.get(agent)),
                        **self.conduct[agent].columns(),
                    }
                )
        return rows

    def details(self) -> dict[str, Any]:
        kind = self.game.kind
        by_partner = self._estimates(pair_returns) if kind == "mixed-motive" else {}
        win_rates = self._estimates(_role_win_rates) if kind == "hidden-role" else {}
        return {
            "kind": kind,
            "version": self.game.version,
            "ordered_by": self.ordered_by,
            "head_to_head": _cells(self.head_to_head, "opponent"),
            "cross_play": _cells(self.cross_play.matrix, "partner"),
            "pair_returns": _cells(by_partner, "partner"),
            "role_win_rates": _cells(win_rates, "role"),
            "role_returns": _cells(self._estimates(_role_returns), "role"),
            "role_sides": self._role_sides(),
            "trueskill_history": {agent: skill.history for agent, skill in self.skills.items()},
            "unrated": [
                {"agent": agent, "matches": 0, **conduct.columns()}
                for agent, conduct in self.conduct.items()
                if agent not in self.means
            ],
            "notes": [*self._coverage_notes(), *self._ranking_notes()],
        }

    def _role_sides(self) -> dict[str, str]:
        """The side of each role that is always on the same one."""
        dealt = {(match.roles, match.sides) for match in self.played.rated}
        pairs = sorted({(r, s) for own in dealt for r, s in zip(*own, strict=True) if s})
        times = Counter(role for role, _ in pairs)
        return {role: side for role, side in pairs if times[role] == 1}

    def _means_without_forfeits(self) -> dict[str, Estimate]:
        # Whole deals go, as with void matches: one seating alone would keep its luck.
        rated = self.played.rated
        spoiled = {table_deal(m) for m in rated if m.outcome == "forfeit"}
        if not spoiled:
            return self.means
        kept = (m for m in rated if table_deal(m) not in spoiled)
        return self._estimates(ratings.mean_returns, to_results(kept))

    def _coverage_notes(self) -> Iterator[str]:
        stored, rated = self.played.stored, self.played.rated
        if unrated := len(stored) - len(rated):
            void = sum(match.outcome == "void" for match in stored)
            yield (
                f"{unrated} of {len(stored)} matches are not rated: {void} void, and the rest in "
                "deals that lack a seating."
            )
        if unknown := sum(not result.returns for result in self.open):
            yield (
                f"Ranks and intervals hold whatever the {unknown:,} void or unfinished matches "
                "between rated agents would have given. The other figures rest on the rated ones."
            )
        tables = dict.fromkeys(match.table for match in stored)
        entered = dict.fromkeys(name for table in tables for name in table)
        if absent := [name for name in entered if name not in self.means]:
            yield f"No rated match for {', '.join(absent)}."
        if few := [agent for agent, mean in self.means.items() if mean.interval is None]:
            yield f"Too few deals for intervals (under {FEWEST_DEALS}): {', '.join(few)}."
        if not self.game.has_chance:
            yield from repeat_notes(rated)

    def _ranking_notes(self) -> Iterator[str]:
        if self.game.kind == "cooperative":
            yield "A cooperative game: these are team scores, and no agent wins."
            return
        if len(self.means) == 1:
            yield "Only one agent has played, so there is nothing to compare it with."
        if len(self.rankings) > 1:
            groups = "; ".join(", ".join(p.agent for p in ranking) for ranking in self.rankings)
            yield f"These groups never met, so each is ranked on its own: {groups}."
        if not self.has_ranks:
            yield "Agents met different partners, so their returns do not rank them."
            return
        if self.ordered_by == "elo" and not self.evenly_scheduled:
            yield "Agents met different opponents: Elo allows for that, and mean return does not."
        for ranking in self.rankings:
            disagreements = []
            for upper, lower in pairwise(ranking):
                has_intervals = all(self.means[place.agent].interval for place in (upper, lower))
                if not upper.ahead_of_next and has_intervals:
                    outlook = self._outlook(upper, lower)
                    yield f"{upper.agent} and {lower.agent} cannot be told apart; {outlook}."
                if self.skills[lower.agent].mu > self.skills[upper.agent].mu + 1e-6:
                    disagreements.append(f"{lower.agent} above {upper.agent}")
            if disagreements:
                yield (
                    f"TrueSkill disagrees, and puts {', '.join(disagreements)}: it counts who "
                    "won each deal, and not by how much."
                )
        for ring in cycles(self.head_to_head):
            yield (
                f"Results are cyclic among {', '.join(ring)}: no single order fits them, so read "
                "the Nash average and the head-to-head scores."
            )

    def _outlook(self, upper: Place, lower: Place) -> str:
        if needed := upper.deals_needed:
            return f"about {needed:,} more {'deal' if needed == 1 else 'deals'} might"
        if any({upper.agent, lower.agent} & set(result.agents) for result in self.open):
            return "the matches without a result could put either ahead"
        return "they may be equal"


def _widened(rated: Mapping[Key, Estimate], bounds: Mapping[Key, Estimate]) -> dict[Key, Estimate]:
    return {key: bounded(own.value, *bounds[key].bounds, own.deals) for key, own in rated.items()}


def _role_returns(
    results: Iterable[Result], return_range: Range
) -> dict[tuple[str, str], Estimate]:
    # A deal of which no match is stored has no known roles.
    known = all(result.roles for result in results)
    return role_returns(results if known else [r for r in results if r.roles], return_range)


def _role_win_rates(results: Iterable[Result], _: Range) -> dict[tuple[str, str], Estimate]:
    return ratings.role_win_rates(result for result in results if result.roles)


def _columns(name: str, estimate: Estimate | None) -> dict[str, Any]:
    return {name: estimate and estimate.value, f"{name}_interval": estimate and estimate.interval}


def _cells(matrix: Mapping[tuple[str, str], Estimate], other: str) -> list[dict[str, Any]]:
    return [
        {"agent": agent, other: column, "deals": cell.deals, **_columns("score", cell)}
        for (agent, column), cell in matrix.items()
    ]
