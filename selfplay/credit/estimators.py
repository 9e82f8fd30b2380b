"""Advantage estimators, and those that need only a mean: of a role, or of a group.

An advantage says how much better than expected a turn went. A group is the rollouts of one game,
deal and seat.
"""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from pydantic import Field

from selfplay.credit.trajectories import Batch, Trajectory
from selfplay.parts import Part

if TYPE_CHECKING:
    from torch import Tensor

Estimates = Sequence[Any]
"""For each trajectory one advantage, or a list with one for each turn. A turn's entry may itself be
a list, with one for each token."""


_EPSILON = 1e-6


class Question(NamedTuple):
    """A text for the model, and the answers among which it must choose."""

    adapter: str | None
    text: str
    answers: tuple[str, ...]


class StateReader(Protocol):
    """What a critic or a reward may ask of the policy."""

    def adapter_for(self, role: str) -> str | None:
        """The role, if it has an adapter of its own."""

    def with_rules(self, game: str, text: str) -> str:
        """`text` after the game's rules, unless the policy never reads those."""

    def prompt(self, text: str) -> str:
        """The prompt in which the model is sent `text`."""

    def states(
        self, adapter: str | None, turns: Sequence[tuple[str, tuple[int, ...]]]
    ) -> "list[Tensor]":
        """For each (prompt, tokens), the last layer's state before each token."""

    def answers(
        self, questions: Sequence[Question], at_start: bool
    ) -> dict[Question, dict[str, float]]:
        """Each answer's log-probability, by the present weights or by those the run began with."""


class Estimator(Part):
    """Gives each turn of a step's trajectories an advantage."""

    needs_groups: ClassVar[bool] = False
    """Whether it compares several rollouts of one deal."""
    reads_trees: ClassVar[bool] = False
    """Whether those rollouts may have branches."""

    @abstractmethod
    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        """For each trajectory of a step one advantage, or a list with one for each turn."""

    def conflict_with(self, recipe: Any) -> str | None:
        if self.needs_groups and not self.reads_trees and recipe.sampler_class().grows_trees:
            return (
                f"{recipe.estimator} compares rollouts from one position, and a branch of "
                f"{recipe.sampler} has no such group; use tree_grpo, or an estimator without groups"
            )
        return None


class FunctionEstimator(Estimator):
    """A user's function of the trajectories, the whole recipe and a dict that checkpoints keep."""

    function: Callable[[Batch, Any, dict[str, Any]], Estimates]
    recipe: Any

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        return self.function(batch, self.recipe, self.state)


@dataclass(frozen=True, slots=True)
class Spread:
    """The size, mean and spread of some values."""

    count: int
    mean: float
    squares: float
    """The sum of squared distances from the mean."""

    @property
    def deviation(self) -> float:
        """The sample standard deviation."""
        return math.sqrt(self.squares / max(1, self.count - 1))

    def z_score(self, value: float) -> float:
        return (value - self.mean) / (self.deviation + _EPSILON) if self.count > 1 else value


def pooled(keys: Sequence[Hashable], values: Sequence[Sequence[float]]) -> list[Spread]:
    """For each entry, the spread of the values of all entries with its key."""
    pools: dict[Hashable, list[float]] = defaultdict(list)
    for key, own in zip(keys, values, strict=True):
        pools[key] += own
    spreads = {}
    for key, pool in pools.items():
        mean = fmean(pool or [0])
        spreads[key] = Spread(len(pool), mean, sum((value - mean) ** 2 for value in pool))
    return [spreads[key] for key in keys]


def variance_within(spreads: Sequence[Spread]) -> float:
    """The mean variance within the pools, each entry's pool counting once for it."""
    return sum(spread.squares / spread.count for spread in spreads) / max(1, len(spreads))


class NoBaseline(Estimator):
    """The return itself."""

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        return [played.payoff for played in batch]


class Rae(Estimator):
    """Role-conditioned advantage estimation (SPIRAL): the return less its role's moving mean.

    The means move after a whole match, so that none of its seats is in another's baseline.
    """

    baseline_decay: float = Field(0.95, ge=0, le=1)

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        means, decay, advantages = self.state, self.baseline_decay, []
        for _, same_match in groupby(batch, lambda played: id(played.match or played)):
            seats = [(f"{played.game}/{played.role}", played.payoff) for played in same_match]
            advantages += [payoff - means.get(key, 0.0) for key, payoff in seats]
            for key, payoff in seats:
                means[key] = decay * means.get(key, 0.0) + (1 - decay) * payoff
        return advantages


class Mars(Estimator):
    """MARS: a turn's reward to go, less the mean over the turns of its game and role.

    `whiten_rewards` first centres the rewards in the same way and divides them by the step's
    deviation, as the authors' code does. That lets a match's length leak in.
    """

    whiten_rewards: bool = False

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        rewards = [played.rewards for played in batch]
        if self.whiten_rewards:
            centred = _less_role_means(batch, rewards)
            spreads = zip(centred, pooled([None] * len(batch), centred), strict=True)
            rewards = [list(map(step.z_score, own)) for own, step in spreads]
        return _less_role_means(batch, [list(accumulate(reversed(own)))[::-1] for own in rewards])


def _less_role_means(batch: Batch, values: list[list[float]]) -> list[list[float]]:
    roles = pooled([(played.game, played.role) for played in batch], values)
    return [[value - role.mean for value in own] for own, role in zip(values, roles, strict=True)]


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
    """The return less the mean of the group's others. With a team's return, this is MAGRPO."""

    def compare(self, payoff: float, group: Spread) -> float:
        return (payoff - group.mean) * group.count / max(1, group.count - 1)
