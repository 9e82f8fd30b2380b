"""Takes out of an update most of the push that its prompts share.

A model moves the same move in all prompts far more easily than it tells two prompts apart. So a
plain update mostly swings "bet" up and down everywhere, and that drowns "bet with the king".

Where n prompts have a move, the mean push on it is shrunk to 1 / (1 + strength * n) of itself. That
is the natural gradient of a model whose prompts share so much. No push is turned round, so training
ends where it would have.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from selfplay.objectives.segments import ChosenSegment, Segment


class _Move(NamedTuple):
    """A move of a choice, or the move that a reply played."""

    name: tuple[str | None, str]
    """With its adapter."""
    prompt: object
    log_p: Tensor
    slope: float
    """Of the loss, along `log_p`."""
    weight: float
    """In proportion to its probability at its prompt."""


def centring_term(loss: Tensor, log_p: Mapping[Segment, Tensor], strength: float) -> Tensor:
    """What to add to `loss` before its backward pass. Only its gradient means anything."""
    slopes = torch.autograd.grad(
        loss, list(log_p.values()), retain_graph=True, materialize_grads=True
    )
    moves = [m for own in zip(log_p, log_p.values(), slopes, strict=True) for m in _moves(*own)]
    by_prompt: dict[object, list[_Move]] = defaultdict(list)
    for move in moves:
        by_prompt[move.prompt].append(move)

    pushes: dict[object, float] = defaultdict(float)
    weights: dict[object, dict[object, float]] = defaultdict(lambda: defaultdict(float))
    for prompt, own in by_prompt.items():
        slope, weight = sum(move.slope for move in own), sum(move.weight for move in own)
        for move in own:  # What pushes all of a prompt's moves alike changes none of them.
            pushes[move.name] += move.slope - slope * move.weight / weight
            weights[move.name][prompt] += move.weight

    term = loss.new_zeros(())
    for move in moves:
        shared = strength * pushes[move.name] / (1 + strength * len(weights[move.name]))
        term = term - shared * move.weight / weights[move.name][move.prompt] * move.log_p
    return term


def _moves(segment: Segment, log_p: Tensor, slopes: Tensor) -> Iterator[_Move]:
    if isinstance(segment, ChosenSegment):
        prompt = segment.question, segment.thought
        for move, own, slope in zip(segment.entries, log_p, slopes.tolist(), strict=True):
            weight = math.exp(max(own.item(), -50))
            yield _Move((segment.adapter, move), prompt, own, slope, weight)
    elif segment.move is not None and segment.turns:
        name, slope = (segment.adapter, segment.move), slopes.mean().item()
        yield _Move(name, segment.question, log_p.sum(), slope, segment.turns)
