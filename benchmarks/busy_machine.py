"""How much slower training is when other processes keep every core busy.

Times some steps of the `kuhn` recipe, whose time is nearly all in torch's threads.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory

import selfplay
from tests.support import KUHN

STEPS = 2


def keep_cores_busy(processes: ExitStack) -> None:
    for _ in range(os.cpu_count() or 1):
        spinning = processes.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: 0"]))
        processes.callback(spinning.kill)


def main() -> None:
    times = {}
    with ExitStack() as processes, TemporaryDirectory() as out, suppress(KeyboardInterrupt):

        def progress(step: int, *_: object) -> None:
            times[step] = time.perf_counter()
            if step == 1 + STEPS:
                keep_cores_busy(processes)
            if step == 1 + 2 * STEPS:
                raise KeyboardInterrupt

        selfplay.train(KUHN, out, progress=progress, matches_per_step=512, device="cpu")
    idle, busy = (times[first + STEPS] - times[first] for first in (1, 1 + STEPS))
    print(f"{busy / idle:.1f} times slower: {busy:.1f} s beside other work, {idle:.1f} s alone")


if __name__ == "__main__":
    main()
