"""Exact answers for the games that are small enough to walk.

A policy maps each text that a seat can be shown to the probabilities of its legal moves.
Exploitability is what a best response wins against a policy, averaged over both seats: half of
NashConv. It is 0 for an equilibrium. The best response remembers all that it was shown.
"""

import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import numpy as np
from platformdirs import user_cache_path

from games.errors import InputError
from games.registry import definition, info, is_plain
from games.solvers.hidden import SequenceForm
from games.solvers.perfect import ValueIteration
from games.solvers.walk import Graph, Situation, Vector, graph
from games.spiel import GameWithOpening

Policy = Mapping[str, Mapping[str, float]]

POKERS = ("kuhn_poker", "leduc_poker")
"""The games whose whole strategies are small enough to store at each checkpoint, and to read."""
_NEAR_EQUILIBRIUM = 0.005
"""The most exploitability that an equilibrium may have, as a share of the range of returns."""


@cache
def solver(spec: str) -> SequenceForm | ValueIteration:
    """Raises an `InputError` that says why a game has none."""
    game = info(spec)
    if (game.kind, game.players) != ("zero-sum", 2) and not (
        game.kind == "cooperative" and game.players <= 2
    ):
        raise InputError(f"{spec} is neither zero-sum nor cooperative, or has over two players")
    walked = graph(game.spec)
    if walked.has_talk:
        raise InputError(f"{spec} has talk, so not all that a seat can be shown is known")
    if len({situation.text for situation in walked.situations}) < len(walked.situations):
        raise InputError(f"{spec} shows one text with different legal moves")
    return (ValueIteration if walked.is_merged else SequenceForm)(walked, game.return_range[0])


@cache
def why_unsolved(spec: str) -> str | None:
    """Why the game has no exact answers; None if it has."""
    try:
        solver(spec)
    except InputError as error:
        return str(error)
    return None


@cache
def why_no_equilibrium(spec: str) -> str | None:
    """Why `equilibrium` has no answer; None if it has."""
    if info(spec).kind != "zero-sum":
        return f"{spec} is not zero-sum"
    if (reason := why_unsolved(spec)) or not solver(spec).text_hides_state:
        return reason
    low, high = info(spec).return_range
    if exploitability(spec, _solved(spec)) > _NEAR_EQUILIBRIUM * (high - low):
        return f"the text of {spec} leaves out what a seat must know to play it well"
    return None


@cache
def without_opening(spec: str) -> str:
    """The game to solve for the best moves in any match of `spec`.

    A walk meets only some random openings. If nothing is hidden, the game without them has all.
    """
    game = info(spec)
    if isinstance(definition(spec), GameWithOpening) and game.perfect_information:
        return re.sub(r",opening=\d+", "", game.spec)
    return spec


def situations(spec: str) -> list[Situation]:
    """All that a seat can be shown."""
    return solver(spec).graph.situations


def equilibrium(spec: str) -> Policy:
    """An equilibrium of a small zero-sum game. With hidden information it is near one, by CFR+."""
    if reason := why_no_equilibrium(spec):
        raise InputError(reason)
    return _solved(spec)


def exploitability(spec: str, policy: Policy) -> float:
    """What a best response wins in a match. Moves left out of `policy` are never played.

    In a cooperative game, it is how far the policy with itself falls short of the optimum.
    """
    return shortfall(spec, as_vector(spec, policy))


def shortfall(spec: str, probabilities: Vector) -> float:
    """`exploitability` of a policy as a vector. What a situation lacks of 1 is a forfeit."""
    solved = solver(spec)
    if info(spec).kind == "cooperative":
        return max(0.0, optimum(spec) - solved.graph.team_return(probabilities, solved.forfeit))
    return max(0.0, solved.best_response(probabilities))


@cache
def optimum(spec: str) -> float:
    """The best mean score in a small cooperative game."""
    if info(spec).kind != "cooperative":
        raise InputError(f"{spec} is not cooperative, so it has an equilibrium and no optimum")
    return solver(spec).optimum()


@cache
def move_values(spec: str) -> Policy:
    """Each move's expected return against the equilibrium, on what its seat knows."""
    solved = solver(spec)
    return _by_text(solved.graph, solved.move_values(as_vector(spec, equilibrium(spec))))


def as_vector(spec: str, policy: Policy) -> Vector:
    """The probabilities of all moves of all situations, in their order."""
    found: list[float] = []
    for text, moves, *_ in situations(spec):
        if (chosen := policy.get(text) if len(moves) > 1 else {moves[0]: 1.0}) is None:
            raise InputError(f"the policy says nothing of the text {text!r}")
        weights = [chosen.get(move, 0.0) for move in moves]
        if min(weights) < 0 or not math.isclose(total := sum(weights), 1, abs_tol=1e-3):
            raise InputError(f"{dict(chosen)} are not probabilities of {list(moves)}")
        found += [weight / total for weight in weights]
    return np.array(found)


@cache
def _solved(spec: str) -> Policy:
    """Our own games are solved once, and kept in the user's cache folder. A user's may change."""
    game, solved = info(spec), solver(spec)
    name = re.sub(r"[^\w.=,-]", "_", f"{game.spec}-v{game.version}-{solved.method}.json")
    path = user_cache_path("selfplay-arena") / name
    with suppress(OSError, ValueError):
        cached = json.loads(path.read_text(encoding="utf-8")) if is_plain(spec) else {}
        if set(cached) == {situation.text for situation in situations(spec)}:
            return cached
    policy = _by_text(solved.graph, solved.equilibrium())
    with suppress(OSError):  # A read-only home only costs solving again.
        if is_plain(spec):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(policy), encoding="utf-8")
            draft.replace(path)
    return policy


def _by_text(walked: Graph, by_move: Vector) -> Policy:
    numbers = iter(by_move.tolist())
    return {each.text: dict(zip(each.moves, numbers, strict=False)) for each in walked.situations}
