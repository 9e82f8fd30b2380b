"""Methods on equal terms: each is `rae` with the small model, one thing changed, and as many turns.

Trains the runs that the file `--results` still lacks, prints all that it holds as a Markdown table,
and draws that beside the file. The manual's results are in benchmarks/method_results.jsonl.

    python -m benchmarks.method_comparison                      every method in its games
    python -m benchmarks.method_comparison rae grpo --task leduc --seeds 0
    python -m benchmarks.method_comparison --seeds              only the table and the figure

To add a method, give it a line in method_rows.py.
"""

import argparse
import json
import logging
import math
import shutil
import sys
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean

import matplotlib.pyplot as plt
from scipy.stats import dunnett

import arena
import selfplay
from arena.records import digest
from benchmarks.method_rows import METHODS


@dataclass(frozen=True)
class Task:
    """A column of the table: a game with its budget, and what is measured at the end."""

    title: str
    game: str
    steps: int
    metric: str = "exploitability"
    evaluation_deals: int = 1
    keys: tuple = ()


RUNS = Path("runs/comparison")
COMMON = {"model": "small", "turns_per_step": 768}
# With the recipe's entropy and anchor, no method leaves a score of 2.3 in so few turns.
SETTLING = (("entropy_start", 0.04), ("entropy_end", 0.02), ("anchor_weight", 0.1))
TASKS = {
    "leduc": Task("Leduc poker", "leduc_poker", 100),
    "tic_tac_toe": Task("Tic-tac-toe", "tic_tac_toe", 60, "evaluation return/random", 1000),
    "pig": Task("Pig to 20", "pig,target=20", 80),
    "hanabi": Task("Mini Hanabi", "mini_hanabi", 80, "evaluation return/itself", 400, SETTLING),
}
LEVEL = 0.05


def train(results, name, method, seed):
    """Add a run's result to the file `results`, unless one with the same keys is there."""
    task = TASKS[name]
    budget = {"steps": task.steps, "checkpoint_every": task.steps}
    budget["baselines"] = ["random"] * task.metric.endswith("random")
    keys = (
        COMMON
        | budget
        | dict(task.keys)
        | {"evaluation_deals": task.evaluation_deals}
        | METHODS[method][1]
    )
    settings = json.loads(json.dumps(keys, sort_keys=True, default=lambda made: made.__name__))
    run = {"task": name, "method": method, "seed": seed, "settings": digest(settings)}
    if any(run.items() <= result.items() for result in read_lines(results)):
        return
    keys = {key: own(RUNS, task.game) if callable(own) else own for key, own in keys.items()}
    folder, started = RUNS / digest(run), time.process_time()
    shutil.rmtree(folder, ignore_errors=True)  # Continuing would not show the whole time.
    final = selfplay.train("rae", folder, games=task.game, seed=seed, **keys)
    with arena.open_run(folder) as stored:
        run["turns"] = round(sum(stored.metrics()["turns"].values()))
    run["result"] = round(final[task.metric], 4)
    run["cpu_seconds"] = round(time.process_time() - started, 1)
    results.parent.mkdir(parents=True, exist_ok=True)
    with results.open("a") as file:
        file.write(json.dumps(run) + "\n")
    shutil.rmtree(folder)
    print(*run.values(), file=sys.stderr)


def read_lines(results):
    return list(map(json.loads, results.read_text().splitlines())) if results.is_file() else []


def read_results(file):
    """By task and method, each seed's newest result."""
    newest = {(run["task"], run["method"], run["seed"]): run for run in read_lines(file)}
    results = {task: {} for task in TASKS}
    for (task, method, _), run in sorted(newest.items()):
        results[task].setdefault(method, []).append(run["result"])
    return {task: by_method for task, by_method in results.items() if by_method}


def beyond_noise(task, by_method):
    """The methods that differ from `rae`, by Dunnett's test, which allows for their number.

    It pools the seeds' spread over the methods. An exploitability's spread grows with its size, so
    the test takes its logarithm.
    """
    scale = math.log if TASKS[task].metric == "exploitability" else float
    samples = {name: list(map(scale, own)) for name, own in by_method.items() if len(own) > 1}
    if (control := samples.pop("rae", None)) is None or not samples:
        return set()
    chances = dunnett(*samples.values(), control=control, rng=0).pvalue
    return {name for name, chance in zip(samples, chances, strict=True) if chance < LEVEL}


def print_table(results):
    differing = {task: beyond_noise(task, by_method) for task, by_method in results.items()}

    def cell(task, method):
        if not (own := results[task].get(method)):
            return ""
        mean = f"**{fmean(own):.2f}**" if method in differing[task] else f"{fmean(own):.2f}"
        return f"{mean} ±{(max(own) - min(own)) / 2:.2f}"

    print("| Method | " + " | ".join(TASKS[task].title for task in results) + " |")
    print("| --- " * (len(results) + 1) + "|")
    for method in METHODS:
        if any(cells := [cell(task, method) for task in results]):
            print(("| " + " | ".join([method, *cells]) + " |").replace("  ", " "))


def draw(results, file):
    """A panel for each task, with a row for each method: its seeds, and their mean."""
    figure, (panels,) = plt.subplots(
        ncols=len(results), figsize=(13, 6.5), squeeze=False, layout="constrained"
    )
    rows = max(map(len, results.values()))
    for panel, (task, by_method) in zip(panels, results.items(), strict=True):
        is_loss = TASKS[task].metric == "exploitability"
        ranked = sorted(by_method, key=lambda m: fmean(by_method[m]), reverse=not is_loss)
        differing = beyond_noise(task, by_method)
        for row, method in enumerate(ranked):
            values, colour = by_method[method], "C0" if method in differing else "grey"
            panel.plot(values, [row] * len(values), "o", color=colour, alpha=0.6, markersize=5)
            panel.plot(fmean(values), row, "|", color="black", markersize=10)
        if "rae" in by_method:
            panel.axvline(fmean(by_method["rae"]), color="C1", linewidth=1, zorder=0)
        panel.set(title=TASKS[task].title, xlabel=TASKS[task].metric.replace("/", " with "))
        panel.set_yticks(range(len(ranked)), ranked)
        panel.set_ylim(rows - 0.5, -0.5)
        panel.grid(axis="y", alpha=0.25)
    figure.savefig(file, dpi=100)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("methods", nargs="*", help=f"of {', '.join(METHODS)}; by default all")
    parser.add_argument("--task", choices=TASKS, help="by default, those of each method's row")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=RUNS / "results.jsonl")
    arguments = parser.parse_args()
    if strangers := [name for name in arguments.methods if name not in METHODS]:
        parser.error(f"there is no method {strangers[0]!r}")
    logging.getLogger("selfplay").setLevel(logging.ERROR)  # Some methods are meant to collapse.
    for method in arguments.methods or METHODS:
        tasks = [arguments.task] if arguments.task else METHODS[method][0].split()
        for task, seed in product(tasks, arguments.seeds):
            train(arguments.results, task, method, seed)
    if results := read_results(arguments.results):
        print_table(results)
        draw(results, arguments.results.with_suffix(".png"))


if __name__ == "__main__":
    main()
