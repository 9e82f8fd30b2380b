"""Language models that run in this process, through transformers."""

import os

# An idle OpenMP thread spins for milliseconds by default. Beside other work it then takes the core
# from the thread that it waits for. OpenMP reads this once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
