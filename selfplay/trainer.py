"""The training loop: play, estimate advantages, fit, and now and then evaluate and save."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import games
from arena import schedule
from arena.records import Match
from arena.runner import play_in_order
from arena.store import RunWriter
from games import GameInfo, InputError, Stopped
from games.errors import unknown
from selfplay import checkpoints
from selfplay.estimators import ESTIMATORS
from selfplay.evaluation import Evaluation
from selfplay.experience import Experience, gather
from selfplay.learner import Learner
from selfplay.objectives import OBJECTIVES
from selfplay.recipe import Recipe

Progress = Callable[[int, int, dict[str, float]], None]
"""Called with the step just done, the number of steps and that step's metrics."""

_POLICY = "policy"
_FREQUENT = 8
_MAY_CHANGE = {"description", "device"}


def run_training(recipe: Recipe, out: Path, progress: Progress) -> dict[str, float]:
    """Train, or continue the run in `out`. Returns the last value of every metric."""
    game = games.info(recipe.game)
    if recipe.estimator not in ESTIMATORS:
        raise unknown("estimator", recipe.estimator, ESTIMATORS)
    if recipe.objective not in OBJECTIVES:
        raise unknown("objective", recipe.objective, OBJECTIVES)
    evaluation = Evaluation(recipe, game)
    with RunWriter(out) as run:
        _check_same_run(run, recipe, game)
        learner = Learner(recipe)
        run.add_game(game)
        run.add_agent(_POLICY, {"kind": "learner"})
        evaluation.enter_baselines(run)
        run.save_settings({"command": "train", **recipe.model_dump(mode="json")})

        saved = checkpoints.steps(run.folder)
        memory: dict[str, Any] = {"estimator": {}, "objective": {}, "frequent": []}
        if saved:
            memory = checkpoints.restore(run.folder, saved[-1], learner)
        done = saved[-1] if saved else -1
        run.drop_after(done)
        for step in range(done + 1, recipe.steps + 1):
            # Step 0 only measures the untrained model.
            metrics = _train_step(step, recipe, game, learner, memory, run) if step else {}
            is_checkpoint = step % recipe.checkpoint_every == 0 or step == recipe.steps
            if is_checkpoint:
                metrics |= evaluation.measure(learner, step, run)
            run.add_metrics(step, metrics)
            if is_checkpoint:
                checkpoints.save(run.folder, step, learner, memory)
            progress(step, recipe.steps, metrics)
        checkpoints.publish_final(run.folder, recipe.steps)
        return {name: curve[max(curve)] for name, curve in run.metrics().items()}


def _train_step(
    step: int,
    recipe: Recipe,
    game: GameInfo,
    learner: Learner,
    memory: dict[str, Any],
    run: RunWriter,
) -> dict[str, float]:
    # Training deals come after the evaluation's, so that the two never share one.
    first = recipe.evaluation_deals + (step - 1) * recipe.matches_per_step
    deals = range(first, first + recipe.matches_per_step)
    fixtures = schedule.fixtures(game.spec, [(_POLICY,) * game.players], deals, recipe.seed)
    learner.agent.prepare(game.rules, memory["frequent"])
    played = play_in_order(fixtures, {_POLICY: learner.agent})
    run.add_matches(played[: recipe.stored_matches], step, rated=False)
    matches = [match for match in played if match.outcome != "void"]
    asked = Counter((turn.observation, turn.legal_moves) for m in matches for turn in m.turns)
    memory["frequent"] = [question for question, times in asked.items() if times >= _FREQUENT]

    advantages = ESTIMATORS[recipe.estimator](matches, recipe, memory["estimator"])
    batch = gather(matches, advantages, recipe.reward_scale)
    if not batch:
        reason = played[0].reason or "no turn offered a choice"
        raise Stopped(f"step {step} has nothing to learn from: {reason}")
    objective = OBJECTIVES[recipe.objective]
    losses = objective(batch, recipe, recipe.entropy_weight(step), memory["objective"])
    metrics = learner.fit(batch, losses, step) | _describe_play(matches, batch)
    return metrics | {"void rate": 1 - len(matches) / len(played)}


def _describe_play(matches: Sequence[Match], batch: Sequence[Experience]) -> dict[str, float]:
    by_role = defaultdict(list)
    for match in matches:
        for role, payoff in zip(match.roles, match.returns, strict=True):
            by_role[role].append(payoff)
    entropies = [-sum(p * math.log(p) for p in seen.probabilities if p) for seen in batch]
    return {
        **{f"return/{role}": fmean(returns) for role, returns in by_role.items()},
        "entropy": fmean(entropies, [sum(seen.visits) for seen in batch]),
    }


def _check_same_run(run: RunWriter, recipe: Recipe, game: GameInfo) -> None:
    stored = run.settings()
    if not stored:
        return
    if stored["command"] != "train":
        raise InputError(f"{run.folder} holds a {stored['command']}; choose another --out")
    for key, value in recipe.model_dump(mode="json", exclude=_MAY_CHANGE).items():
        if (before := stored.get(key, value)) != value:
            raise InputError(
                f"{run.folder} was started with {key} = {before!r}, not {value!r}. "
                "Use the same settings to continue it, or choose another --out."
            )
    run.check_same_game(game)
