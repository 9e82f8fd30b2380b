"""The small model learns tic-tac-toe on the card. It fails unless the result is as on a CPU.

python -m benchmarks.gpu_learning [STEPS LEAST_RETURN]
"""

import logging
import sys
import time
from tempfile import TemporaryDirectory

import selfplay


def main(steps=300, least_return=0.8, **keys):
    logging.basicConfig(format="%(message)s")
    logging.getLogger("arena").setLevel(logging.INFO)  # It names the device and the engine.
    started, job = time.perf_counter(), {"model": "small", "device": "cuda", "steps": int(steps)}
    with TemporaryDirectory() as run:
        final = selfplay.train("rae", run, games="tic_tac_toe", **job | keys)
    found, seconds = final["evaluation return/random"], time.perf_counter() - started
    print(f"After {steps} steps and {seconds:.0f} s, it earns {found:+.2f} against random.")
    if found < float(least_return):
        sys.exit(f"That is below {least_return}. On a CPU, 300 steps give +0.91.")


if __name__ == "__main__":
    main(*sys.argv[1:])
