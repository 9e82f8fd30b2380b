"""Curricula that replace some fresh deals with positions from the last step's matches.

Choosing positions changes what a seat should believe: if it restarts from lost hands, the other
seat seems to hold good cards. So in a game of hidden information every position keeps some chance
of being drawn, and importance weights make the restarts stand for ordinary play.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from random import Random
from typing import Any

from pydantic import Field

import games
from arena.records import Fixture, Match
from selfplay.credit.estimators import pooled, variance_within
from selfplay.losses.preferences import Preference
from selfplay.rollouts.branching import BranchPoint, open_turns
from selfplay.rollouts.samplers import Sampler, StepPlan, TurnWeights
from selfplay.rollouts.survey import return_variance

_DRAWN_EVENLY = 0.25
"""With hidden information, the share of draws that ignore priorities. It bounds the weights."""
_VARIANCE_DECAY, _LEAST_VARIANCE = 0.8, 0.01

Position = tuple[Fixture, float, int]
"""A branch, its priority, and how many of the policy's open turns came before it."""


class Restarts(Sampler):
    """Starts `restart_share` of the deals from a position, drawn by a subclass's priorities."""

    makes_branches = True

    restart_share: float = Field(0.25, ge=0, le=0.9)

    @abstractmethod
    def priorities(self, points: Sequence[BranchPoint]) -> list[float]:
        """How much each of a game's positions is wanted, as a number of 0 or more."""

    def observe(self, matches: Sequence[Match]) -> None:
        super().observe(matches)
        by_game = defaultdict(list)
        for match in (match for match in matches if not match.branching):
            for earlier, number in enumerate(open_turns(match)):
                by_game[match.game].append((match, number, earlier))
        self.state["positions"] = [
            (match.branch(number, 0), priority, earlier)
            for found in by_game.values()
            for (match, number, earlier), priority in zip(
                found, self.priorities([own[:2] for own in found]), strict=True
            )
        ]

    def fixtures(self, fresh: list[Fixture], rng: Random) -> Sequence[Fixture]:
        # A checkpoint from the pool may have left since the last step.
        agents, by_game = {name for f in fresh for name in f.seats}, defaultdict(list)
        for position in self.state.get("positions", ()):
            if agents.issuperset(position[0].seats):
                by_game[position[0].game].append(position)
        draws = {game: _Draws(game, positions) for game, positions in by_game.items()}
        corrections, fixtures = self.state.setdefault("corrections", {}), list[Fixture]()
        for (game, deal), group in groupby(fresh, lambda fixture: (fixture.game, fixture.deal)):
            if game not in draws or rng.random() >= self.restart_share:
                fixtures += group
                continue
            (branch, _, earlier), weight = draws[game].draw(rng)
            for _ in group:
                fixtures.append(_renumbered(branch, deal, rollout=len(fixtures)))
                if weight is not None:
                    corrections[fixtures[-1].id] = weight, earlier
        return fixtures

    def weights(self, matches: Sequence[Match]) -> TurnWeights:
        corrections, weights = self.state.get("corrections", {}), {}
        for match in matches:
            if match.branching and (correction := corrections.pop(match.id, None)):
                # A turn can be reached from a restart at itself, or at any open turn before it.
                (weight, earlier), opened = correction, set(open_turns(match))
                starts = accumulate(number in opened for number in range(len(match.turns)))
                weights[match.id] = [weight / max(1, earlier + count) for count in starts]
        return weights

    def conflict_with(self, recipe: Any) -> str | None:
        hiding = [game for game in recipe.games if not games.info(game).perfect_information]
        if hiding and issubclass(recipe.term_classes()[0], Preference):
            return (
                f"{recipe.sampler} weights its restarts to keep beliefs right in {hiding[0]}, and "
                f"the pairs of {recipe.objective} take no such weights"
            )
        return super().conflict_with(recipe)


class Sentinel(Restarts):
    """SENTINEL: restarts from the turns of seats that earned less than is usual in their role."""

    def priorities(self, points: Sequence[BranchPoint]) -> list[float]:
        roles = [match.roles[match.turns[number].seat] for match, number in points]
        returns = _movers_returns(points)
        usual = pooled(roles, [[own] for own in returns])
        return [float(own < role.mean) for own, role in zip(returns, usual, strict=True)]


class Rods(Restarts):
    """RODS: draws games and positions by how much their returns have varied lately."""

    def priorities(self, points: Sequence[BranchPoint]) -> list[float]:
        texts = [match.turns[number].observation for match, number in points]
        spreads = pooled(texts, [[own] for own in _movers_returns(points)])
        usual = variance_within(spreads)
        # One visit says nothing about a variance, so the game's stands in for the first.
        return [(spread.squares + usual) / spread.count for spread in spreads]

    def observe(self, matches: Sequence[Match]) -> None:
        super().observe(matches)
        variances = self.state.setdefault("variances", {})
        for game in dict.fromkeys(match.game for match in matches if match.returns):
            low, high = games.info(game).return_range
            now = return_variance(game, matches) * (2 / (high - low)) ** 2
            variances[game] = now + _VARIANCE_DECAY * (variances.get(game, now) - now)

    def plan(self, usual: StepPlan) -> StepPlan:
        plan, variances = super().plan(usual), self.state.get("variances", {})
        weights = {
            game: weight * max(variances.get(game, 1.0), _LEAST_VARIANCE)
            for game, weight in plan.games.items()
        }
        return replace(plan, games=weights)


class _Draws:
    """Draws from one game's positions."""

    def __init__(self, game: str, positions: Sequence[Position]) -> None:
        self._positions = positions
        self._corrects = not games.info(game).perfect_information
        self._matches = sum(earlier == 0 for _, _, earlier in positions)
        total = sum(priority for _, priority, _ in positions)
        evenly = _DRAWN_EVENLY * self._corrects if total else 1.0
        self._chances = [
            evenly / len(positions) + (1 - evenly) * priority / (total or 1)
            for _, priority, _ in positions
        ]
        self._cumulative = list(accumulate(self._chances))

    def draw(self, rng: Random) -> tuple[Position, float | None]:
        """A position; and with hidden information, the weight that makes it stand for a deal."""
        (at,) = rng.choices(range(len(self._positions)), cum_weights=self._cumulative)
        weight = 1 / (self._chances[at] * self._matches) if self._corrects else None
        return self._positions[at], weight


def _renumbered(branch: Fixture, deal: int, rollout: int) -> Fixture:
    """The same position in another deal's place, with later chance and samples of its own."""
    branching: Any = branch.branching
    redrawn = replace(branching, redraws=((len(branch.prefix), rollout),))
    return replace(branch, deal=deal, rollout=rollout, branching=redrawn)


def _movers_returns(points: Sequence[BranchPoint]) -> list[float]:
    return [match.returns[match.turns[number].seat] for match, number in points]
