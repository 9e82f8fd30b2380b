"""The Python entry points. They check their input before torch is loaded."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from arena.jobs.entrants import Entrant
from arena.jobs.standing import Progress
from arena.jobs.trust import Trust
from selfplay.evaluation.trackers import MetricCopy
from selfplay.evolution.loop import run_evolution
from selfplay.evolution.memory import stored_memory
from selfplay.evolution.result import Evolved
from selfplay.evolution.stored_plan import plan_for
from selfplay.parts import StepProgress
from selfplay.recipe.files import load_recipe
from selfplay.recipe.keys import Recipe
from selfplay.recipe.stored import stored_recipe


def train(
    recipe: str | Path | None,
    out: str | Path,
    *,
    progress: StepProgress | None = None,
    track: Iterable[str] | str = (),
    trust: Trust = (),
    **overrides: Any,
) -> dict[str, float]:
    """Train by a shipped recipe or a TOML file, or continue the run in `out`.

    `overrides` replace the recipe's keys. `progress` is called after each step with its number,
    the number of steps and its metrics. `track` names trackers that get the metrics too: `wandb`
    or `mlflow`. Returns the last value of every metric.

    If `recipe` is None, it is the one stored in `out`. `trust` then names the keys whose stored
    code, files or addresses may be used, or is True for all.
    """
    if recipe is None:
        return train_recipe(stored_recipe(out, overrides, trust), Path(out), progress, track)
    return train_recipe(load_recipe(recipe, overrides, out), Path(out), progress, track)


def train_recipe(
    recipe: Recipe, out: Path, progress: StepProgress | None, track: Iterable[str] | str
) -> dict[str, float]:
    """`train`, for a recipe that has been loaded."""
    names = dict.fromkeys([track] if isinstance(track, str) else track)
    copies = [MetricCopy(name, out.expanduser(), recipe.identity()) for name in names]
    from selfplay.trainer import run_training

    def after_step(step: int, steps: int, metrics: dict[str, float]) -> None:
        for copy in copies:
            copy.record(step, metrics)
        if progress:
            progress(step, steps, metrics)

    final = None
    try:
        final = run_training(recipe, out, after_step)
        return final
    finally:
        for copy in copies:
            copy.close(failed=final is None)


def evolve(
    game: str | None,
    agent: str | None,
    out: str | Path,
    *,
    opponent: Entrant | None = None,
    reflector: str | None = None,
    memory_from: str | Path | None = None,
    progress: Progress | None = None,
    trust: Trust = (),
    **settings: Any,
) -> Evolved:
    """Evolve a context for `agent` in the run `out`, or continue that run.

    `settings` are the command's other flags, such as `generations` and `max_cost`. If `game` or
    `agent` is None, all that is not given comes from the run. `trust` then names what may be used
    of it (`game`, `agent`, `opponent`, `reflector`), or is True for all.
    """
    plan, carried = plan_for(game, agent, opponent, reflector, out, settings, trust)
    if memory_from:
        carried = stored_memory(memory_from)
    return run_evolution(plan, out, carried, progress)
