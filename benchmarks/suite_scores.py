"""Plays a suite, and writes the agents' scores into the file that ships with it.

python -m benchmarks.suite_scores core-1 random NAME=hf:MODEL
"""

import json
import sys
from pathlib import Path

import arena

suite, *entrants = sys.argv[1:]
run = Path("runs", suite, entrants[0].partition("=")[0])
assert arena.tournament([], entrants, run, suite=suite).complete
file = Path(arena.__file__).parent / f"tournaments/suites/{suite}.jsonl"
rows = arena.leaderboard(run)["suites"][suite]
newest = {row["agent"]: row for row in sorted(rows, key=lambda row: "shipped" not in row)}
lines = (json.dumps({k: v for k, v in row.items() if k != "shipped"}) for row in newest.values())
file.write_text("".join(f"{line}\n" for line in lines))
