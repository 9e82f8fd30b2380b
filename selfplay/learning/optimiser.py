"""Turns a loss into a step: the learning rate's schedule, centring and Muon.

A model moves the same move in all prompts far more easily than it tells two prompts apart. So a
plain update mostly swings "bet" up and down everywhere, and that drowns "bet with the king".
Centring and Muon both work against that.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selfplay.learning.options import LearnerOptions
from selfplay.losses.segments import Scored, Segment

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
    entries: range
    """Its places in the micro-batch."""
    slope: float
    """Of the loss, along its log-probability."""
    weight: float
    """In proportion to its probability at its prompt."""


def centring_term(loss: Tensor, scored: Scored, options: LearnerOptions) -> Tensor:
    """What to add to `loss` before its backward pass. Only its gradient means anything.

    Where n prompts have a move, the mean push on it is shrunk to 1 / (1 + centring * n) of itself.
    `sentence_centring` does so among the prompts that share a sentence, which leaves what only two
    sentences together decide. This is the natural gradient of a model whose prompts share so much,
    so training ends where it would have.
    """
    (slopes,) = torch.autograd.grad(loss, scored.log_p, retain_graph=True, materialize_grads=True)
    moves = list(_moves(scored.segments, scored.log_p.tolist(), slopes.tolist()))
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

    shared = {name: _shared(own, options) for name, own in pushes.items()}
    factors = np.zeros(len(slopes))
    for name, prompt, entries, _, weight in moves:
        factors[entries] = shared[name][prompt] * weight / weights[name, prompt]
    return -scored.numbers(factors) @ scored.log_p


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


def _moves(segments: Sequence[Segment], log_p: list[float], slopes: list[float]) -> Iterator[_Move]:
    places = range(0)
    for segment in segments:
        places, adapter = range(places.stop, places.stop + len(segment.entries)), segment.adapter
        if segment.is_choice:
            prompt = segment.prompt, (adapter, segment.thought)
            for move, at in zip(segment.entries, places, strict=True):
                weight = math.exp(max(log_p[at], -50))
                yield _Move((adapter, move), prompt, range(at, at + 1), slopes[at], weight)
        elif segment.move is not None and segment.turns:
            name, slope = (adapter, segment.move), fmean(slopes[at] for at in places)
            yield _Move(name, (segment.prompt, adapter), places, slope, segment.turns)


def outside_the_layers(network: Any, weights: list[Tensor]) -> set[int]:
    """The places of the weights that Muon does not suit: embeddings, the head and vectors."""
    ends = {network.get_input_embeddings().weight, network.get_output_embeddings().weight}
    return {at for at, weight in enumerate(weights) if weight in ends or weight.dim() < 2}


class Muon(torch.optim.Optimizer):
    """Nesterov's momentum, with a step as long in a matrix's weak directions as in its strong ones.

    The weights at the places `others` take Adam's step. torch's own Muon would take each learner's
    rows for a matrix, and computes in bfloat16, which most CPUs lack.
    """

    def __init__(
        self,
        weights: list[Tensor],
        betas: tuple[float, float],
        map_whole: Callable[..., Any],
        others: set[int],
    ) -> None:
        super().__init__(weights, {"lr": 0.0})
        self._betas, self._map_whole = betas, map_whole
        self._others = {weights[at] for at in others}

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,), (beta1, beta2), directions = self.param_groups, self._betas, {}
        for weight in (each for each in group["params"] if each.grad is not None):
            state = self.state[weight]
            mean = state["mean"] = state["mean"] if state else torch.zeros_like(weight)
            mean.lerp_(weight.grad, 1 - beta1)
            if weight not in self._others:
                directions[weight] = weight.grad.lerp(mean, beta1)
                continue
            if "step" not in state:
                state.update(step=torch.zeros(()), squares=torch.zeros_like(weight))
            steps = state["step"].add_(1).item()
            squares = state["squares"].lerp_(weight.grad.square(), 1 - beta2)
            rate = group["lr"] * math.sqrt(1 - beta2**steps) / (1 - beta1**steps)
            weight.addcdiv_(mean, squares.sqrt().add_(1e-8), value=-rate)
        steps = self._map_whole(_step, list(directions.values()))
        for weight, step in zip(directions, steps, strict=True):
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
