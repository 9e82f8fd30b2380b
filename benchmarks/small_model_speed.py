"""Turns a second in training the small model: on one thread, on two, and with two workers."""

import time
from tempfile import TemporaryDirectory

import selfplay

WAYS = {
    "1 thread": (1, {}),
    "2 threads": (2, {}),
    "2 workers, a step ahead": (1, {"workers": 2, "max_staleness": 1}),
}
WARM_UP, STEPS = 2, 6


class Timed(Exception):
    """The steps have been timed, so the last evaluation is not needed."""


def turns_a_second(game, threads, keys):
    import torch  # After the package, which sets how its threads wait.

    torch.set_num_threads(threads)
    ends, turns = [], []

    def note(step, _, metrics):
        ends.append(time.perf_counter())
        turns.append(metrics.get("turns", 0))
        if step == STEPS:
            raise Timed

    job = {"games": game, "model": "small", "evaluation_deals": 1, **keys}
    with TemporaryDirectory() as run:
        try:
            selfplay.train("rae", run, progress=note, **job)
        except Timed:
            return sum(turns[WARM_UP + 1 :]) / (ends[-1] - ends[WARM_UP])


if __name__ == "__main__":
    for game in ("tic_tac_toe", "connect_four"):
        rates = {way: turns_a_second(game, *own) for way, own in WAYS.items()}
        one = rates["1 thread"]
        print(game, *(f"{way}: {own:,.0f} ({own / one:.2f}x);" for way, own in rates.items()))
