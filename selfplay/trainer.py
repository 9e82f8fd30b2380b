"""The training loop: play, estimate advantages, fit, and now and then evaluate and save."""

import gc
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from agents.registry import AgentSpec
from arena.jobs.agent_pool import AgentPool
from arena.store import RunWriter
from games import InputError, Stopped
from games.errors import unknown
from selfplay import checkpoints
from selfplay.advantages import refine, spread_out
from selfplay.estimators import find_estimator
from selfplay.evaluation import Evaluation
from selfplay.experience import gather
from selfplay.learner import Learner
from selfplay.objectives import OBJECTIVES
from selfplay.overlap import Pipeline, bring_up_to_date
from selfplay.policy import Policy
from selfplay.recipe import Recipe
from selfplay.rollouts import Rollouts
from selfplay.step_size import StepSize
from selfplay.survey import random_matches, return_deviations
from selfplay.trajectories import LEARNER, trajectories
from selfplay.values import ValueHead
from selfplay.warm_start import read_examples, warm_up, whiten
from selfplay.watching import Watcher, advantages_by_match, describe_play

Progress = Callable[[int, int, dict[str, float]], None]
"""Called with the step just done, the number of steps and that step's metrics."""

_FREQUENT = 8


def run_training(recipe: Recipe, out: Path, progress: Progress) -> dict[str, float]:
    """Train, or continue the run in `out`. Returns the last value of every metric."""
    trainer = _Trainer(recipe)
    with RunWriter(out) as run, trainer.agent_pool, closing(trainer.pipeline), _rare_collections():
        try:
            trainer.train(run, progress)
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error):
                raise
            raise Stopped(
                "out of memory. The last checkpoint is kept; continue with a lower batch_tokens or "
                "batch_size, or with gradient_checkpointing=true."
            ) from error
        return {name: curve[max(curve)] for name, curve in run.metrics().items()}


class _Trainer:
    def __init__(self, recipe: Recipe) -> None:
        if recipe.objective not in OBJECTIVES:
            raise unknown("objective", recipe.objective, OBJECTIVES)
        self.recipe, self.estimator = recipe, find_estimator(recipe)
        self.rollouts, self.evaluation = Rollouts(recipe), Evaluation(recipe)
        played = [game.spec for game in self.evaluation.games]
        self.agent_pool = AgentPool(
            recipe, played, other_actors=recipe.learners * (recipe.learners > 1)
        )
        self.others = _distinct([*self.evaluation.entrants, *self.rollouts.entrants])
        self.agent_pool.add(self.others)
        self.pipeline = Pipeline(recipe, self.agent_pool)
        needs_survey = recipe.scale_returns or recipe.whitening or recipe.prompts_per_step
        self.survey = random_matches(recipe) if needs_survey else []
        deviations = return_deviations(self.survey) if recipe.scale_returns else {}
        self.scales = {
            g.spec: recipe.reward_scale / deviations.get(g.spec, 1) for g in self.rollouts.games
        }
        self.size = StepSize(recipe, self.survey)
        self.memory: dict[str, Any] = {
            "estimator": {},
            "objective": {},
            "values": {},
            "frequent": [],
        }

    def train(self, run: RunWriter, progress: Progress) -> None:
        recipe = self.recipe
        self.check_same_run(run)
        done = checkpoints.resumable_step(run.folder)
        examples = read_examples(recipe, self.size.matches) if done < 1 else []
        policy = Policy(recipe, self.rollouts.roles() if recipe.adapter_per_role else ())
        self.enter(run)
        with closing(_learner(policy)) as learner, closing(Watcher(run, done + 1)) as watcher:
            if done >= 0:
                self.memory = checkpoints.restore(run.folder, done, learner)
                self.size.load_state_dict(self.memory.pop("size", self.size.state_dict()))
            run.drop_after(done)
            for step in range(done + 1, recipe.steps + 1):
                if step == 1:
                    if recipe.whitening and recipe.lora_rank:
                        whiten(learner, self.survey)
                    warm_up(learner, examples)
                # Step 0 only measures the untrained model.
                metrics = self.step(step, learner, run) if step else {}
                if recipe.is_checkpoint(step):
                    with learner.published():
                        metrics |= self.evaluation.measure(policy, step, run, self.agent_pool)
                watcher.record(step, metrics)
                if recipe.is_checkpoint(step):
                    checkpoints.save(
                        run.folder, step, learner, self.memory | {"size": self.size.state_dict()}
                    )
                progress(step, recipe.steps, metrics)
        checkpoints.publish_final(run.folder, recipe.steps)

    def step(self, step: int, learner: Learner, run: RunWriter) -> dict[str, float]:
        recipe, policy, memory = self.recipe, learner.policy, self.memory
        line_up = partial(self.rollouts.line_up, policy, run, memory["frequent"], self.size.matches)
        matches, staleness = self.pipeline.matches(step, line_up)
        self.size.observe(matches)
        batch = trajectories(matches, recipe)
        rules = {game.spec: game.rules for game in self.rollouts.games}
        asked = Counter(
            (rules[p.game], t.observation, t.legal_moves) for p in batch for t in p.turns
        )
        memory["frequent"] = [question for question, times in asked.items() if times >= _FREQUENT]

        if head := self.estimator.needs_values and ValueHead(policy, batch, memory["values"]):
            head.annotate()
        advantages = spread_out(batch, self.estimator.estimate(batch, recipe, memory["estimator"]))
        if head:
            head.fit(advantages)
        stored = matches[: recipe.stored_matches]
        run.add_matches(stored, step, rated=False)
        run.add_artefact("advantages", step, advantages_by_match(stored, batch, advantages))
        metrics = describe_play(matches, batch, advantages, name_games=len(rules) > 1)

        kept, advantages = refine(batch, advantages, recipe)
        stale = bool(staleness or recipe.minibatch_prompts)
        experience = gather(kept, advantages, self.scales, recipe.adapter_per_role, stale)
        metrics |= {"matches": len(matches), "prompts": len({seen.question for seen in experience})}
        if not experience:
            reason = matches[0].reason or "no turn offered a choice"
            raise Stopped(f"step {step} has nothing to learn from: {reason}")
        if staleness:
            bring_up_to_date(learner.rescorer, experience, recipe.importance_cap)
            metrics["staleness"] = staleness
        objective = OBJECTIVES[recipe.objective]
        losses = objective(experience, recipe, recipe.entropy_weight(step), memory["objective"])
        return metrics | learner.fit(experience, losses, step)

    def check_same_run(self, run: RunWriter) -> None:
        run.check_command("train")
        run.check_same_settings(self.recipe.identity(), Recipe)
        for game in self.evaluation.games:
            run.check_same_game(game)

    def enter(self, run: RunWriter) -> None:
        for game in self.evaluation.games:
            run.add_game(game)
        run.add_agent(LEARNER, {"kind": "learner"})
        for entrant in self.others:
            run.add_agent(entrant.name, entrant.identity())
        run.save_settings({"command": "train", **self.recipe.model_dump(mode="json")})


def _distinct(agents: list[AgentSpec]) -> list[AgentSpec]:
    """One name means one agent in a run, whether as a baseline or as an opponent."""
    named: dict[str, AgentSpec] = {}
    for agent in agents:
        is_models = re.fullmatch(rf"{LEARNER}|step-\d+", agent.name)
        if is_models or named.setdefault(agent.name, agent) != agent:
            raise InputError(f"the name {agent.name!r} is taken; give another with NAME=SPEC")
    return list(named.values())


def _learner(policy: Policy) -> Learner:
    if policy.recipe.learners == 1:
        return Learner(policy)
    from selfplay.learner_group import LearnerGroup

    return LearnerGroup(policy)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A step's records hold no cycles, yet Python would search them, and torch, again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _is_out_of_memory(error: Exception) -> bool:
    # On the CPU, torch raises a plain RuntimeError.
    on_cpu = "allocate memory" in str(error)
    return on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)
