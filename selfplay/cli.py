"""The `selfplay` command. Each command imports what it needs, so that `--help` answers at once."""

import gc
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from arena.cli import flags
from arena.cli.common import AsJson, make_app
from selfplay.auditing.command import audit
from selfplay.evolution.command import evolve

if TYPE_CHECKING:
    from selfplay.recipe.keys import Recipe

Checkpoint = Annotated[Path, typer.Argument(help="A training run, or one of its checkpoints.")]
Games = Annotated[
    list[str] | None, typer.Option("--game", help="Replaces the recipe's games; repeatable.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", help="key=value; replaces a key of the recipe.")
]

_REPORTED = (
    "exploitability",
    "worst ",
    "evaluation return/",
    "legal ",
    "text loss ratio",
    "accuracy/",
)


def train(
    recipe: Annotated[
        str | None, typer.Argument(help="A name from `selfplay recipes`, or a TOML file.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder (runs/RECIPE). Give it again to continue.")
    ] = None,
    games: Games = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the recipe's seed.")] = None,
    seeds: Annotated[
        str | None, typer.Option(help="Such as 0,1,2: a run for each, in seed-N under --out.")
    ] = None,
    assignments: Assignments = None,
    sweep: Annotated[
        list[str] | None, typer.Option(help="key=a,b,c: runs for each value; repeat for a grid.")
    ] = None,
    track: Annotated[
        list[str] | None, typer.Option(help="wandb or mlflow: send it the metrics; repeatable.")
    ] = None,
    trust: flags.Trust = None,
    trust_all: flags.TrustAll = False,
    workers: flags.Workers = None,
    learners: Annotated[int | None, flags.flag("Processes that share each update (1).")] = None,
    ray_address: flags.RayAddress = None,
    worker_cpus: flags.WorkerCpus = None,
    worker_gpus: flags.WorkerGpus = None,
) -> None:
    """Train a model by self-play, or continue a run.

    With --out and without a recipe, the settings come from the run.

    Example: selfplay train rae --game kuhn_poker --out runs/kuhn
    """
    given = flags.given(locals())
    from arena.reports.terminal import say
    from games import InputError
    from selfplay.recipe.files import load_recipe, parse_overrides
    from selfplay.recipe.keys import Recipe
    from selfplay.recipe.stored import stored_recipe
    from selfplay.seeds import arm_folders, check_holds_no_seeds, run_with_settings, seed_folders

    overrides = parse_overrides(assignments or []) | {
        k: v for k, v in given.items() if k in Recipe.model_fields
    }
    if out is None:
        if recipe is None:
            raise InputError("name a recipe, or give --out with a run to continue")
        out = Path("runs", Path(recipe).stem)
    folder = out.expanduser()

    def recipe_for(run: Path, keys: dict[str, Any]) -> Recipe:
        if recipe is not None:
            return load_recipe(recipe, keys, run)
        source = run if run == folder else run_with_settings(run)
        return stored_recipe(source, keys, trust_all or trust or ())

    if seeds is None and not sweep:
        check_holds_no_seeds(folder)
        _train_one(recipe_for(folder, overrides), folder, track or [])
        return
    if seeds is not None and "seed" in overrides:
        raise InputError("give either one seed or --seeds, not both")
    arms = {
        arm: parse_overrides(own)
        for arm, own in arm_folders(sweep or [], overrides, folder).items()
    }
    seeds = str(overrides.get("seed", 0)) if seeds is None else seeds
    planned = {  # All are checked before the first one trains.
        run: recipe_for(run, overrides | keys | {"seed": number})
        for arm, keys in arms.items()
        for number, run in seed_folders(seeds, arm).items()
    }
    # Seed by seed, so that a study which is stopped has treated its arms alike.
    order = list(seed_folders(seeds, folder))
    for run in sorted(planned, key=lambda run: order.index(planned[run].seed)):
        say(f"Seed {planned[run].seed}" + f", {run.parent.name}" * bool(sweep), "bold")
        _train_one(planned[run], run, track or [])
        gc.collect()  # So that this seed's model has left the GPU when the next is loaded.
    for arm in arms:
        runs = [run for run in planned if run.parent == arm]
        _print_cross_play(runs, arm / f"cross-play-{planned[runs[0]].steps}")
    _print_contrasts(list(planned))
    say(f"`arena report {folder} --out FOLDER` draws the seeds' mean and range.")


def _print_contrasts(runs: list[Path]) -> None:
    from arena import open_run
    from arena.reports.arms import RESULTS, contrast_table, contrasts
    from arena.reports.run_groups import group_runs
    from arena.reports.terminal import print_tables

    settings, metrics = {}, {}
    for folder in runs:
        with open_run(folder) as run:
            settings[str(folder)], metrics[str(folder)] = run.settings(), run.metrics()
    names = sorted({name for own in metrics.values() for name in own if name.startswith(RESULTS)})
    if rows := contrasts(group_runs(settings), metrics, names):
        print_tables([contrast_table(rows)])


def _print_cross_play(runs: list[Path], out: Path) -> None:
    from arena.reports.boards import text_tables
    from arena.reports.terminal import print_tables
    from arena.standings import leaderboard
    from selfplay.evaluation.strangers import cross_play

    if cross_play({run.name: run for run in runs}, out):
        print_tables(text_tables(leaderboard(out)))


def _train_one(recipe: "Recipe", folder: Path, track: list[str]) -> None:
    from arena.reports.progress import Meter
    from arena.reports.terminal import say
    from arena.store.taught import taught_note
    from selfplay.api import train_recipe
    from selfplay.evaluation.metrics import ProgressLine

    line = ProgressLine()
    with Meter("steps") as meter:

        def show(step: int, steps: int, metrics: dict[str, float]) -> None:
            meter.show(step, steps, line.after(step, metrics))

        final = train_recipe(recipe, folder, show, track)
    if recipe.unseen_wordings:
        say(f"Under {recipe.unseen_wordings} wordings that training never saw:")
    for name, value in final.items():
        if name.startswith(_REPORTED):
            say(f"{name.replace('/', ', ')}: {value:.4f}")
    if note := taught_note(folder):
        say(note)
    say(f"The model is in {folder / 'final'}. It plays as hf:{folder}")


def recipes(
    recipe: Annotated[str | None, typer.Argument(help="A recipe's name, or a TOML file.")] = None,
    games: Games = None,
    assignments: Assignments = None,
) -> None:
    """List the recipes that ship with the package, or print one's keys in effect, by part.

    Example: selfplay recipes rae --game leduc_poker
    """
    from arena.reports.boards import TextTable
    from arena.reports.terminal import print_tables, say
    from arena.store.redaction import without_secrets
    from selfplay.recipe import files

    if recipe is None:
        print_tables([TextTable("Recipes", ["Name", "Trains"], list(files.recipes().items()))])
        return
    overrides = files.parse_overrides(assignments or []) | ({"games": games} if games else {})
    if not files.names_games(recipe):
        overrides.setdefault("games", "kuhn_poker")
    for part, keys in files.load_recipe(recipe, overrides).keys_by_part().items():
        say(part, "bold")
        for key, value in without_secrets(keys).items():
            say(f"{key} = {'none' if value is None else json.dumps(value)}", indent=2)


def export(
    checkpoint: Checkpoint,
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    role: Annotated[str | None, typer.Option(help="Whose adapter, if each role has one.")] = None,
) -> None:
    """Write a checkpoint as one whole model.

    Example: selfplay export runs/kuhn --out kuhn-model
    """
    import selfplay

    selfplay.export(checkpoint, out, role=role)


def merge(
    checkpoints: Annotated[list[Path], typer.Argument(help="Two or more runs or checkpoints.")],
    out: Annotated[Path, typer.Option(help="A new folder for the adapter.")],
    method: Annotated[str, typer.Option(help="cat, svd, linear, ties or dare_ties.")] = "cat",
    weights: Annotated[
        list[float] | None, typer.Option("--weight", help="Repeat for each checkpoint (1).")
    ] = None,
    density: Annotated[float, typer.Option(help="The share that ties and dare_ties keep.")] = 0.5,
) -> None:
    """Combine the adapters of several checkpoints into one.

    Example: selfplay merge runs/kuhn runs/hanabi --out both
    """
    import selfplay

    selfplay.merge(checkpoints, out, method=method, weights=weights, density=density)


def transfer(
    checkpoints: Annotated[
        list[Path], typer.Argument(help="Runs, checkpoints or folders of runs.")
    ],
    games: Annotated[list[str] | None, typer.Option("--game", help="Repeat for more.")] = None,
    questions: Annotated[list[Path] | None, typer.Option(help="A .jsonl or .csv file.")] = None,
    out: flags.Out = None,
    base: Annotated[str | None, typer.Option(help="The model that it was trained from.")] = None,
    opponent: Annotated[str, typer.Option(help="Whom all play.")] = "random",
    deals: Annotated[int, typer.Option(help="For each game.")] = 100,
    limit: Annotated[int | None, typer.Option(help="Use only a file's first questions.")] = None,
    answer_tokens: Annotated[int, typer.Option(help="The most for one question.")] = 512,
    samples: Annotated[int, typer.Option(help="The k of pass@k: replies drawn a question.")] = 0,
    seed: Annotated[int, typer.Option(help="Decides the deals.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare checkpoints with their base model on other games and on questions.

    Example: selfplay transfer runs/kuhn --game leduc_poker --questions maths.jsonl --out runs/study
    """
    import selfplay
    from arena.reports.progress import Meter
    from arena.reports.terminal import print_tables
    from arena.reports.transfer import difference_tables

    with Meter("models") as meter:
        found = selfplay.transfer(
            checkpoints, games=games or (), questions=questions or (), base=base, opponent=opponent,
            deals=deals, limit=limit, answer_tokens=answer_tokens, seed=seed, samples=samples,
            out=out, progress=lambda done, models, _: meter.show(done, models, ""),
        )  # fmt: skip
    rows = list(map(asdict, found))
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        print_tables(difference_tables(rows))


def curate(
    game: Annotated[str, typer.Option(help="The game to curate for.")],
    agent: Annotated[str, typer.Option(help="The frozen player: hf:MODEL,experience=RUN.")],
    out: Annotated[Path, typer.Option(help="A new .json file for what is kept.")],
    opponent: Annotated[str, typer.Option(help="Whom the player meets.")] = "random",
    steps: Annotated[int, typer.Option(help="Each tries 8 selections.")] = 30,
    deals: Annotated[int, typer.Option(help="For each selection.")] = 100,
    seed: Annotated[int, typer.Option(help="Decides the deals and the selections.")] = 0,
) -> None:
    """Learn which entries of an agent's experience to keep.

    Example: selfplay curate --game kuhn_poker --agent hf:MODEL,experience=runs/past --out kept.json
    """
    import selfplay
    from arena.reports.progress import Meter
    from arena.reports.terminal import say

    with Meter("steps") as meter:
        found = selfplay.curate(
            game, agent, out, opponent=opponent, steps=steps, deals=deals, seed=seed,
            progress=lambda step, last, own: meter.show(step, last, f"return {own['return']:.3f}"),
        )  # fmt: skip
    say(f"Kept {found['kept']} of {found['entries']} entries. Give an agent experience={out}")


app = make_app(
    "Train language models by self-play.",
    {
        "train": train,
        "audit": audit,
        "evolve": evolve,
        "curate": curate,
        "recipes": recipes,
        "export": export,
        "merge": merge,
        "transfer": transfer,
    },
)
