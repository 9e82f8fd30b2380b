"""Plays one random match of every OpenSpiel game, and lists those that do not finish."""

from collections import Counter

import pyspiel

import arena
import games

# These wrap another game, and do not load without being told which.
PARAMETERS = {
    "add_noise": "(epsilon=0.1,seed=1,game=kuhn_poker())",
    "cached_tree": "(game=tic_tac_toe())",
    "misere": "(game=tic_tac_toe())",
    "normal_form_extensive_game": "(game=kuhn_poker())",
    "repeated_game": "(stage_game=matrix_pd(),num_repetitions=5)",
    "turn_based_simultaneous_game": "(game=matrix_rps())",
    "zerosum": "(game=matrix_pd())",
}

outcomes: Counter[str] = Counter()
for name in sorted(pyspiel.registered_names()):
    try:
        spec = f"openspiel:{name}{PARAMETERS.get(name, '')}"
        match = arena.play(spec, ["random"] * games.info(spec).players)
        outcome, reason = match.outcome, match.reason
    except games.InputError as error:
        outcome, reason = "refused", str(error).partition("cannot be played: ")[2]
    outcomes[outcome + (" alone" if outcome != "refused" and len(match.seats) == 1 else "")] += 1
    if outcome != "finished":
        print(f"{name}: {outcome}: {reason}", flush=True)
print(dict(outcomes))
