"""Random play with each turn's text, here and in TextArena. Resets are timed; only moves count."""

import re
import time
from collections.abc import Callable
from random import Random
from statistics import median

import textarena

import games

SECONDS, ROUNDS = 0.3, 21
# The plain environments, and the wrapper that turns their observations into a prompt.
THEIRS = {"kuhn_poker": "KuhnPoker-v0", "tic_tac_toe": "TicTacToe-v0"}
_OFFERED = re.compile(r"'(\[\w+\])'")

rng = Random(0)


def ours(name: str) -> Callable[[int], int]:
    env = games.make(name)

    def match(seed: int) -> int:
        env.reset(seed=seed)
        moves = 0
        while not env.terminations[env.agent_selection]:
            *_, info = env.last()
            env.step(rng.choice(list(info["moves"].values())))
            moves += 1
        return moves

    return match


def theirs(name: str) -> Callable[[int], int]:
    def match(seed: int) -> int:
        # Its prompt wrapper keeps the last match's history, so each match needs a new one.
        env = textarena.make(THEIRS[name])
        env.reset(num_players=2, seed=seed)
        moves, done = 0, False
        while not done:
            _, text = env.get_observation()
            offered = text[max(text.rfind("vailable Moves"), text.rfind("vailable actions")) :]
            done, _ = env.step(rng.choice(_OFFERED.findall(offered.partition("\n")[0])))
            moves += 1
        return moves

    return match


def rate(match: Callable[[int], int]) -> float:
    started, moves, seed = time.perf_counter(), 0, 0
    while (elapsed := time.perf_counter() - started) < SECONDS:
        moves, seed = moves + match(seed), seed + 1
    return moves / elapsed


for game in THEIRS:
    rounds = [(rate(ours(game)), rate(theirs(game))) for _ in range(ROUNDS)]
    own, other = map(median, zip(*rounds, strict=True))
    ratio = median(mine / yours for mine, yours in rounds)
    print(f"{game}: {own:,.0f} steps/s, TextArena {other:,.0f}, ratio {ratio:.2f}")
