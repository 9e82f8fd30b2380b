"""Mirror descent on a table of prompts, which the model is then fitted to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import Field

from selfplay.losses.segments import Experience, Scored, Segment
from selfplay.losses.terms import BuiltInTerm, EntropySchedule

if TYPE_CHECKING:
    from torch import Tensor

_FLOOR = math.log(0.003)


class Mirror(BuiltInTerm, EntropySchedule):
    """An optimistic, entropy-regularised mirror step, fitted by regression.

    Gradient steps circle round a mixed equilibrium. Extrapolating from the last step's values
    damps the circling, and regression still moves a policy that has saturated. What the model
    did not fit of the last target is carried over, so that a weak but steady signal adds up.

    Its state has the values and the target of each situation of the last step.
    """

    needs_every_move = uses_advantages = True

    step_size: float = Field(0.6, gt=0)
    optimism: float = Field(1.0, ge=0)
    carry_over: float = Field(0.8, ge=0, le=1)

    def prepare(self, experience: Experience, learner: Any) -> None:
        previous, entropy_weight = dict(self.state), self.entropy_weight(experience.progress)
        self.state.clear()
        for segment in experience.segments:
            values, target = self._step(segment, previous.get(segment.situation), entropy_weight)
            self.state[segment.situation] = values.tolist(), target.tolist()
            segment.references["target"] = target.tolist()
            segment.share = 1 / len(experience.segments)

    def _batch_loss(self, scored: Scored) -> Tensor:
        log_p, (_, target) = scored.log_p, scored.reference("target")
        # Pushing a dead move further down changes no play, and would swamp the other errors.
        error = log_p - target.maximum(log_p.detach().clamp(max=_FLOOR))
        return scored.means((error - scored.means(error)[scored.owners]).square())

    def _step(
        self, segment: Segment, previous: Sequence[list[float]] | None, entropy_weight: float
    ) -> tuple[Tensor, Tensor]:
        """The moves' values, and their target log-probabilities."""
        start = _tensor(segment.sampled_from).clamp(min=_FLOOR)
        values = last_values = move_values(segment)
        if previous is not None:
            last_values, last_target = map(_tensor, previous)
            values = move_values(segment, last_values)
            start = start.lerp(last_target.clamp(min=_FLOOR), self.carry_over)
        stepped = start + self.step_size * (values + self.optimism * (values - last_values))
        return values, (stepped / (1 + self.step_size * entropy_weight)).log_softmax(0)


def move_values(segment: Segment, expected: Tensor | None = None) -> Tensor:
    """Each move's mean advantage, shrunk by one visit toward what was expected of it.

    Of a new prompt's moves we expect its mean. That is itself shrunk toward 0, the role's
    baseline, so that a lone visit gives a signal.
    """
    sums, visits = _tensor(segment.advantage_sums), _tensor(segment.visits)
    if expected is None:
        expected = sums.sum() / (visits.sum() + 1)
    return (sums + expected) / (visits + 1)


def _tensor(values: Sequence[float]) -> Tensor:
    import torch

    return torch.tensor(values, dtype=torch.float64)
