"""The `selfplay` command. Each command imports what it needs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated

import typer

from arena.cli.common import make_app

_WATCHED = ("return/", "entropy", "exploitability")
_REPORTED = ("exploitability", "evaluation return/")


def train(
    recipe: Annotated[str, typer.Argument(help="A name from `selfplay recipes`, or a TOML file.")],
    out: Annotated[
        Path | None, typer.Option(help="The run's folder (runs/RECIPE). Give it again to continue.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the recipe's seed.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", help="key=value; replaces a key of the recipe.")
    ] = None,
) -> None:
    """Train a model by self-play, or continue a run.

    Example: selfplay train kuhn --out runs/kuhn --set steps=20
    """
    from arena.reports.progress import Meter
    from arena.reports.terminal import say
    from selfplay.recipe import load_recipe, parse_overrides

    overrides = parse_overrides(assignments or []) | ({} if seed is None else {"seed": seed})
    settings = load_recipe(recipe, overrides)
    folder = out or Path("runs", Path(recipe).stem)
    from selfplay.trainer import run_training

    watched: dict[str, float] = {}
    with Meter("steps") as meter:

        def show(step: int, steps: int, metrics: dict[str, float]) -> None:
            watched.update({k: v for k, v in metrics.items() if k.startswith(_WATCHED)})
            meter.show(step, steps, ", ".join(f"{k} {v:.3f}" for k, v in sorted(watched.items())))

        final = run_training(settings, folder, show)
    for name, value in final.items():
        if name.startswith(_REPORTED):
            say(f"{name.replace('/', ' with ')}: {value:.4f}")
    say(f"The model is in {folder / 'final'}. It plays as hf:{folder}")


def recipes() -> None:
    """List the recipes that ship with the package."""
    import selfplay
    from arena.reports.boards import TextTable
    from arena.reports.terminal import print_tables

    print_tables([TextTable("Recipes", ["Name", "Trains"], list(selfplay.recipes().items()))])


app = make_app("Train language models by self-play.", {"train": train, "recipes": recipes})
