"""Estimators that own a critic: a learned value of each turn."""

from collections.abc import Sequence

from pydantic import Field

from selfplay.estimators.advantages import by_turn
from selfplay.estimators.estimator import Estimates, Estimator, StateReader
from selfplay.estimators.trajectories import Batch, Trajectory


class TurnGae(Estimator):
    """Generalised advantage estimation over a seat's turns."""

    gamma: float = Field(1.0, ge=0, le=1)
    gae_lambda: float = Field(1.0, ge=0, le=1)

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        from selfplay.estimators.value_head import ValueHead  # It loads torch.

        head = ValueHead(policy, batch, self.state)
        head.annotate()
        estimates = [self.from_values(played) for played in batch]
        head.fit(by_turn(batch, estimates))
        return estimates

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


def gae(
    rewards: Sequence[float], values: Sequence[float], gamma: float, decay: float
) -> list[float]:
    advantages, advantage, following = [], 0.0, 0.0
    for reward, value in zip(reversed(rewards), reversed(values), strict=True):
        advantage = reward + gamma * following - value + gamma * decay * advantage
        advantages.append(advantage)
        following = value
    return advantages[::-1]
