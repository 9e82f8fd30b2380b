"""Curricula that change a step's plan: the length of its matches, its games or its opponents."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from pydantic import Field, PositiveInt

import games
from arena.records import Match
from selfplay.credit.trajectories import POLICY
from selfplay.rollouts.samplers import FreshDeals, StepPlan

_SCORE_DECAY, _SCORE_WIDTH, _LEAST_WEIGHT = 0.8, 0.1, 0.02


class ScalingInter(FreshDeals):
    """ScalingInter-RL: every `stage_steps` steps, matches may grow longer.

    A stage has the next of `stage_max_turns`; or without those, the next of the recipe's games.
    """

    stage_steps: int = Field(10, ge=1)
    stage_max_turns: tuple[PositiveInt, ...] = ()

    def plan(self, usual: StepPlan) -> StepPlan:
        plan, stage = super().plan(usual), (usual.step - 1) // self.stage_steps
        if limits := self.stage_max_turns:
            return replace(plan, max_turns=limits[min(stage, len(limits) - 1)])
        return replace(plan, games={list(plan.games)[: stage + 1][-1]: 1.0})

    def conflict_with(self, recipe: Any) -> str | None:
        if not self.stage_max_turns and len(recipe.games) < 2:
            return "scaling_inter needs stage_max_turns, or several games from small to large"
        if self.stage_max_turns and self.makes_branches:
            return "a branch counts its turns anew, so it would outlast stage_max_turns"
        return super().conflict_with(recipe)


class Sead(FreshDeals):
    """SEAD: favours the opponents against which the policy has lately won half of its matches."""

    def observe(self, matches: Sequence[Match]) -> None:
        super().observe(matches)
        results, scores = defaultdict(list), self.state.setdefault("scores", {})
        for match in matches:
            if match.returns and not match.branching and (others := set(match.seats) - {POLICY}):
                lead = match.returns[match.seats.index(POLICY)] - fmean(match.returns)
                results[min(others)].append(0.5 if math.isclose(lead, 0) else float(lead > 0))
        for opponent, own in results.items():
            now = fmean(own)
            scores[opponent] = now + _SCORE_DECAY * (scores.get(opponent, now) - now)

    def plan(self, usual: StepPlan) -> StepPlan:
        plan, scores = super().plan(usual), self.state.get("scores", {})
        # Every opponent is met now and then, or its score would never be brought up to date.
        weights = {
            name: weight * max(_evenness(scores.get(name, 0.5)), _LEAST_WEIGHT)
            for name, weight in plan.opponents.items()
        }
        return replace(plan, opponents=weights)

    def conflict_with(self, recipe: Any) -> str | None:
        if len(recipe.opponents) < 2:
            return "sead chooses among the opponents, so `opponents` must name two or more"
        for game in map(games.info, recipe.games):
            if not game.competitive:
                return f"sead goes by who wins, and {game.spec} is {game.kind}"
        return super().conflict_with(recipe)


def _evenness(score: float) -> float:
    return math.exp(-(((score - 0.5) / _SCORE_WIDTH) ** 2))
