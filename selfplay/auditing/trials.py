"""Runs a recipe's sampler, rewards and estimator on table policies, and compares their gradient."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

import games
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.records import Fixture, Match, digest
from games import InputError, Stopped
from games.solvers.walk import Graph, Vector, graph
from selfplay.auditing.comparison import Audit, compare
from selfplay.auditing.table_policy import TablePolicy
from selfplay.credit.advantages import AdvantageOptions, assign_credit
from selfplay.credit.trajectories import POLICY, policy_turns
from selfplay.recipe.files import load_recipe
from selfplay.recipe.keys import PartChoice, Recipe
from selfplay.rollouts.options import POOL, RolloutOptions
from selfplay.rollouts.samplers import Deals, StepPlan, StepSampling

TURNS, _MOST_TURNS = 60_000, 10_000_000
_MATCHES_PER_STEP, _GROUP_SIZE, _MOST_SITUATIONS = 128, 4, 4000
_WARM_UP_STEPS, _LEAST_STEPS, _MOST_STEPS = 4, 24, 1024


def audit(estimator: str, game: str, *, turns: int = TURNS, **overrides: Any) -> Audit:
    """Compare an estimator's mean gradient with the exact one, in a game that is small enough.

    It plays at least `turns` turns. `overrides` replace keys of `rae_table`, such as `sampler`.
    """
    if not 1 <= turns <= _MOST_TURNS:
        raise InputError(f"turns must be from 1 to {_MOST_TURNS:,}, not {turns:,}")
    recipe = _recipe(estimator, game, overrides)
    tree = graph(games.info(game).spec)
    if len(tree.situations) > _MOST_SITUATIONS:
        raise InputError(f"{game} is too large: an audit takes {_MOST_SITUATIONS:,} situations")
    # One policy can hide a bias: in a game with one choice, all gradients of a sign are alike.
    trials = [_Trial(recipe, tree, mirrored) for mirrored in (False, True)]
    exact = np.concatenate([trial.policy.exact_gradient() for trial in trials])
    if np.linalg.norm(exact) < 1e-9:
        raise InputError(f"no move changes a seat's expected return in {game}")
    steps: list[Vector] = []
    while len(steps) < _LEAST_STEPS or sum(trial.turns for trial in trials) < turns:
        steps.append(np.concatenate([trial.step() for trial in trials]))
    if not np.isfinite(steps).all():
        raise Stopped(f"{estimator} gave an advantage that is not a finite number")
    # Steps are compared in pairs, so very many of them are first summed in blocks.
    size = -(-len(steps) // _MOST_STEPS)
    blocks = np.reshape(steps[: len(steps) // size * size], (-1, size, len(exact))).sum(1)
    return compare(blocks, exact, sum(trial.turns for trial in trials), tree.deals)


def _recipe(estimator: str, game: str, overrides: dict[str, Any]) -> Recipe:
    if repeated := overrides.keys() & {"estimator", "games"}:
        raise InputError(f"an audit takes its {min(repeated)} from its own arguments, not as a key")
    if (objective := overrides.get("objective", "reinforce")) not in ("reinforce", "ppo"):
        raise InputError(f"an audit checks a policy gradient, which {objective} is not")
    chosen = PartChoice(estimator=estimator).estimator_class()
    keys: dict[str, Any] = {"matches_per_step": _MATCHES_PER_STEP}
    if chosen is None or chosen.needs_groups or {"keep_groups", "surprisal_scaling"} & {*overrides}:
        keys["group_size"] = _GROUP_SIZE
    if isinstance(size := overrides.get("group_size"), int) and size > 0:
        keys["matches_per_step"] = max(1, _MATCHES_PER_STEP // size) * size
    recipe = load_recipe("rae_table", keys | overrides | {"estimator": estimator, "games": game})
    if POOL in recipe.opponents or recipe.mode != "choose":
        raise InputError("an audit has no model, so it has no pool and no mode but choose")
    return recipe


class _Trial:
    """The steps of one table policy, which never changes. Its parts keep their state."""

    def __init__(self, recipe: Recipe, tree: Graph, mirrored: bool) -> None:
        self.policy = TablePolicy(tree, recipe.seed, mirrored)
        self._seed = int(digest(recipe.seed, mirrored), 16)
        self._size, self._steps = recipe.matches_per_step, 0
        self._sampler = recipe.options(recipe.sampler_class())
        self._rewards, self._estimator = recipe.make_rewards(), recipe.make_estimator()
        self._options = recipe.options(AdvantageOptions)
        play = recipe.options(RolloutOptions).model_copy(update={"seed": self._seed})
        self._deals = _DealsOfTree(play, tree)
        self._agents = {POLICY: self.policy, **{o.name: o.build() for o in self._deals.opponents}}
        (spec,) = recipe.games
        redraws = tree.deals and hasattr(games.make(spec), "reseed")
        if redraws and self._sampler.makes_branches:
            raise InputError(
                f"a branch of {spec} draws chance anew, which the game does not list, so "
                "the exact gradient is not known for a branching sampler"
            )
        self.turns = 0
        for _ in range(_WARM_UP_STEPS):  # A critic or a moving mean starts from nothing.
            self.step()
        self.turns = 0

    def step(self) -> Vector:
        self._steps += 1
        rng, usual = Random(digest(self._seed, self._steps)), self._deals.plan(self._steps)
        sampling = StepSampling(self._sampler, self._deals, usual, self._size, rng)
        matches = sampling.play(partial(self._play, sampling.limits))
        if void := next((match for match in matches if not match.returns), None):
            raise Stopped(f"a match of the audit failed: {void.reason}")
        if not (played := policy_turns(matches)):
            raise Stopped(f"the policy had no turn in step {self._steps} of the audit")
        self.turns += played
        weights = self._sampler.weights(matches)
        self._sampler.observe(matches)
        credited = assign_credit(matches, weights, self._rewards, self._estimator, self.policy)
        return self.policy.gradient(*self._options.filter_and_normalise(*credited))

    def _play(self, limits: Limits, fixtures: Sequence[Fixture]) -> list[Match]:
        """Methods that ask for the same fixtures get the same matches, and so the same luck."""
        self.policy.rng.seed(digest(self._seed, self._steps, fixtures[0].id))
        return play_in_order(fixtures, self._agents, limits)


class _DealsOfTree(Deals):
    """Draws only deals that the tree has."""

    def __init__(self, options: RolloutOptions, tree: Graph) -> None:
        super().__init__(options, first_deal=0)
        self._seeds = tree.deals

    def fresh(self, plan: StepPlan, matches: int, rng: Random) -> list[Fixture]:
        fixtures = super().fresh(plan, matches, rng)
        if not self._seeds:
            return fixtures
        # An opponent's samples come from the seed as well, and must not repeat with it.
        return [replace(f, seed=f.seed % self._seeds, stream=(f.seed,)) for f in fixtures]
