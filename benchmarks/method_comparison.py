"""Estimators and objectives on equal terms: the same model, deals, updates and entropy schedule.

Trains what the folder still lacks, prints a Markdown table and draws the curves.
"""

import argparse
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import arena
import selfplay
from selfplay.estimators import ESTIMATORS
from selfplay.recipe import parse_overrides

BUDGET = {
    "steps": 20,
    "matches_per_step": 1024,
    "group_size": 4,
    "updates_per_step": 2,
    "lora_layers": 10,
    "learning_rate": 6e-4,
    "checkpoint_every": 4,
    "keep_checkpoints": 1,
    "baselines": [],
}
MEASURES = {
    "kuhn": ("exploitability", "Kuhn poker: exploitability (lower is better)"),
    "tiny_hanabi": ("evaluation return/itself", "Tiny Hanabi: team score (higher is better)"),
}
# A turn of choose mode has one step, which makes hierarchical the same as turn_gae.
METHODS = [(name, "reinforce") for name in ESTIMATORS if name != "hierarchical"]
METHODS += [("rae", "ppo"), ("rae", "mirror")]


def curve(recipe: str, method: tuple[str, str], seed: int) -> dict[int, float]:
    out = arguments.out / f"{recipe}-{'-'.join(method)}-{seed}"
    if not (out / "final").is_dir():
        chosen = {"estimator": method[0], "objective": method[1], "seed": seed}
        selfplay.train(recipe, out, **BUDGET | chosen | parse_overrides(arguments.set))
    with arena.open_run(out) as run:
        return run.metrics()[MEASURES[recipe][0]]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/comparison"))
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--set", action="append", default=[], help="key=value, for every run")
arguments = parser.parse_args()

curves = {
    (recipe, method): [curve(recipe, method, seed) for seed in arguments.seeds]
    for method, recipe in product(METHODS[::-1], MEASURES)
}

print("| Estimator | Objective | Kuhn poker: exploitability | Tiny Hanabi: score |")
print("| --- | --- | --- | --- |")
for method in METHODS:
    cells = [
        ", ".join(f"{each[max(each)]:.{digits}f}" for each in curves[recipe, method])
        for recipe, digits in zip(MEASURES, (3, 2), strict=True)
    ]
    print("| " + " | ".join([*(f"`{name}`" for name in method), *cells]) + " |")

figure, panels = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for panel, (recipe, (_, title)) in zip(panels, MEASURES.items(), strict=True):
    for method in METHODS:
        steps = list(curves[recipe, method][0])
        values = np.array([list(each.values()) for each in curves[recipe, method]])
        style = {"reinforce": "-", "ppo": "--", "mirror": "-o"}[method[1]]
        (line,) = panel.plot(steps, values.mean(0), style, label=", ".join(method))
        panel.fill_between(steps, values.min(0), values.max(0), color=line.get_color(), alpha=0.08)
    panel.set(title=title, xlabel="Step", xticks=steps)
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
figure.savefig(arguments.out / "comparison.png", dpi=110)
