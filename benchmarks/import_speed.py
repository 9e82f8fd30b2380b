"""The whole `arena import` command on tables of 100,000 and of a million results."""

import resource
import subprocess
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.support import ARENA

FLAGS = "--players a,b --result winner --first-wins a --second-wins b --draw tie --game-column game"

seconds = []
for rows in (100_000, 1_000_000):
    with TemporaryDirectory() as folder:
        rng, file = Random(0), Path(folder, "results.csv")
        with file.open("w") as out:
            out.write("a,b,winner,game\n")
            for _ in range(rows):
                a, b = rng.sample(range(50), 2)
                out.write(f"m{a},m{b},{rng.choice(['a', 'b', 'tie'])},game {rng.randrange(5)}\n")
        started = time.perf_counter()
        subprocess.check_output([ARENA, "import", file, "--out", f"{folder}/run", *FLAGS.split()])
        seconds.append(time.perf_counter() - started)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"{rows:,} results: {seconds[-1]:.1f} s, at most {peak:.0f} MB", flush=True)
print(f"ratio: {seconds[1] / seconds[0]:.1f}")
