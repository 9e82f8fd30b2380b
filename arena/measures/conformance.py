"""A conformance test for any game, a user's own included."""

import io
import math
import pickle
import random
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np
from pettingzoo import AECEnv
from pettingzoo.test import api_test, seed_test
from pettingzoo.utils import BaseWrapper

import games
from agents import Decision, Reply, parse_move
from agents.baselines.simple import choices, random_refusal
from arena.engine.referee import action_for, prefix_action, remove_finished_seat, reseed
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.measures.leaks import CannotTell, Leak, check_secrets
from arena.records import Match, play_prefix
from games import GameInfo
from games.registry import needs_text
from games.rules import TEXT_LIMIT

_POSITIONS_A_MATCH, _MOVES_A_POSITION = 6, 60
_TOLERANCE = 1e-6
_NO_LEAK = "no seat is shown another's secret"
_NONSENSE = ("?", "[0 0 0] \u00e9\n{", "x" * TEXT_LIMIT)
_GLOBAL_STATES: dict[str, Callable[[], object]] = {
    "random": random.getstate,
    "numpy.random": np.random.get_state,
}


class _Failure(Exception):
    """A check has failed. The message says how, in words for the game's author."""

    pass


class _Talker:
    """An agent that plays at random, and says something wherever it may."""

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [Reply(d.rng.choice(choices(d)), d.rng.choice(["", "Hello."])) for d in decisions]


class _WithExamples(BaseWrapper):
    """A game for PettingZoo's tests, which know only numbers. Text turns play an example."""

    def step(self, action: Any) -> None:
        *_, info = self.env.last()
        if action is not None and info.get("free_text") and not info["moves"]:
            action = _first_choice(info)
        self.env.step(action)


def _first_choice(info: dict[str, Any]) -> str | None:
    examples = (info.get("view") or {}).get("examples", ()) if info.get("free_text") else ()
    return next(iter([*info["moves"], *examples]), None)


class Checks(dict[str, str | None]):
    """The checks that ran. `skipped` has the others, each with the reason."""

    skipped: dict[str, str]


def check_game(game: str, *, matches: int = 10) -> Checks:
    """Each check's name, with what went wrong or None. Its `skipped` has those that did not run."""
    info = games.info(game)
    if reason := random_refusal(info):
        raise games.InputError(f"{info.spec} cannot be checked on random matches: {reason}")

    def make() -> AECEnv:
        return _WithExamples(games.make(game)) if needs_text(game) else games.make(game)

    fixtures = schedule.fixtures(info.spec, [("random",) * info.players], range(matches), 0)
    played = play_in_order(fixtures, {"random": _Talker()})
    whole = [match for match in played if match.outcome != "void"]
    checks: dict[str, Callable[[], object]] = {
        "PettingZoo's api_test": lambda: api_test(make(), num_cycles=200),
        "PettingZoo's seed_test": lambda: seed_test(make, num_cycles=200),
        "random matches reach their end": lambda: list(map(_ends, played)),
        "every listed move is accepted as written": lambda: list(map(_moves_work, whole)),
        "a recorded match replays exactly": lambda: list(map(replay, whole)),
        "matches side by side leave each other alone": lambda: list(map(_replays_beside, whole)),
        "the global generators are not used": lambda: list(map(_spares_generators, whole)),
        "returns fit the game's kind": lambda: list(map(partial(_returns_fit, info), whole)),
    }
    of_text: dict[str, Callable[[], object]] = {
        "a refused text changes nothing": lambda: list(map(_refusals_are_clean, whole)),
        "needs_text is declared": lambda: list(map(_declares_text, played)),
    }
    takes_text = any(turn.free_text for match in played for turn in match.turns)
    found = Checks()
    found.skipped = {} if takes_text else dict.fromkeys(of_text, "no turn took free text")
    checks |= of_text if takes_text else {}
    for name, check in (checks | {_NO_LEAK: partial(check_secrets, info)}).items():
        try:
            found[name] = _problem(check)
        except CannotTell as reason:
            found.skipped[name] = str(reason)
    return found


def replay(
    match: Match, turns: int | None = None, meanwhile: Callable[[], None] = lambda: None
) -> AECEnv:
    """The game after a match's prefix and its first `turns` turns, or all of them.

    It must agree with the record. `meanwhile` is called before each turn.
    """
    env = games.make(match.game)
    env.reset(seed=match.seed)
    totals = dict.fromkeys(env.possible_agents, 0.0)

    def step(action: Any) -> None:
        env.step(action)
        for agent, reward in env.rewards.items():
            totals[agent] += reward
        while env.agents and any(env.last(observe=False)[2:4]):
            remove_finished_seat(env)

    def step_in_prefix(move: str, message: str) -> None:
        *_, info = env.last()
        step(prefix_action(info, move, message))

    play_prefix(match, step_in_prefix, partial(reseed, env))
    for number, turn in enumerate(match.turns[:turns], start=1):
        meanwhile()
        observation, *_, info = env.last()
        now = (env.possible_agents.index(env.agent_selection), observation["text"])
        if now != (turn.seat, turn.observation):
            raise _Failure(f"with seed {match.seed} and the same moves, turn {number} differs")
        if turn.played:
            step(action_for(info, turn.move, turn.message))
    is_whole = turns is None and match.outcome == "finished"
    if is_whole and (env.agents or tuple(totals.values()) != match.returns):
        raise _Failure(f"with seed {match.seed} and the same moves, the result differs")
    return env


def _problem(check: Callable[[], object]) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            check()
    except (_Failure, Leak) as failure:
        return str(failure)
    except CannotTell:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _ends(match: Match) -> None:
    if match.outcome in ("void", "forfeit"):
        raise _Failure(f"with seed {match.seed}: {match.reason}")


def _replays_beside(match: Match) -> None:
    """Replay a match while another is under way, to show that environments share no state."""
    other, seeds = games.make(match.game), count(match.seed + 1)

    def begin_another() -> None:
        other.reset(seed=next(seeds))
        *_, terminated, truncated, info = other.last()
        if not (terminated or truncated):
            other.step(action_for(info, _first_choice(info), ""))

    replay(match, meanwhile=begin_another)


def _spares_generators(match: Match) -> None:
    """Check that a replay leaves the global generators' states as they were."""
    # Move them on, or a game that seeds them might leave them just as its last replay did.
    random.random()
    np.random.random()
    before = {name: pickle.dumps(state()) for name, state in _GLOBAL_STATES.items()}
    with suppress(_Failure):  # The other checks report a replay that differs.
        replay(match)
    for name, state in _GLOBAL_STATES.items():
        if pickle.dumps(state()) != before[name]:
            raise _Failure(
                f"the game seeds or draws from `{name}`, which all matches share. Give each "
                "environment a generator of its own in reset, such as random.Random(seed)."
            )


def _moves_work(match: Match) -> None:
    """Check that listed moves parse and play. Each try takes a replay, so only some are tried."""
    for legal in {turn.legal_moves for turn in match.turns[:200] if turn.legal_moves}:
        for move in legal[:: math.ceil(len(legal) / _MOVES_A_POSITION)]:
            if parse_move(f"<answer>{move}</answer>", legal) != move:
                raise _Failure(f"the move {move!r} is not read back from an answer")
    early = min(len(match.turns), 60)
    for at in range(0, early, math.ceil(early / _POSITIONS_A_MATCH) or 1):
        observation, *_, info = replay(match, at).last()
        listed = list(info["moves"].values())
        allowed = [action for action, on in enumerate(observation["action_mask"]) if on]
        if listed and sorted(listed) != allowed:
            raise _Failure(f"the action mask and the moves {info['moves']} disagree")
        for action in listed[:: math.ceil(len(listed) / _MOVES_A_POSITION) or 1]:
            replay(match, at).step(action)


def _refusals_are_clean(match: Match) -> None:
    """Check that nonsense is either played or refused, and that a refusal leaves no trace."""
    turns = [at for at, turn in enumerate(match.turns[:60]) if turn.free_text and turn.played]
    for at, text in product(turns[:_POSITIONS_A_MATCH], _NONSENSE):
        env, turn = replay(match, at), match.turns[at]
        with suppress(games.IllegalMove):
            env.step(text)
            continue
        observation, *_, info = env.last()
        env.step(action_for(info, turn.move, turn.message))
        after = replay(match, at + 1)
        seen = [[each.observe(agent)["text"] for agent in after.agents] for each in (env, after)]
        if observation["text"] != turn.observation or seen[0] != seen[1]:
            raise _Failure(f"with seed {match.seed}, a refusal at turn {at + 1} changed the game")


def _declares_text(match: Match) -> None:
    only_text = any(turn.free_text and not turn.legal_moves for turn in match.turns)
    if only_text and not needs_text(match.game):
        raise _Failure('a turn lists no move, so the metadata must have "needs_text": True')


def _returns_fit(game: GameInfo, match: Match) -> None:
    returns, (low, high) = match.returns, game.return_range
    if min(returns) < low - _TOLERANCE or max(returns) > high + _TOLERANCE:
        raise _Failure(f"the returns {returns} leave the range from {low:g} to {high:g}")
    if game.kind == "zero-sum" and abs(sum(returns)) > _TOLERANCE:
        raise _Failure(f"the returns {returns} of a zero-sum game do not add up to 0")
    if game.kind == "cooperative" and max(returns) - min(returns) > _TOLERANCE:
        raise _Failure(f"the returns {returns} of a cooperative game differ")
    paid = set(zip(match.sides, returns, strict=True))
    if game.kind == "hidden-role" and (None in match.sides or len(paid) > len(set(match.sides))):
        raise _Failure(f"the sides {match.sides} do not each share one of the returns {returns}")
