"""How many fewer matches a mean return needs when each deal is played from both seats."""

import numpy as np

import agents
from arena.engine.runner import play_in_order
from arena.jobs import schedule

DEALS = 10_000

for game in ("kuhn_poker", "leduc_poker"):
    for opponent in ("nash", "random"):
        players = {"a": agents.make("nash"), "b": agents.make(opponent)}
        matches = play_in_order(schedule.fixtures(game, [("a", "b")], range(DEALS), 0), players)
        by_seat = np.reshape([m.returns[m.seats.index("a")] for m in matches], (DEALS, 2))
        # With a fresh deal for the second seat, the two variances would simply add.
        ratio = by_seat.sum(1).var() / by_seat.var(0).sum()
        print(f"{game}, nash against {opponent}: {1 - ratio:.0%} fewer matches")
