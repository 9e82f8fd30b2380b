"""What the studies share. They measure on negative deals, which no training plays."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import agents
import arena
import games
import selfplay
from arena.engine.runner import play_in_order
from arena.jobs import schedule

RUNS = Path("runs/studies")


class Study(NamedTuple):
    """A function of a run's folder, a seed and an arm's keys, which returns figures by name."""

    measure: Callable
    arms: dict
    seeds: tuple = (0, 1, 2)


def trained(run, seed, recipe="rae", **keys):
    """The small model, unless `keys` name another. A run that is there already is continued."""
    quick = {"model": "small", "baselines": [], "evaluation_deals": 1, "seed": seed}
    selfplay.train(recipe, run, **quick | keys)
    return agents.make(f"hf:{run},batch_size=1024")


def matches_of(game, model, other, deals):
    fixtures = schedule.fixtures(games.info(game).spec, [("model", "other")], range(-deals, 0), 99)
    matches = play_in_order(fixtures, {"model": model, "other": other})
    assert all(match.returns for match in matches), next(m.reason for m in matches if m.reason)
    return matches


def mean_return(matches):
    return fmean(match.returns[match.seats.index("model")] for match in matches)


def late_mean(run, metric, share=0.1):
    """A metric's mean over the last share of a run's steps."""
    with arena.open_run(run) as opened:
        curve = list(opened.metrics()[metric].values())
    return fmean(curve[-max(1, int(share * len(curve))) :])
