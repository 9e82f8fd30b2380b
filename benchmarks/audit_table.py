"""Audits every estimator and sampler in four small games, and prints a Markdown table.

A cell has the cosine with the exact gradient, in bold if a bias was found, and then the variance.
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

import selfplay
from arena.engine.runner import play_in_order
from arena.garbage_collection import rare_garbage_collection
from games import InputError
from selfplay.credit.table import ESTIMATORS
from selfplay.rollouts.table import SAMPLERS

TURNS = {
    "kuhn_poker": 20_000,
    "leduc_poker": 50_000,
    "tiny_hanabi": 10_000,
    "stag_hunt,rounds=1": 10_000,
}
BROKEN = Path(__file__).parent.parent / "examples/broken_estimator.py"
SAMPLER_KEYS = {
    "late_branches": {"branch_rounds": 3},
    "scaling_inter": {"stage_max_turns": [2, 100], "stage_steps": 1000},
    "sead": {"opponents": ["random", "self"]},
}
NEED_OTHER_GAMES = ("hiper", "self_challenging", "challenges")
METHODS = {
    **{name: (name, {}) for name in ESTIMATORS if name not in NEED_OTHER_GAMES},
    "at2po by value": ("at2po", {"node_advantage": "value"}),
    **{
        name: ("rae", {"sampler": name, **SAMPLER_KEYS.get(name, {})})
        for name in SAMPLERS
        # Stored prefixes serve distillation alone.
        if name not in ("fresh", "stored_prefixes", *NEED_OTHER_GAMES)
    },
    "aem": ("rae", {"surprisal_scaling": 1}),
    "broken": (f"py:{BROKEN}:match_baseline", {}),
}


def cell(method, game):
    estimator, keys = METHODS[method]
    try:
        found = selfplay.audit(estimator, game, turns=TURNS[game], **keys)
    except InputError:
        return "refused"
    if found.variance is None:
        return "**no gradient**"
    form = {"unbiased": "{:.3f}", "too noisy": "{:.3f}?"}.get(found.verdict, "**{:.3f}**")
    return f"{form.format(found.cosine)}, {found.variance:.2g}"


def column(methods, game):
    """Many methods ask for the same matches, so each round is played only once."""
    played, cells = {}, {}

    def play_once(fixtures, agents, limits):
        key = limits, *((fixture.id, fixture.seed) for fixture in fixtures)
        if key not in played:
            played[key] = play_in_order(fixtures, agents, limits)
        return played[key]

    with patch("selfplay.auditing.trials.play_in_order", play_once):
        for method in methods:
            cells[method] = cell(method, game)
            print(f"{time.process_time():.0f} s", game, method, cells[method], file=sys.stderr)
    return cells


if __name__ == "__main__":
    methods = sys.argv[1:] or METHODS
    with rare_garbage_collection():
        columns = [column(methods, game) for game in TURNS]
    print("| Method | " + " | ".join(f"`{game}`" for game in TURNS) + " |")
    print("| --- " * (len(TURNS) + 1) + "|")
    for method in methods:
        print("| " + " | ".join([method, *(cells[method] for cells in columns)]) + " |")
