"""The Python entry points. They check their input before torch is loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from selfplay.recipe import load_recipe


def train(
    recipe: str | Path,
    out: str | Path,
    *,
    progress: Callable[[int, int, dict[str, float]], None] | None = None,
    **overrides: Any,
) -> dict[str, float]:
    """Train by a shipped recipe or a TOML file, or continue the run in `out`.

    `overrides` replace the recipe's keys. `progress` is called after each step with its number,
    the number of steps and its metrics. Returns the last value of every metric.
    """
    settings = load_recipe(recipe, overrides)
    from selfplay.trainer import run_training

    return run_training(settings, Path(out), progress or (lambda *_: None))
