"""A step's matches: which games, and against whom."""

from pathlib import Path
from random import Random

import trueskill

import games
from agents import Agent
from agents.local.settings import LocalModel
from arena.entrants import enter_all
from arena.records import Fixture, Match, deal_seed, digest
from arena.referee import Limits, Referee
from arena.runner import play_in_order
from arena.store import RunWriter
from selfplay import checkpoints
from selfplay.policy import Policy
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
        self._fixed = {entrant.name: entrant.build() for entrant in self.entrants}
        self._past: dict[str, Agent] = {}

    def roles(self) -> list[str]:
        found = []
        for game in self.games:
            for seed in range(_DEALS_TO_FIND_ROLES):
                found += Referee(Fixture(game.spec, 0, seed, ("",) * game.players), Limits()).roles
        return sorted(set(found))

    def play(self, policy: Policy, step: int, run: RunWriter) -> list[Match]:
        recipe, rng = self.recipe, Random(digest(self.recipe.seed, "rollouts", step))
        names = {**self._names, _SELF: LEARNER}
        if _POOL in recipe.opponents:
            names[_POOL] = self._load_past(run, rng)
        # Training deals come after the evaluation's, so that the two never share one.
        deals = recipe.matches_per_step // recipe.group_size
        first = recipe.evaluation_deals + (step - 1) * deals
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
        return play_in_order(fixtures, {LEARNER: policy, **self._fixed, **self._past}, limits)

    def _load_past(self, run: RunWriter, rng: Random) -> str:
        """One past checkpoint a step, since each is a whole model in memory."""
        steps = checkpoints.steps(run.folder)
        (step,) = rng.choices(steps, pool_weights(self.recipe.pool, steps, run.metrics()))
        name = checkpoints.name(step)
        if name not in self._past:
            self._past.clear()
            self._past[name] = self._load(checkpoints.folder(run.folder, step))
        return name

    def _load(self, folder: Path) -> Agent:
        options = self.recipe.model_dump(include={"device", "dtype", "temperature", "batch_size"})
        return LocalModel.of_checkpoint(folder, **options).build()


def pool_weights(rule: str, steps: list[int], metrics: dict[str, dict[int, float]]) -> list[float]:
    if rule == "recent":
        return [float(step in steps[-_RECENT_CHECKPOINTS:]) for step in steps]
    mus, sigmas = metrics.get("trueskill/mu", {}), metrics.get("trueskill/sigma", {})
    if rule == "uniform" or not mus.keys() >= set(steps):
        return [1.0] * len(steps)
    skills = [trueskill.Rating(mus[step], sigmas[step]) for step in steps]
    return [trueskill.quality_1vs1(skills[-1], skill) for skill in skills]
