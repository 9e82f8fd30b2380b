"""Methods on equal terms: each is the `rae` recipe at a small budget, with one thing changed.

Trains what the folder still lacks, prints a Markdown table and draws the curves. Several of these
may run at once on one folder, with different seeds.
"""

import argparse
import logging
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import arena
import selfplay
from selfplay.estimators.table import ESTIMATORS
from selfplay.recipe_files import parse_overrides

BUDGET = {
    "steps": 80,
    "matches_per_step": 256,
    "group_size": 4,
    "checkpoint_every": 16,
    "keep_checkpoints": 1,
    "baselines": [],
}
UNEQUAL_ROLES = f"py:{Path(__file__).with_name('unequal_roles.py')}:env"
# For each column: the keys that choose its game, and the metric.
GAMES = {
    "Kuhn poker: exploitability": ({"games": "kuhn_poker"}, "exploitability"),
    "Tiny Hanabi: score": (
        {"games": "tiny_hanabi", "evaluation_deals": 400},
        "evaluation return/itself",
    ),
    "Kuhn poker with a fee: exploitability": (
        {"games": UNEQUAL_ROLES, "held_out": "kuhn_poker"},
        "exploitability/kuhn_poker",
    ),
}
ABLATIONS = {
    "rae": {},
    "no role baseline": {"estimator": "none"},
    "no anchor": {"anchor_weight": 0},
    "no entropy": {"entropy_start": 0, "entropy_end": 0},
    "no whitening": {"whitening": 0},
}
# A turn of choose mode has one step, which makes hierarchical the same as turn_gae.
OTHER_ESTIMATORS = [name for name in ESTIMATORS if name not in ("rae", "none", "hierarchical")]
METHODS = {
    **ABLATIONS,
    **{f"estimator={name}": {"estimator": name} for name in OTHER_ESTIMATORS},
    "objective=ppo": {"objective": "ppo", "updates_per_step": 2},
    "objective=mirror": {"objective": "mirror", "anchor_weight": 0, "updates_per_step": 3},
}


def is_run(method: str, game: str) -> bool:
    """The fee is there to show what the role baseline adds."""
    return "fee" not in game or method in ("rae", "no role baseline")


def curve(method: str, game: str, seed: int) -> dict[int, float]:
    keys, metric = GAMES[game]
    out = arguments.out / f"{game.partition(':')[0]}, {method}, {seed}"
    if not (out / "final").is_dir():
        changes = keys | METHODS[method] | parse_overrides(arguments.set)
        selfplay.train("rae", out, seed=seed, **BUDGET | changes)
    with arena.open_run(out) as run:
        return run.metrics()[metric]


def cell(method: str, game: str) -> str:
    digits = 2 if "score" in game else 3
    return ", ".join(f"{each[max(each)]:.{digits}f}" for each in curves.get((method, game), []))


def draw() -> None:
    figure, panels = plt.subplots(1, len(GAMES), figsize=(12, 3.6), layout="constrained")
    for panel, game in zip(panels, GAMES, strict=True):
        for number, method in enumerate(ABLATIONS):
            if found := curves.get((method, game)):
                steps, values = list(found[0]), np.array([list(each.values()) for each in found])
                colour, marker = f"C{number}", "osv^D"[number]
                panel.plot(steps, values.mean(0), color=colour, marker=marker, label=method)
                panel.fill_between(steps, values.min(0), values.max(0), color=colour, alpha=0.12)
        panel.set(title=game, xlabel="Step")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.savefig(arguments.out / "comparison.png", dpi=110)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/comparison"))
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--set", action="append", default=[], help="key=value, for every run")
arguments = parser.parse_args()
logging.getLogger("selfplay").setLevel(logging.ERROR)  # Some methods are meant to collapse.

curves = {
    (method, game): [curve(method, game, seed) for seed in arguments.seeds]
    for method, game in product(METHODS, GAMES)
    if is_run(method, game)
}
print("| Method | " + " | ".join(GAMES) + " |")
print("| --- " * (len(GAMES) + 1) + "|")
for method in METHODS:
    print("| " + " | ".join([method, *(cell(method, game) for game in GAMES)]) + " |")
draw()
