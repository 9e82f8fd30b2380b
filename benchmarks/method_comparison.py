"""Methods on equal terms: each is the `rae_table` recipe with one thing changed, and as many turns.

Trains the runs that the file `--results` still lacks, prints all that it holds as a Markdown table,
and draws that beside the file. The manual's results are in benchmarks/method_results.jsonl.

    python -m benchmarks.method_comparison                      every method in Kuhn poker
    python -m benchmarks.method_comparison rae grpo --task leduc --seeds 0
    python -m benchmarks.method_comparison --seeds              only the table and the figure

To add a method, give it a line in `METHODS`. A key whose value must first be made, such as a
teacher's run, is a function of a folder to make it in and the game.
"""

import argparse
import json
import logging
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import matplotlib.pyplot as plt

import arena
import selfplay
from arena.records import digest
from benchmarks.teaching_methods import TEACHING_METHODS
from selfplay.recipe.files import parse_overrides


@dataclass(frozen=True)
class Task:
    """A column of the table: a game with its budget, and what is measured at the end."""

    title: str
    metric: str
    keys: dict


RUNS = Path("runs/comparison")
QUICK = {"steps": 60, "turns_per_step": 128, "checkpoint_every": 30}
UNEQUAL_ROLES = f"py:{Path(__file__).with_name('unequal_roles.py')}:env"
TASKS = {
    "kuhn": Task("Kuhn poker", "exploitability", QUICK | {"games": "kuhn_poker"}),
    "leduc": Task(
        "Leduc poker",
        "exploitability",
        {"games": "leduc_poker", "steps": 80, "turns_per_step": 4000, "checkpoint_every": 40},
    ),
    "fee": Task(
        "Kuhn poker with a fee",
        "exploitability/kuhn_poker",
        QUICK | {"games": UNEQUAL_ROLES, "held_out": "kuhn_poker"},
    ),
    "hanabi": Task(
        "Tiny Hanabi",
        "evaluation return/itself",
        QUICK | {"games": "tiny_hanabi", "evaluation_deals": 400},
    ),
}

GROUPS = {"group_size": 4}
# A turn of choose mode has one step, which makes hierarchical the same as turn_gae.
METHODS = {
    "rae": {},
    "no role baseline": {"estimator": "none"},
    "no anchor": {"anchor_weight": 0},
    "no entropy": {"entropy_start": 0, "entropy_end": 0},
    "no whitening": {"whitening": 0},
    "mars": {"estimator": "mars"},
    "agentwise": {"estimator": "agentwise", **GROUPS},
    "grpo": {"estimator": "grpo", **GROUPS},
    "rloo": {"estimator": "rloo", **GROUPS},
    "starpo": {"estimator": "grpo", "keep_groups": 0.25, **GROUPS},
    "agentrl": {"normalise_by_game": True},
    "turn_gae": {"estimator": "turn_gae"},
    "sweet_rl": {"estimator": "sweet_rl"},
    "archer": {"estimator": "archer"},
    "tree_grpo": {"estimator": "tree_grpo"},
    "branpo": {"estimator": "branpo"},
    "at2po": {"estimator": "at2po"},
    "at2po by value": {"estimator": "at2po", "node_advantage": "value"},
    "random_branches": {"sampler": "random_branches"},
    "rods": {"sampler": "rods"},
    "sentinel": {"sampler": "sentinel"},
    "scaling_inter": {"sampler": "scaling_inter", "stage_max_turns": [2, 100], "stage_steps": 15},
    "sead": {"sampler": "sead", "opponents": ["random", "self"]},
    "igpo": {"belief_reward": 0.5},
    "trace": {"belief_reward": 0.5, "belief_model": "start"},
    "aem": {"surprisal_scaling": 1, **GROUPS},
    "seeupo": {"turn_stages": 2},
    "ppo": {"objective": "ppo", "updates_per_step": 2},
    "mirror": {"objective": "mirror", "anchor_weight": 0, "updates_per_step": 3},
    **TEACHING_METHODS,
}


def train(results, task, method, seed, changes):
    """Add a run's result to the file `results`, unless one with the same keys is there."""
    keys = {"keep_checkpoints": 1, "baselines": []} | TASKS[task].keys | METHODS[method] | changes
    name = ", ".join([method, *(f"{key}={value}" for key, value in changes.items())])
    # Without the folders of this checkout, results can be shared between checkouts.
    settings = json.dumps(keys, sort_keys=True, default=lambda function: function.__name__)
    settings = json.loads(settings.replace(str(Path(__file__).parent), "benchmarks"))
    run = {"task": task, "method": name, "seed": seed, "settings": settings}
    if any(run.items() <= result.items() for result in read_lines(results)):
        return
    keys = {key: own(RUNS, keys["games"]) if callable(own) else own for key, own in keys.items()}
    folder, started = RUNS / digest(run), time.process_time()
    shutil.rmtree(folder, ignore_errors=True)  # Continuing would not show the whole time.
    selfplay.train("rae_table", folder, seed=seed, **keys)
    with arena.open_run(folder) as stored:
        metrics = stored.metrics()
    run["curve"] = [(step, round(own, 4)) for step, own in metrics[TASKS[task].metric].items()]
    run["turns"] = round(sum(metrics.get("turns", {}).values()))
    run["cpu_seconds"] = round(time.process_time() - started, 1)
    results.parent.mkdir(parents=True, exist_ok=True)
    with results.open("a") as file:
        file.write(json.dumps(run) + "\n")
    shutil.rmtree(folder)
    final, seconds = run["curve"][-1][1], run["cpu_seconds"]
    print(f"{task}, {name}, seed {seed}: {final:.3f} in {seconds} CPU seconds", file=sys.stderr)


def read_lines(results):
    return list(map(json.loads, results.read_text().splitlines())) if results.is_file() else []


def read_results(file):
    """By task and method, each seed's newest result. Methods that `METHODS` lacks come last."""
    newest = {(run["task"], run["method"], run["seed"]): run for run in read_lines(file)}
    order = list(dict.fromkeys([*METHODS, *(method for _, method, _ in newest)]))
    results = {task: {} for task in TASKS}
    for run in sorted(newest.values(), key=lambda run: (order.index(run["method"]), run["seed"])):
        results[run["task"]].setdefault(run["method"], []).append(run)
    return {task: by_method for task, by_method in results.items() if by_method}


def finals(runs):
    return [run["curve"][-1][1] for run in runs]


def print_table(results):
    methods = dict.fromkeys(method for by_method in results.values() for method in by_method)
    print("| Method | " + " | ".join(TASKS[task].title for task in results) + " |")
    print("| --- " * (len(results) + 1) + "|")
    for method in methods:
        runs = [by_method.get(method, []) for by_method in results.values()]
        cells = [", ".join(f"{value:#.3f}"[:5] for value in finals(own)) for own in runs]
        print("| " + " | ".join([method, *cells]) + " |")
    for task, by_method in results.items():
        turns = [run["turns"] for runs in by_method.values() for run in runs]
        print(f"{TASKS[task].title}: {min(turns):,.0f} to {max(turns):,.0f} turns a run")


def draw(results, file):
    """A panel for each task, with a row for each method: its seeds, and their mean."""
    first = next(iter(results.values()))
    ranked = sorted(first, key=lambda method: fmean(finals(first[method])))
    methods = list(dict.fromkeys([*ranked, *(m for found in results.values() for m in found)]))
    figure, (panels,) = plt.subplots(
        ncols=len(results),
        width_ratios=[2.5] + [1] * (len(results) - 1),
        figsize=(11, 1.2 + 0.22 * len(methods)),
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for panel, (task, by_method) in zip(panels, results.items(), strict=True):
        for method, runs in by_method.items():
            values, row = finals(runs), methods.index(method)
            panel.plot(values, [row] * len(values), "o", color="C0", alpha=0.5, markersize=5)
            panel.plot(fmean(values), row, "|", color="black", markersize=10)
        if "rae" in by_method:
            panel.axvline(fmean(finals(by_method["rae"])), color="C1", linewidth=1, zorder=0)
        measure = TASKS[task].metric.partition("/")[0]
        panel.set(title=TASKS[task].title, xlabel=measure.capitalize())
        panel.grid(axis="y", alpha=0.25)
    panels[0].set_xscale("log")
    panels[0].set_yticks(range(len(methods)), methods)
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("methods", nargs="*", help=f"of {', '.join(METHODS)}; by default all")
    parser.add_argument("--task", choices=TASKS, default="kuhn")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], help="key=value, for every run")
    parser.add_argument("--results", type=Path, default=RUNS / "results.jsonl")
    arguments = parser.parse_args()
    if strangers := [name for name in arguments.methods if name not in METHODS]:
        parser.error(f"there is no method {strangers[0]!r}")
    logging.getLogger("selfplay").setLevel(logging.ERROR)  # Some methods are meant to collapse.
    for method in arguments.methods or METHODS:
        for seed in arguments.seeds:
            train(arguments.results, arguments.task, method, seed, parse_overrides(arguments.set))
    if results := read_results(arguments.results):
        print_table(results)
        draw(results, arguments.results.with_suffix(".png"))


if __name__ == "__main__":
    main()
