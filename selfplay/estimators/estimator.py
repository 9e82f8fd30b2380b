"""What an advantage estimator is. An advantage says how much better than expected a turn went."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from selfplay.estimators.trajectories import Batch
from selfplay.parts import Part

if TYPE_CHECKING:
    from torch import Tensor

Estimates = Sequence[Any]
"""For each trajectory one advantage, or a list with one for each turn. A turn's entry may itself be
a list, with one for each token."""


class StateReader(Protocol):
    """What a critic may ask of the policy."""

    def adapter_for(self, role: str) -> str | None:
        """The role, if it has an adapter of its own."""

    def states(
        self, adapter: str | None, turns: Sequence[tuple[str, tuple[int, ...]]]
    ) -> "list[Tensor]":
        """For each (prompt, tokens), the last layer's state before each token."""


class Estimator(Part):
    """Gives each turn of a step's trajectories an advantage."""

    needs_groups: ClassVar[bool] = False
    """Whether it compares several rollouts of one deal."""

    @abstractmethod
    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        """`batch` is in schedule order."""


class FunctionEstimator(Estimator):
    """A user's function of the trajectories, the whole recipe and a dict that checkpoints keep."""

    function: Callable[[Batch, Any, dict[str, Any]], Estimates]
    recipe: Any

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        return self.function(batch, self.recipe, self.state)
