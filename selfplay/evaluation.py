"""Measures checkpoints. Nothing here reaches the learner's updates."""

from statistics import fmean

import ratings
from agents import Agent
from arena import schedule
from arena.entrants import enter_all
from arena.probing import exploitability
from arena.records import digest
from arena.results import to_results, whole_deals
from arena.runner import play_in_order
from arena.store import RunWriter
from games import GameInfo
from games.solvers import is_solved, situations
from selfplay import checkpoints
from selfplay.learner import Learner
from selfplay.recipe import Recipe


class Evaluation:
    """Every checkpoint plays the same deals against the same baselines, from every seat."""

    def __init__(self, recipe: Recipe, game: GameInfo) -> None:
        self._recipe, self._game = recipe, game
        self._entrants = enter_all(recipe.baselines)
        for entrant in self._entrants:
            entrant.check(game)
        self._baselines = {entrant.name: entrant.build() for entrant in self._entrants}

    def enter_baselines(self, run: RunWriter) -> None:
        for entrant in self._entrants:
            run.add_agent(entrant.name, entrant.identity())

    def measure(self, learner: Learner, step: int, run: RunWriter) -> dict[str, float]:
        game, metrics = self._game, {}
        with learner.published() as agent:
            if is_solved(game.spec):
                agent.prepare(game.rules, [(s.text, tuple(s.moves)) for s in situations(game.spec)])
                metrics["exploitability"] = exploitability(game.spec, agent).exploitability
            return metrics | self._play_baselines(agent, step, run)

    def _play_baselines(self, agent: Agent, step: int, run: RunWriter) -> dict[str, float]:
        game, name = self._game, checkpoints.name(step)
        tables = list(schedule.against_field(game, name, list(self._baselines)))
        deals = range(self._recipe.evaluation_deals)
        matches = play_in_order(
            schedule.fixtures(game.spec, tables, deals, self._recipe.seed),
            {name: agent, **self._baselines},
        )
        recipe = digest(self._recipe.model_dump_json(exclude={"description", "device"}))
        run.add_agent(name, {"kind": "checkpoint", "step": step, "recipe": recipe})
        run.add_matches(matches, step)
        scored = whole_deals(matches)
        metrics = {}
        for table in tables:
            if returns := [m.returns[m.seats.index(name)] for m in scored if m.table == table]:
                other = "itself" if table[-1] == name else table[-1]
                metrics[f"evaluation return/{other}"] = fmean(returns)
        if game.kind != "cooperative" and scored:
            skill = ratings.trueskill(to_results(scored))[name]
            metrics |= {"trueskill/mu": skill.mu, "trueskill/sigma": skill.sigma}
        return metrics
