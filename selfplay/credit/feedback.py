"""InfoPO's measure: how much what the others did after a turn changed the seat's next move."""

import math
from collections.abc import Mapping
from itertools import islice

from arena.analysis.playback import Playback
from selfplay.credit.estimators import Question, StateReader, pooled
from selfplay.credit.hidden_state import played_back
from selfplay.credit.trajectories import Batch

_GATE_WIDTH = 0.5


def feedback_gains(batch: Batch, policy: StateReader) -> list[list[float]]:
    """For each turn, the KL divergence of the seat's next policy from that without the feedback.

    Without it, the seat reads the position as its own move left it.
    """
    asked: dict[tuple[int, int], list[Question]] = {}
    for at, (played, left) in enumerate(zip(batch, played_back(batch, _left), strict=True)):
        adapter, numbers = policy.adapter_for(played.role), played.turn_numbers
        for turn, following in enumerate(played.turns[1:]):
            if len(following.legal_moves) > 1 and played.turns[turn].played:
                asked[at, turn] = [
                    Question(adapter, policy.with_rules(played.game, text), following.legal_moves)
                    for text in (following.observation, left[numbers[turn]])
                ]
    policies = policy.answers([*{each: None for pair in asked.values() for each in pair}], False)
    gains = [[0.0] * len(played.turns) for played in batch]
    for (at, turn), (told, untold) in asked.items():
        gains[at][turn] = divergence(policies[told], policies[untold])
    return gains


def _left(playback: Playback) -> list[str]:
    """The position that each turn left, as its seat would read it."""
    rules, states = playback.rules, islice(playback.states(), 1, None)
    after = zip(playback.match.turns, states, strict=False)
    return [rules.render(rules.view(state, turn.seat)) for turn, state in after]


def divergence(log_p: Mapping[str, float], log_q: Mapping[str, float]) -> float:
    return sum(math.exp(own) * (own - log_q[move]) for move, own in log_p.items())


def gates(batch: Batch) -> list[float]:
    """For each trajectory 1 if its group's returns are all equal, and less the more they differ."""
    returns = [[played.payoff] for played in batch]
    groups = pooled([played.group for played in batch], returns)
    games = pooled([played.game for played in batch], returns)
    pairs = zip(groups, games, strict=True)
    ratios = (group.deviation / (game.deviation + 1e-6) for group, game in pairs)
    return [1 - math.tanh(ratio / _GATE_WIDTH / 2) for ratio in ratios]
