"""A step's matches: which games, and against whom."""

from random import Random

import trueskill

import games
from agents.local.settings import LocalModel
from agents.registry import AgentSpec
from arena.engine.referee import Limits, Referee
from arena.jobs.entrants import enter_all
from arena.records import Fixture, deal_seed, digest
from arena.store import Run
from selfplay import checkpoints
from selfplay.lineup import Lineup
from selfplay.policy import Expected, Policy
from selfplay.recipe import Recipe
from selfplay.trajectories import LEARNER

_SELF, _POOL = "self", "pool"
_RECENT_CHECKPOINTS = 3
_DEALS_TO_FIND_ROLES = 20


class Rollouts:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.games = [games.info(spec) for spec in recipe.games]
        specs = [spec for spec in recipe.opponents if spec not in (_SELF, _POOL)]
        self.entrants = enter_all(specs)
        for entrant in self.entrants:
            for game in self.games:
                entrant.check(game)
        self._names = {spec: e.name for spec, e in zip(specs, self.entrants, strict=True)}

    def roles(self) -> list[str]:
        found = []
        for game in self.games:
            for seed in range(_DEALS_TO_FIND_ROLES):
                found += Referee(Fixture(game.spec, 0, seed, ("",) * game.players), Limits()).roles
        return sorted(set(found))

    def line_up(
        self, policy: Policy, run: Run, expected: list[Expected], matches: int, step: int
    ) -> Lineup:
        recipe, rng = self.recipe, Random(digest(self.recipe.seed, "rollouts", step))
        past = [self._past(run, rng)] if _POOL in recipe.opponents else []
        names = {**self._names, _SELF: LEARNER, _POOL: past[0].name if past else ""}
        # Training deals come after the evaluation's, so that the two never share one.
        first = recipe.evaluation_deals + (step - 1) * recipe.matches_per_step // recipe.group_size
        deals = matches // recipe.group_size
        played = rng.choices(self.games, list(recipe.games.values()), k=deals)
        against = rng.choices(list(recipe.opponents), list(recipe.opponents.values()), k=deals)
        fixtures = []
        for deal, game, opponent in zip(range(first, first + deals), played, against, strict=True):
            seats = [names[opponent]] * game.players
            seats[deal % game.players] = LEARNER
            seed = deal_seed(recipe.seed, game.spec, deal)
            fixtures += [
                Fixture(game.spec, deal, seed, tuple(seats), rollout=rollout)
                for rollout in range(recipe.group_size)
            ]
        # No retries: a first reply is what is being trained.
        limits = Limits(retries=0, max_turns=recipe.max_turns)
        return Lineup(policy, LEARNER, fixtures, limits, past, expected)

    def _past(self, run: Run, rng: Random) -> AgentSpec:
        """One past checkpoint a step, since each is a whole model in memory."""
        steps = checkpoints.steps(run.folder)
        (step,) = rng.choices(steps, pool_weights(self.recipe.pool, steps, run.metrics()))
        options = self.recipe.model_dump(include={"device", "dtype", "temperature", "batch_size"})
        settings = LocalModel.of_checkpoint(checkpoints.folder(run.folder, step), **options)
        return AgentSpec(checkpoints.name(step), "hf", settings)


def pool_weights(rule: str, steps: list[int], metrics: dict[str, dict[int, float]]) -> list[float]:
    if rule == "recent":
        return [float(step in steps[-_RECENT_CHECKPOINTS:]) for step in steps]
    mus, sigmas = metrics.get("trueskill/mu", {}), metrics.get("trueskill/sigma", {})
    if rule == "uniform" or not mus.keys() >= set(steps):
        return [1.0] * len(steps)
    skills = [trueskill.Rating(mus[step], sigmas[step]) for step in steps]
    return [trueskill.quality_1vs1(skills[-1], skill) for skill in skills]
