"""The whole `arena leaderboard` command on 100,000 matches, and on ten times as many."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import arena

AGENTS = ["nash", "second=nash", "random", "third=random", "fourth=random"]
MATCHES_A_DEAL = len(AGENTS) * (len(AGENTS) - 1)

seconds = []
with TemporaryDirectory() as run:
    for matches in (100_000, 1_000_000):
        arena.tournament("kuhn_poker", AGENTS, run, deals=matches // MATCHES_A_DEAL)
        started = time.perf_counter()
        subprocess.check_output([Path(sys.executable).with_name("arena"), "leaderboard", run])
        seconds.append(time.perf_counter() - started)
        print(f"{matches:,} matches: {seconds[-1]:.1f} s", flush=True)
print(f"ratio: {seconds[1] / seconds[0]:.1f}")
