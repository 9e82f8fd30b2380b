"""Exact answers for the poker games that are small enough to walk.

A policy maps each text that a seat can be shown to the probabilities of its legal moves.
Exploitability is what a best response wins against a policy, averaged over both seats, in chips
a hand: half of NashConv. It is 0 for an equilibrium.
"""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, count, pairwise
from typing import Any

import numpy as np
import pyspiel
from platformdirs import user_cache_path

from games.chance import Chance
from games.errors import InputError
from games.registry import definition, info
from games.spiel import SpielGame, SpielState

Policy = Mapping[str, Mapping[str, float]]

_CFR_ITERATIONS = {"kuhn_poker": 5000, "leduc_poker": 1000}
SOLVED_GAMES = tuple(_CFR_ITERATIONS)


@dataclass(frozen=True, slots=True)
class Situation:
    """One thing that a seat can be shown, with a way to get there."""

    text: str
    moves: dict[str, int]
    seed: int
    history: tuple[str, ...]
    information_states: set[str]
    """OpenSpiel's keys for it: several where they differ only in suits, which never matter."""


def is_solved(spec: str) -> bool:
    return info(spec).name in _CFR_ITERATIONS


@cache
def situations(spec: str) -> tuple[Situation, ...]:
    """Every decision of a solved game."""
    game = _solved_game(spec)
    unseen = set(pyspiel.UniformRandomPolicy(game.spiel).policy_table())
    found: dict[str, Situation] = {}
    for seed in count():
        for history, state in _walk(game, seed, ()):
            text = game.render(game.view(state, state.mover))
            key = state.spiel.information_state_string()
            new = Situation(text, game.moves(state), seed, history, set())
            found.setdefault(text, new).information_states.add(key)
            unseen.discard(key)
        if not unseen:
            break
    return tuple(found.values())


def exploitability(spec: str, policy: Policy) -> float:
    """Chips a hand that a best response wins. Moves left out of `policy` are never played."""
    return exploitability_with_forfeits(spec, policy, {})


def exploitability_with_forfeits(spec: str, policy: Policy, forfeits: Mapping[str, float]) -> float:
    """The same for a player that gives no move with some probability, by text, and then forfeits.

    `policy` is how it plays otherwise.
    """
    tree, lost = _tree(spec), [forfeits.get(s.text, 0.0) for s in situations(spec)]
    reach = np.ones(tree.sequences)
    for situation, parent, own, gone in zip(
        situations(spec), tree.parents, tree.moves, lost, strict=True
    ):
        chosen = policy[situation.text]
        weights = np.array([chosen.get(move, 0.0) for move in situation.moves])
        if weights.min() < 0 or not math.isclose(weights.sum(), 1, abs_tol=1e-3):
            raise InputError(f"{dict(chosen)} are not probabilities of {list(situation.moves)}")
        reach[own] = reach[parent] * np.append((1 - gone) * weights / weights.sum(), gone)
    values = tree.payoffs @ reach
    for parent, own in zip(reversed(tree.parents), reversed(tree.moves), strict=True):
        values[parent] += values[own].max()
    return max(0.0, float(values[0] + values[1]) / 2)


@dataclass(frozen=True, slots=True)
class _Tree:
    """A game in sequence form. A sequence is a seat's moves so far; 0 and 1 are the empty ones."""

    sequences: int
    parents: list[int]
    """For each situation, the sequence that leads to it. A situation follows those on its way."""
    moves: list[slice]
    """For each situation, the sequences that end in its moves, and then the one that forfeits."""
    payoffs: Any
    """A sparse matrix: what one sequence earns against another, times the chance of their deals."""


@cache
def _tree(spec: str) -> _Tree:
    from scipy.sparse import coo_array

    asked, (low, _) = situations(spec), info(spec).return_range
    numbers = {key: at for at, own in enumerate(asked) for key in own.information_states}
    starts = list(accumulate((len(own.moves) + 1 for own in asked), initial=2))
    parents, ends = [0] * len(asked), list[tuple[float, int, int]]()

    def walk(state: Any, chance: float, paths: dict[int, int]) -> None:
        if state.is_terminal():
            ends.extend((chance * state.returns()[s], paths[s], paths[1 - s]) for s in (0, 1))
        elif state.is_chance_node():
            for action, probability in state.chance_outcomes():
                walk(state.child(action), chance * probability, paths)
        else:
            seat, at = state.current_player(), numbers[state.information_state_string()]
            parents[at], forfeit, other = paths[seat], starts[at + 1] - 1, paths[1 - seat]
            ends.extend([(chance * low, forfeit, other), (-chance * low, other, forfeit)])
            for sequence, action in enumerate(asked[at].moves.values(), start=starts[at]):
                walk(state.child(action), chance, paths | {seat: sequence})

    walk(_solved_game(spec).spiel.new_initial_state(), 1.0, {0: 0, 1: 1})
    payoffs, rows, columns = zip(*ends, strict=True)
    matrix = coo_array((payoffs, (rows, columns)), shape=(starts[-1],) * 2).tocsr()
    return _Tree(starts[-1], parents, [slice(*pair) for pair in pairwise(starts)], matrix)


@cache
def equilibrium(spec: str) -> Policy:
    """A near-equilibrium by CFR+, solved once and kept in the user's cache folder."""
    game = _solved_game(spec)
    iterations = _CFR_ITERATIONS[game.name]
    path = user_cache_path("selfplay-arena") / f"{game.name}-v{game.version}-cfr{iterations}.json"
    with suppress(OSError, ValueError):
        cached = json.loads(path.read_text(encoding="utf-8"))
        if set(cached) == {situation.text for situation in situations(spec)}:
            return cached
    solver = pyspiel.CFRPlusSolver(game.spiel)
    for _ in range(iterations):
        solver.evaluate_and_update_policy()
    solved = solver.tabular_average_policy().policy_table()
    policy = {}
    for situation in situations(spec):
        # Rounding makes the suits of one rank drift apart; their mean is at least as good.
        rows = [dict(solved[key]) for key in sorted(situation.information_states)]
        policy[situation.text] = {
            move: sum(row[action] for row in rows) / len(rows)
            for move, action in situation.moves.items()
        }
    with suppress(OSError):  # A read-only home only costs solving again.
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(policy), encoding="utf-8")
        draft.replace(path)
    return policy


def _solved_game(spec: str) -> SpielGame:
    game = definition(spec)
    if not is_solved(spec) or not isinstance(game, SpielGame):
        raise InputError(f"{spec} has no exact solution; these do: {', '.join(_CFR_ITERATIONS)}")
    return game


def _walk(
    game: SpielGame, seed: int, path: tuple[tuple[str, int], ...]
) -> Iterator[tuple[tuple[str, ...], SpielState]]:
    """Every decision of one deal at or below `path`."""
    state = game.deal(Chance(seed))
    for _, action in path:
        game.apply(state, action, "")
    if state.mover is not None:
        yield tuple(name for name, _ in path), state
        for move in game.moves(state).items():
            yield from _walk(game, seed, (*path, move))
