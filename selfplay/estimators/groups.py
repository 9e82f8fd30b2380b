"""Estimators that compare a return with its group: the rollouts of the same game, deal and seat."""

from abc import abstractmethod

from selfplay.estimators.estimator import Estimates, Estimator, StateReader
from selfplay.estimators.spreads import Spread, pooled
from selfplay.estimators.trajectories import Batch, Trajectory


class GroupEstimator(Estimator):
    """Gives all turns of a trajectory one advantage, from its return and its group's."""

    needs_groups = True

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        groups = pooled([played.group for played in batch], list(map(self.entries, batch)))
        return [self.compare(p.payoff, group) for p, group in zip(batch, groups, strict=True)]

    def entries(self, played: Trajectory) -> list[float]:
        """What a trajectory adds to its group's statistics."""
        return [played.payoff]

    @abstractmethod
    def compare(self, payoff: float, group: Spread) -> float: ...


class Grpo(GroupEstimator):
    """The return as a z-score in its group."""

    def compare(self, payoff: float, group: Spread) -> float:
        return group.z_score(payoff)


class Agentwise(Grpo):
    """Dr. MAS: the return as a z-score in its group, in which every turn is an entry."""

    def entries(self, played: Trajectory) -> list[float]:
        return [played.payoff] * len(played.rewards)


class Rloo(GroupEstimator):
    """The return less the mean of the group's others."""

    def compare(self, payoff: float, group: Spread) -> float:
        return (payoff - group.mean) * group.count / max(1, group.count - 1)


class Magrpo(GroupEstimator):
    """MAGRPO on whole matches: the team's return less the mean of its group."""

    def compare(self, payoff: float, group: Spread) -> float:
        return payoff - group.mean
