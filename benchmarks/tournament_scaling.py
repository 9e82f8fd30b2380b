"""A stored tournament with ten times the matches; and a search-heavy one with a second worker."""

import os
import subprocess
import sys
import time
from statistics import fmean
from tempfile import TemporaryDirectory

import arena

STORED = """
import sys, time, arena
play = arena.tournament
started = time.perf_counter()
play("kuhn_poker", ["a=random", "b=random"], sys.argv[1], deals=int(sys.argv[2]) // 2)
print(time.perf_counter() - started)
"""


def stored(matches: int) -> tuple[float, int]:
    with TemporaryDirectory() as out:
        command = [sys.executable, "-c", STORED, out, str(matches)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        seconds, megabytes = (
            float(process.stdout.read()),
            os.wait4(process.pid, 0)[2].ru_maxrss // 1024,
        )
    print(f"{matches:,} stored matches: {seconds:.1f} s, {megabytes} MB", flush=True)
    return seconds, megabytes


def searching(workers: int) -> float:
    """Start-up aside: less the time of the same tournament with one deal and no search."""
    seconds = []
    for simulations, deals in ((2, 1), (2, 1), (500, 150)):
        with TemporaryDirectory() as out:
            agents, started = [f"{n}=mcts:{simulations}" for n in "ab"], time.perf_counter()
            arena.tournament("connect_four", agents, out, deals=deals, workers=workers)
            seconds.append(time.perf_counter() - started)
    print(f"{workers} workers: {seconds[2] - seconds[1]:.1f} s, and {seconds[0]:.1f} s to start")
    return seconds[2] - seconds[1]


# The short one runs before and after the long one, since a machine's speed drifts.
few, many = [stored(20_000) for _ in range(3)], stored(200_000)
seconds, megabytes = map(fmean, zip(*few, *(stored(20_000) for _ in range(3)), strict=True))
print(f"ratio: {many[0] / seconds:.1f} in time and {many[1] / megabytes:.2f} in memory")
print(f"a second worker: {searching(1) / searching(2):.2f} times as fast")
