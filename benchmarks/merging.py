"""Adapters of Kuhn poker and tiny Hanabi, merged, beside one that was trained on both games.

    python -m benchmarks.merging

Every adapter is trained by the `rae_table` recipe, on as many turns of each of its games.
"""

import logging
from pathlib import Path
from statistics import fmean

import agents
import arena
import selfplay

OUT = Path("runs/merging")
KUHN, HANABI = GAMES = "kuhn_poker", "tiny_hanabi"
STEPS, TURNS, DEALS = 80, 256, 500
HARDLY_EVER = 1e-9
"""A game with this weight is not played, but the adapter is whitened for its prompts."""


def train(name, weights):
    turns = TURNS * round(sum(weights.values()))
    keys = {"steps": STEPS, "turns_per_step": turns, "checkpoint_every": STEPS}
    selfplay.train("rae_table", OUT / name, games=weights, evaluation_deals=1, **keys)
    return OUT / name


def merge(name, sources, method):
    if not (out := OUT / f"{name} by {method}").exists():
        selfplay.merge(sources, out, method=method)
    return out


def mean_return(game, model, players):
    out = OUT / "tournaments" / f"{model.name} in {game}"
    arena.tournament(game, players, out, deals=DEALS, seed=100)
    with arena.open_run(out) as run:
        played = [match for match in run.matches() if "rated" in match.seats]
    return fmean(match.returns[match.seats.index("rated")] for match in played)


def print_row(model, joint):
    # Built once, since loading the model takes longer than these matches do.
    agent = agents.make(f"hf:{model}")
    exploitability = arena.exploitability(KUHN, agent).exploitability
    against_joint = mean_return(KUHN, model, {"rated": agent, "joint": joint})
    score = mean_return(HANABI, model, {"rated": agent, "partner": agent})
    print(f"| {model.name} | {exploitability:.3f} | {against_joint:+.2f} | {score:.2f} |")


def main():
    logging.getLogger("selfplay").setLevel(logging.ERROR)
    both = train("both games", dict.fromkeys(GAMES, 1))
    joint = agents.make(f"hf:{both}")
    print("| Model | Kuhn: exploitability | Kuhn: return against both games | Hanabi: score |")
    print("| --- " * 4 + "|")
    print_row(both, joint)
    sources = [train(game, dict.fromkeys(GAMES, HARDLY_EVER) | {game: 1}) for game in GAMES]
    for method in ("cat", "ties"):
        print_row(merge("merged", sources, method), joint)


if __name__ == "__main__":
    main()
