"""Turns a loss into a step: the learning rate's schedule, centring and Muon.

A model moves the same move in all prompts far more easily than it tells two prompts apart. So a
plain update mostly swings "bet" up and down everywhere, and that drowns "bet with the king".
Centring and Muon both work against that.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selfplay.learning.options import LearnerOptions
from selfplay.losses.segments import Scores, Segment

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_ADAMS_STEP = 0.2
"""The usual size of an entry of Adam's step, so that one learning rate suits both."""

Prompt = tuple[str, object]
"""Its text, and what else sets it apart."""


def learning_rate(options: LearnerOptions, passes: int) -> float:
    """After so many passes over a step's turns, however many minibatches each had."""
    done = passes / (options.steps * options.updates_per_step)
    left = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "none": 1}
    warm = min(1.0, (passes + 1) / (options.warmup_updates + 1))
    return options.learning_rate * warm * left[options.decay]


class _Move(NamedTuple):
    """A move of a choice, or the move that a reply played."""

    name: tuple[str | None, str]
    """With its adapter."""
    prompt: Prompt
    log_p: Tensor
    slope: float
    """Of the loss, along `log_p`."""
    weight: float
    """In proportion to its probability at its prompt."""


def centring_term(
    loss: Tensor, scored: Mapping[Segment, Scores], options: LearnerOptions
) -> Tensor:
    """What to add to `loss` before its backward pass. Only its gradient means anything.

    Where n prompts have a move, the mean push on it is shrunk to 1 / (1 + centring * n) of itself.
    `sentence_centring` does so among the prompts that share a sentence, which leaves what only two
    sentences together decide. This is the natural gradient of a model whose prompts share so much,
    so training ends where it would have.
    """
    log_p = {segment: scores.log_p for segment, scores in scored.items()}
    slopes = torch.autograd.grad(
        loss, list(log_p.values()), retain_graph=True, materialize_grads=True
    )
    moves = [m for own in zip(log_p, log_p.values(), slopes, strict=True) for m in _moves(*own)]
    by_prompt: dict[Prompt, list[_Move]] = defaultdict(list)
    for move in moves:
        by_prompt[move.prompt].append(move)

    pushes: dict[object, dict[Prompt, float]] = defaultdict(lambda: defaultdict(float))
    weights: dict[object, float] = defaultdict(float)
    for prompt, own in by_prompt.items():
        slope, weight = sum(move.slope for move in own), sum(move.weight for move in own)
        for move in own:  # What pushes all of a prompt's moves alike changes none of them.
            pushes[move.name][prompt] += move.slope - slope * move.weight / weight
            weights[move.name, prompt] += move.weight

    shared, term = {name: _shared(own, options) for name, own in pushes.items()}, loss.new_zeros(())
    for name, prompt, own_log_p, _, weight in moves:
        term = term - shared[name][prompt] * weight / weights[name, prompt] * own_log_p
    return term


def _shared(pushes: Mapping[Prompt, float], options: LearnerOptions) -> dict[Prompt, float]:
    """Of each prompt's push on one move, the part to take out."""
    kernel = np.eye(len(pushes)) + options.centring
    if options.sentence_centring:
        sentences = [set(_SENTENCE_END.split(text)) for text, _ in pushes]
        common = set.intersection(*sentences)
        overlaps = [[len((one & other) - common) for one in sentences] for other in sentences]
        kernel += options.sentence_centring * np.array(overlaps)
    whole = np.array(list(pushes.values()))
    return dict(zip(pushes, (whole - np.linalg.solve(kernel, whole)).tolist(), strict=True))


def _moves(segment: Segment, log_p: Tensor, slopes: Tensor) -> Iterator[_Move]:
    if segment.is_choice:
        prompt = segment.prompt, (segment.adapter, segment.thought)
        for move, own, slope in zip(segment.entries, log_p, slopes.tolist(), strict=True):
            weight = math.exp(max(own.item(), -50))
            yield _Move((segment.adapter, move), prompt, own, slope, weight)
    elif segment.move is not None and segment.turns:
        name, slope = (segment.adapter, segment.move), slopes.mean().item()
        yield _Move(name, (segment.prompt, segment.adapter), log_p.sum(), slope, segment.turns)


class Muon(torch.optim.Optimizer):
    """Nesterov's momentum, with a step as long in a matrix's weak directions as in its strong ones.

    torch's own Muon would take each learner's rows for a matrix, and computes in bfloat16, which
    most CPUs lack.
    """

    def __init__(
        self, weights: list[Tensor], momentum: float, map_whole: Callable[..., Any]
    ) -> None:
        super().__init__(weights, {"lr": 0.0, "momentum": momentum})
        self._map_whole = map_whole

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        moved, directions = [w for w in group["params"] if w.grad is not None], []
        for weight in moved:
            mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
            mean.lerp_(weight.grad, 1 - group["momentum"])
            directions.append(weight.grad.lerp(mean, group["momentum"]))
        for weight, step in zip(moved, self._map_whole(_step, directions), strict=True):
            weight.sub_(step, alpha=group["lr"])


def _step(direction: Tensor) -> Tensor:
    matrix = direction.reshape(len(direction), -1)
    return (_ADAMS_STEP * max(matrix.shape) ** 0.5 * orthogonalised(matrix)).view_as(direction)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    (a, b, c), rows = _NEWTON_SCHULZ, matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = rows @ rows.T
        rows = a * rows + (b * gram + c * gram @ gram) @ rows
    return rows
