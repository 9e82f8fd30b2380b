"""Estimators that own a critic: a learned value of each turn."""

import json
from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from selfplay.credit.advantages import by_turn
from selfplay.credit.estimators import Estimates, Estimator, StateReader
from selfplay.credit.hidden_state import Views, turn_views
from selfplay.credit.trajectories import Batch, Trajectory

Inputs = list[list[tuple[str, tuple[int, ...]]]]
"""For each turn of each trajectory, the prompt and the tokens that a critic reads."""


class TurnGae(Estimator):
    """Generalised advantage estimation over a seat's turns."""

    ridge: ClassVar[float] = 1e-3

    gamma: float = Field(1.0, ge=0, le=1)
    gae_lambda: float = Field(1.0, ge=0, le=1)

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        from selfplay.credit.value_head import ValueHead

        head = ValueHead(policy, batch, self.inputs(batch, policy), self.state)
        head.annotate()
        estimates = [self.from_values(played) for played in batch]
        head.fit(by_turn(batch, estimates), self.ridge)
        return estimates

    def inputs(self, batch: Batch, policy: StateReader) -> Inputs:
        return [[(turn.prompt, turn.reply.tokens or ()) for turn in p.turns] for p in batch]

    def from_values(self, played: Trajectory) -> Estimates:
        """The advantages of a trajectory that has its `values`."""
        first_values = [values[0] for values in played.values]
        return gae(played.rewards, first_values, self.gamma, self.gae_lambda)


class Hierarchical(TurnGae):
    """`TurnGae`, whose return for a turn is then the last reward of an estimate over its tokens."""

    def from_values(self, played: Trajectory) -> Estimates:
        estimates = []
        for advantage, values in zip(super().from_values(played), played.values, strict=True):
            rewards = [0.0] * (len(values) - 1) + [advantage + values[0]]
            estimates.append(gae(rewards, values, 1, self.gae_lambda))
        return estimates


class SweetRl(TurnGae):
    """SWEET-RL: `TurnGae` with a critic that is also told what the seat could not see."""

    ridge = 1e-6  # Its texts often differ in one word, which hardly moves the model's state.

    def inputs(self, batch: Batch, policy: StateReader) -> Inputs:
        def text(game: str, observation: str, views: Views) -> str:
            seen, truth = views
            unseen = {key: own for key, own in truth.items() if own not in (None, seen.get(key))}
            told = json.dumps(unseen, ensure_ascii=False, default=str)
            return policy.with_rules(game, f"{observation}\n\nIn truth: {told}")

        return [
            [
                (policy.prompt(text(played.game, turn.observation, views)), ())
                for turn, views in zip(played.turns, own, strict=True)
            ]
            for played, own in zip(batch, turn_views(batch), strict=True)
        ]


def gae(
    rewards: Sequence[float], values: Sequence[float], gamma: float, decay: float
) -> list[float]:
    advantages, advantage, following = [], 0.0, 0.0
    for reward, value in zip(reversed(rewards), reversed(values), strict=True):
        advantage = reward + gamma * following - value + gamma * decay * advantage
        advantages.append(advantage)
        following = value
    return advantages[::-1]
