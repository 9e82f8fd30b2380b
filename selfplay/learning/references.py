"""References: other weights, whose log-probabilities the policy is held near or compared with."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from selfplay.learning.options import ReferenceOptions
from selfplay.learning.rescoring import Rescorer
from selfplay.learning.trained_weights import TrainedWeights
from selfplay.learning.weight_copy import WeightCopy
from selfplay.objectives.segments import ChosenSegment, Segment

_REMEMBERED_SEGMENTS = 20_000
_WATCHED_SEGMENTS = {"choose": 16, "reply": 2, "reason": 2}


class Reference(ABC):
    """Scores segments. The learner adds `weight` times the policy's KL from it to their penalty."""

    name: str
    """Its key in `Segment.references`."""
    metric: str
    weight: float
    is_in_loss = True
    """If not, it is only watched, and only at checkpoints."""

    @abstractmethod
    def score(self, segments: Sequence[Segment], rescorer: Rescorer) -> dict[Segment, list[float]]:
        """The log-probabilities of each segment's entries. At weight 0, a sample will do."""

    def kl(self, segment: Segment, log_p: Tensor, own: list[float]) -> Tensor:
        """One turn's divergence of the policy from its `own` log-probabilities."""
        return segment.kl(log_p, log_p.new_tensor(own))

    @abstractmethod
    def after_updates(self, is_warm_start: bool, step: int) -> None: ...

    @abstractmethod
    def checkpoint(self) -> list[Tensor]:
        """The tensors that a checkpoint keeps, and that continuing a run writes into."""


class StartingModel(Reference):
    """The policy as the run began. Make it before any weight changes."""

    name, metric = "start", "kl"

    def __init__(self, weights: TrainedWeights, weight: float) -> None:
        self.weight, self.is_in_loss = weight, bool(weight)
        self._weights = WeightCopy(weights, weights.policy.has_mixed_precision)
        self._most_watched = _WATCHED_SEGMENTS[weights.policy.options.mode]
        self._known: dict[tuple[object, ...], list[float]] = {}

    def score(self, segments: Sequence[Segment], rescorer: Rescorer) -> dict[Segment, list[float]]:
        if not self.weight:
            segments = segments[:: math.ceil(len(segments) / self._most_watched) or 1]
        if len(self._known) > _REMEMBERED_SEGMENTS:
            self._known.clear()
        keys = {s: (*s.question, s.thought, s.entries) for s in segments}
        new = [segment for segment, key in keys.items() if key not in self._known]
        with self._weights.applied():  # Even with nothing new, since other learners wait for this.
            found = rescorer.log_probabilities(new)
        self._known |= {keys[segment]: log_p for segment, log_p in found.items()}
        return {segment: self._known[key] for segment, key in keys.items()}

    def after_updates(self, is_warm_start: bool, step: int) -> None:
        """It never changes."""

    def checkpoint(self) -> list[Tensor]:
        # A score's last digits depend on its batch, and a continued run remembers none.
        self._known.clear()
        return []


class Anchor(Reference):
    """A copy of the weights that trails the policy's.

    It damps the circling round a mixed equilibrium. Unlike the starting model it follows, so it
    does not change where training ends.
    """

    name, metric = "anchor", "anchor kl"

    def __init__(self, weights: TrainedWeights, weight: float, rate: float) -> None:
        self.weight, self._rate = weight, rate
        self._weights = WeightCopy(weights, weights.policy.has_mixed_precision)

    def score(self, segments: Sequence[Segment], rescorer: Rescorer) -> dict[Segment, list[float]]:
        with self._weights.applied():
            return rescorer.log_probabilities(segments)

    def after_updates(self, is_warm_start: bool, step: int) -> None:
        self._weights.follow(1.0 if is_warm_start else self._rate, seed=step)

    def checkpoint(self) -> list[Tensor]:
        return self._weights.values


class GivenAnchor(Reference):
    """The anchor on moves. It has no weights: each segment comes with its log-probabilities."""

    name, metric = Anchor.name, Anchor.metric

    def __init__(self, weight: float) -> None:
        self.weight = weight

    def score(self, segments: Sequence[Segment], rescorer: Rescorer) -> dict[Segment, list[float]]:
        return {}

    def kl(self, segment: Segment, log_p: Tensor, own: list[float]) -> Tensor:
        # This way round, it still pulls on a wording under which a move has died out.
        if isinstance(segment, ChosenSegment):
            return segment.kl(log_p.new_tensor(own), log_p)
        return super().kl(segment, log_p, own)

    def after_updates(self, is_warm_start: bool, step: int) -> None:
        """`MoveAnchor` follows the play."""

    def checkpoint(self) -> list[Tensor]:
        return []


class FrozenModel(Anchor):
    """The policy before step 1. Unlike the starting model, it has had the warm start."""

    name, metric = "frozen", "reference kl"

    def __init__(self, weights: TrainedWeights) -> None:
        super().__init__(weights, weight=0.0, rate=0.0)


def references_for(
    weights: TrainedWeights, options: ReferenceOptions, consulted: str | None
) -> list[Reference]:
    """`consulted` is the name of one that the objective needs."""
    references: list[Reference] = []
    # An adapter's copy is small enough to keep just for the metric.
    if options.kl_weight or weights.policy.adapted:
        references.append(StartingModel(weights, options.kl_weight))
    if options.has_move_anchor(consulted):
        references.append(GivenAnchor(options.anchor_weight))
    elif options.anchor_weight or consulted == Anchor.name:
        references.append(Anchor(weights, options.anchor_weight, options.anchor_rate))
    if consulted == FrozenModel.name:
        references.append(FrozenModel(weights))
    return references
