"""Which matches a step plays: fresh deals, and the samplers that make its fixtures of them."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from random import Random
from typing import Any, ClassVar

import trueskill

import games
from arena.engine.referee import Limits, Referee
from arena.jobs.entrants import enter_all
from arena.records import Branching, Fixture, Match, deal_seed
from games import Stopped
from selfplay.credit.trajectories import POLICY
from selfplay.parts import Part
from selfplay.rollouts.options import POOL, SELF, RolloutOptions

TurnWeights = Mapping[str, Sequence[float]]
"""By a match's id, how much each of its turns counts. In any other match, each counts 1."""

_FIXTURE = "a fixture's fields"
_RECENT_CHECKPOINTS = 3
_DEALS_TO_FIND_ROLES = 20
_MOST_ROUNDS = 1000


@dataclass(frozen=True, slots=True)
class StepPlan:
    """How a step's fresh deals are drawn and played."""

    step: int
    games: Mapping[str, float]
    """The weight of each game, in the recipe's order."""
    opponents: Mapping[str, float]
    """The weight of each opponent, by the name that it has in a match. `policy` is self-play."""
    max_turns: int
    retries: int
    """How often a refused reply is asked for again."""


class Sampler(Part):
    """Chooses what a step plays. It may learn from how the last step's matches went.

    A step calls `plan`, `fixtures`, `more` until that gives nothing, `weights` and `observe`.
    """

    makes_branches: ClassVar[bool] = False
    """Whether some of its matches go on from a turn of another."""
    grows_trees: ClassVar[bool] = False
    """Whether that other match is of the same step."""

    def plan(self, usual: StepPlan) -> StepPlan:
        """The recipe's plan for a step, or a changed copy of it."""
        return usual

    @abstractmethod
    def fixtures(self, fresh: list[Fixture], rng: Random) -> Sequence[Fixture]:
        """`fresh` are new deals, drawn by the step's plan and size.

        Return those, or others in their place. No two may be the same match.
        """

    def more(self, rounds: Sequence[Sequence[Match]], rng: Random) -> Sequence[Fixture]:
        """A further round of the step, given its matches so far. The same weights play it.

        With `max_staleness` this runs beside an earlier step, so it must not use `state`.
        """
        return ()

    def weights(self, matches: Sequence[Match]) -> TurnWeights:
        """How much the step's turns count, to make up for how they were chosen."""
        return {}

    def observe(self, matches: Sequence[Match]) -> None:
        """Called with each step's matches, in the order of their fixtures."""

    def conflict_with(self, recipe: Any) -> str | None:
        if self.makes_branches and recipe.history != "none":
            return (
                f"sampler {recipe.sampler} starts matches in the middle, where a seat has no "
                "earlier turns to be shown, so it needs history=none"
            )
        return None

    def state_dict(self) -> dict[str, Any]:
        return _as_plain_data(self.state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(_with_fixtures(state))


class FreshDeals(Sampler):
    """Plays new deals at every step."""

    def fixtures(self, fresh: list[Fixture], rng: Random) -> Sequence[Fixture]:
        return fresh


def _as_plain_data(value: Any) -> Any:
    if type(value) is Fixture:
        return {_FIXTURE: asdict(value)}
    if type(value) is dict:
        return {key: _as_plain_data(own) for key, own in value.items()}
    return type(value)(map(_as_plain_data, value)) if type(value) in (list, tuple) else value


def _with_fixtures(value: Any) -> Any:
    if type(value) is dict and _FIXTURE in value:
        branching = value[_FIXTURE]["branching"]
        return Fixture(**value[_FIXTURE] | {"branching": branching and Branching(**branching)})
    if type(value) is dict:
        return {key: _with_fixtures(own) for key, own in value.items()}
    return type(value)(map(_with_fixtures, value)) if type(value) in (list, tuple) else value


class Deals:
    """Draws each deal's game and opponent by the recipe's weights."""

    def __init__(self, options: RolloutOptions, first_deal: int) -> None:
        self._options, self._first_deal = options, first_deal
        self.games = [games.info(spec) for spec in options.games]
        specs = [spec for spec in options.opponents if spec not in (SELF, POOL)]
        self.opponents = enter_all(specs)
        """The opponents that are neither the policy nor one of its checkpoints."""
        for opponent in self.opponents:
            for game in self.games:
                opponent.check(game)
        self._names = {spec: o.name for spec, o in zip(specs, self.opponents, strict=True)}

    def roles(self) -> list[str]:
        found = []
        for game in self.games:
            for seed in range(_DEALS_TO_FIND_ROLES):
                found += Referee(Fixture(game.spec, 0, seed, ("",) * game.players), Limits()).roles
        return sorted(set(found))

    def plan(self, step: int, checkpoint: str = "") -> StepPlan:
        """The recipe's own. `checkpoint` is the name of the opponent that stands for the pool."""
        options, names = self._options, {**self._names, SELF: POLICY, POOL: checkpoint}
        weights = defaultdict[str, float](float)
        for game, weight in zip(self.games, options.games.values(), strict=True):
            weights[game.spec] += weight  # One game may be spelled in two ways.
        opponents = {names[spec]: weight for spec, weight in options.opponents.items()}
        # Otherwise there are no retries: a first reply is what is being trained.
        retries = int(step <= options.retry_steps)
        return StepPlan(step, dict(weights), opponents, options.max_turns, retries)

    def fresh(self, plan: StepPlan, matches: int, rng: Random) -> list[Fixture]:
        options = self._options
        first = self._first_deal + (plan.step - 1) * options.matches_per_step // options.group_size
        count = matches // options.group_size
        played = rng.choices(list(map(games.info, plan.games)), list(plan.games.values()), k=count)
        against = rng.choices(list(plan.opponents), list(plan.opponents.values()), k=count)
        fixtures = []
        for deal, (game, opponent) in enumerate(zip(played, against, strict=True), start=first):
            seats = [opponent] * game.players
            seats[deal % game.players] = POLICY
            seed = deal_seed(options.seed, game.spec, deal)
            fixtures += [
                Fixture(game.spec, deal, seed, tuple(seats), rollout=rollout)
                for rollout in range(options.group_size)
            ]
        return fixtures


def pool_weights(rule: str, steps: list[int], metrics: dict[str, dict[int, float]]) -> list[float]:
    """How likely each of the checkpoints at `steps` is to be the next opponent."""
    if rule == "recent":
        return [float(step in steps[-_RECENT_CHECKPOINTS:]) for step in steps]
    mus, sigmas = metrics.get("trueskill/mu", {}), metrics.get("trueskill/sigma", {})
    if rule == "uniform" or not mus.keys() >= set(steps):
        return [1.0] * len(steps)
    skills = [trueskill.Rating(mus[step], sigmas[step]) for step in steps]
    return [trueskill.quality_1vs1(skills[-1], skill) for skill in skills]


class StepSampling:
    """One step's matches. Making it draws the first round, and `play` may come later."""

    def __init__(
        self, sampler: Sampler, deals: Deals, usual: StepPlan, matches: int, rng: Random
    ) -> None:
        self._sampler, self._rng = sampler, rng
        self._known = {POLICY, *usual.opponents, *usual.games}
        plan = sampler.plan(usual)
        if plan is not usual:
            self._check_plan(plan)
        self.limits = Limits(retries=plan.retries, max_turns=plan.max_turns)
        fresh = deals.fresh(plan, matches, rng)
        self.fixtures = sampler.fixtures(fresh.copy(), rng)
        if self.fixtures != fresh:
            self._check("fixtures", self.fixtures, earlier=[])

    def play(self, play_round: Callable[[Sequence[Fixture]], list[Match]]) -> list[Match]:
        """The matches of all rounds, in order."""
        rounds = [play_round(self.fixtures)]
        matches = rounds[0].copy()
        while fixtures := self._sampler.more(rounds, self._rng):
            if len(rounds) == _MOST_ROUNDS:
                raise self._mistake("more", f"still asks for more after {_MOST_ROUNDS} rounds")
            self._check("more", fixtures, earlier=matches)
            rounds.append(play_round(fixtures))
            matches += rounds[-1]
        return matches

    def _check_plan(self, plan: Any) -> None:
        if not isinstance(plan, StepPlan):
            raise self._mistake("plan", f"must return a copy of its argument, not {plan!r:.200}")
        self._check_names("plan", {*plan.games, *plan.opponents})
        for weights in (plan.games.values(), plan.opponents.values()):
            if not (sum(weights) > 0 and min(weights) >= 0):
                raise self._mistake("plan", "must give weights of 0 or more, and one above 0")

    def _check(self, method: str, fixtures: Any, earlier: Sequence[Match]) -> None:
        listed = fixtures if isinstance(fixtures, Sequence) else []
        if not listed or not all(isinstance(fixture, Fixture) for fixture in listed):
            raise self._mistake(method, f"must return a list of fixtures, not {fixtures!r:.200}")
        if len({fixture.id for fixture in (*earlier, *listed)}) < len(earlier) + len(listed):
            raise self._mistake(method, "gave one match twice; give each its own deal or rollout")
        self._check_names(method, {name for f in listed for name in (f.game, *f.seats)})

    def _check_names(self, method: str, names: set[str]) -> None:
        if strangers := names - self._known:
            raise self._mistake(method, f"names {min(strangers)!r}, which this step does not play")

    def _mistake(self, method: str, problem: str) -> Stopped:
        return Stopped(f"{type(self._sampler).__name__}.{method} {problem}")
