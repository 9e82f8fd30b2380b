"""Divides a step's losses into updates, and an update's losses into what is scored together."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from random import Random
from typing import Any

from torch import Tensor

from selfplay.objectives.objective import Loss
from selfplay.objectives.segments import Scores, Segment

Minibatch = Sequence[Loss]


def minibatches(losses: Sequence[Loss], most: int | None, rng: Random) -> list[list[Loss]]:
    """Equal random parts of at most `most` prompts. A loss goes by its first segment's prompt."""
    questions = list(dict.fromkeys(loss.segments[0].question for loss in losses))
    count = math.ceil(len(questions) / most) if most else 1
    rng.shuffle(questions)
    return _divided(losses, {question: at % count for at, question in enumerate(questions)}, count)


def sorted_minibatches(losses: Sequence[Loss], most: int, rng: Random) -> list[list[Loss]]:
    """The same, with each part's prompts beginning alike. The parts come in a random order."""
    questions = sorted({loss.segments[0].question for loss in losses}, key=str)
    count = math.ceil(len(questions) / most)
    part_of = {question: at * count // len(questions) for at, question in enumerate(questions)}
    parts = _divided(losses, part_of, count)
    return rng.sample(parts, count)


def _divided(losses: Sequence[Loss], part_of: Mapping[Any, int], count: int) -> list[list[Loss]]:
    parts: list[list[Loss]] = [[] for _ in range(count)]
    for loss in losses:
        parts[part_of[loss.segments[0].question]].append(loss)
    return parts


def random_parts(losses: Sequence[Loss], count: int, rng: Random) -> list[list[Loss]]:
    """`count` equal random parts, whatever their prompts; with fewer losses, one for each."""
    shuffled = rng.sample(losses, len(losses))
    return [shuffled[first::count] for first in range(min(count, len(losses)))]


def split_by_segment(loss: Loss, scores: Mapping[Segment, Scores]) -> list[Loss]:
    """A loss on each of its segments alone, whose sum has its value and gradient at `scores`.

    The segments that a loss compares may not fit in one micro-batch. These can be taken apart.
    """
    arguments = [
        Scores(*(tensor.detach().requires_grad_() for tensor in _tensors(scores[segment])))
        for segment in loss.segments
    ]
    value = loss.compute(*arguments)
    value.backward()
    share = value.item() / len(arguments)
    return [
        Loss([segment], partial(_linear, share, [tensor.grad for tensor in _tensors(own)]))
        for segment, own in zip(loss.segments, arguments, strict=True)
    ]


def _linear(value: float, slopes: Sequence[Tensor | None], scores: Scores) -> Tensor:
    total = 0 * scores.log_p.sum()
    for slope, tensor in zip(slopes, _tensors(scores), strict=True):
        if slope is not None:
            total = total + (slope * tensor).sum()
    return total - total.detach() + value


def _tensors(scores: Scores) -> tuple[Tensor, Tensor, Tensor]:
    return scores.log_p, scores.entropy, scores.penalty
