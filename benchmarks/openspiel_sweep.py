"""Plays one random match of every OpenSpiel game, and lists those that do not finish."""

from collections import Counter

import pyspiel

import arena
import games

outcomes: Counter[str] = Counter()
for name in sorted(pyspiel.registered_names()):
    try:
        spec = f"openspiel:{name}"
        match = arena.play(spec, ["random"] * games.info(spec).players)
        outcome, reason = match.outcome, match.reason
    except games.InputError as error:
        outcome, reason = "refused", str(error).partition("cannot be played: ")[2]
    outcomes[outcome] += 1
    if outcome != "finished":
        print(f"{name}: {outcome}: {reason}", flush=True)
print(dict(outcomes))
