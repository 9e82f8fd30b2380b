"""Sample turns of a game, on which an agent's options are tried before anything is paid for."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from random import Random

import games
from agents.types import Attempt, Decision, EarlierTurn, Reply
from games.pictures import image_in

_MATCHES, _TURNS = 4, 100


@lru_cache(maxsize=32)
def sample_turns(game: games.GameInfo) -> tuple[Decision, ...]:
    """The first turns of a few random matches."""
    turns = []
    for seed in range(_MATCHES):
        with suppress(Exception):  # The runner reports a game that fails.
            for decision in random_match(game, seed):
                turns.append(decision)
    return tuple(turns)


def random_match(game: games.GameInfo, seed: int) -> Iterator[Decision]:
    env, rng = games.make(game.spec), Random(seed)
    env.reset(seed=seed)
    earlier: dict[int, tuple[EarlierTurn, ...]] = defaultdict(tuple)
    for agent in env.agent_iter(_TURNS):
        observation, _, terminated, truncated, info = env.last()
        if terminated or truncated:
            env.step(None)
            continue
        seat, talk = env.possible_agents.index(agent), bool(info.get("talk"))
        free_text, view = info.get("free_text"), info.get("view") or {}
        moves = info["moves"] or ({} if free_text else {games.SILENCE: 0})
        decision = Decision(
            match_id="", game=game.spec, seat=seat, role=info.get("role") or f"player {seat + 1}",
            rules=game.rules, text=observation["text"], legal_moves=tuple(moves),
            actions=tuple(moves.values()), view=view, rng=rng, talk=talk, free_text=free_text,
            earlier=earlier[seat], image=image_in(observation),
        )  # fmt: skip
        yield decision
        playable = list(moves) or list(view.get("examples") or ["Hello."])
        move = rng.choice(playable) if decision.needs_move else None
        message = "Hello." if talk else None
        reply = (Attempt(Reply(move, message)),)
        earlier[seat] += (
            EarlierTurn(decision.text, tuple(moves), view, talk, free_text, reply, move, message),
        )
        action = moves.get(move, move)  # Free text is its own action.
        env.step(message if move is None else (action, message) if talk else action)
