"""Cross-play: how the models of several seeds score with each other, having never met."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path

import arena
import games
from agents.local.settings import LocalModel
from agents.registry import AgentSpec


def cross_play(runs: Mapping[str, Path], out: Path) -> bool:
    """Play the finished `runs` with each other in the run `out`. Says if there was any such match.

    They play their cooperative games, without other-play, on the deals of their evaluation.
    """
    with arena.open_run(next(iter(runs.values()))) as run:
        settings = run.settings()
    plain = (games.info(spec).spec.replace(",other_play=true", "") for spec in settings["games"])
    shared = [g.spec for g in map(games.info, plain) if g.kind == "cooperative" and g.players > 1]
    if not shared or len(runs) < 2:
        return False
    machine = {key: settings[key] for key in ("device", "batch_size")}
    limits = {"deals": settings["evaluation_deals"], "max_turns": settings["max_turns"]}
    for pair in combinations(runs, 2):  # So that only two models are in memory at a time.
        models = [AgentSpec(n, "hf", LocalModel.of_checkpoint(runs[n], **machine)) for n in pair]
        standing = arena.tournament(list(dict.fromkeys(shared)), models, out, **limits)
        if not standing.complete:
            raise games.Stopped(standing.shortfall())
    return True
