"""What an objective is: it turns a step's experience into losses, whose sum is minimised."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field, model_validator

from games import Stopped
from selfplay.objectives.experience import Experience
from selfplay.objectives.segments import Segment
from selfplay.parts import Part

if TYPE_CHECKING:
    from torch import Tensor

CLIP = 0.2


@dataclass(frozen=True, slots=True)
class Loss:
    """One term of a step's loss. It may compare several segments."""

    segments: Sequence[Segment]
    compute: Callable[..., Tensor]
    """Takes the `Scores` of each segment as an argument, and returns a scalar."""


class Objective(Part):
    """Says what is minimised. The learner scores the segments and takes the updates."""

    needs_every_move: ClassVar[bool] = False
    """Whether it needs the probability of each legal move, which only choose mode gives."""

    @abstractmethod
    def losses(self, experience: Experience) -> Sequence[Loss]:
        """With none, the step takes no update."""

    @property
    def uses_token_entropy(self) -> bool:
        """If not, a reply's `Scores.entropy` has no gradient, which saves much memory."""
        return True

    @property
    def consulted_reference(self) -> str | None:
        """The reference whose scores it needs before it makes its losses, whatever its weight."""
        return None

    def is_clipped(self, segment: Segment, log_p: Tensor) -> Tensor:
        """For the metric `clip fraction`: which entries have moved far since they were played."""
        ratios = log_ratios(segment, log_p).exp()
        return (ratios < 1 - CLIP) | (ratios > 1 + CLIP)


class ObjectiveWithEntropy(Objective):
    """An objective with an entropy bonus, whose weight changes geometrically over the run."""

    entropy_start: float = Field(0.0, ge=0)
    entropy_end: float = Field(0.0, ge=0)
    entropy_hold: float = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _has_both_ends(self) -> ObjectiveWithEntropy:
        if bool(self.entropy_start) != bool(self.entropy_end):
            raise ValueError("entropy_start and entropy_end must both be 0, or neither")
        return self

    def entropy_weight(self, progress: float) -> float:
        progress = max(0.0, progress - self.entropy_hold) / (1 - self.entropy_hold)
        return self.entropy_start ** (1 - progress) * self.entropy_end**progress


def checked_losses(objective: Objective, experience: Experience) -> Sequence[Loss]:
    """The objective's losses. Where a user's gives anything else, the run stops with a message."""
    losses = objective.losses(experience)
    if not isinstance(losses, Sequence) or not all(map(_is_whole, losses)):
        raise Stopped(
            f"{type(objective).__name__}.losses must return a list of selfplay.Loss, "
            f"each with some of the experience's segments, not {losses!r:.200}"
        )
    return losses


def _is_whole(loss: object) -> bool:
    segments = loss.segments if isinstance(loss, Loss) else ()
    is_listed = isinstance(segments, Sequence) and bool(segments)
    return is_listed and all(isinstance(segment, Segment) for segment in segments)


def log_ratios(segment: Segment, log_p: Tensor) -> Tensor:
    """The logarithm of each entry's present over its sampled probability."""
    return log_p - log_p.new_tensor(segment.sampled_from)
