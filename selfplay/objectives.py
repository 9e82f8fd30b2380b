"""Objectives: from a step's experience to a loss on each piece of it.

An objective takes the experience, the recipe, this step's entropy weight and its own memory. Each
loss takes the model's present scores of one piece, and the step's loss is their sum.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from arena.records import digest
from selfplay.estimators import Memory
from selfplay.experience import Experience
from selfplay.recipe import Recipe

_FLOOR = math.log(0.003)


@dataclass(frozen=True, slots=True)
class Scores:
    """What the present weights make of one piece of experience."""

    log_p: Tensor
    """Of each move, or of each token of a reply."""
    entropy: Tensor
    """Of one turn: over the moves, or summed over a reply's tokens. So is `kl`."""
    kl: Tensor | None
    """From the starting model. Unless the loss needs it, only some turns are measured."""
    anchor_kl: Tensor | None = None

    def penalty(self, weight: float) -> Tensor | float:
        return 0.0 if self.kl is None or not weight else weight * self.kl


Loss = Callable[[Scores], Tensor]
Objective = Callable[[Sequence[Experience], Recipe, float, Memory], list[Loss]]


def reinforce(
    batch: Sequence[Experience], recipe: Recipe, entropy_weight: float, memory: Memory
) -> list[Loss]:
    """The policy gradient."""

    def gain(seen: Experience, log_p: Tensor) -> Tensor:
        return log_p.new_tensor(seen.advantage_sums) @ log_p

    return _regularised(gain, batch, recipe, entropy_weight)


def ppo(
    batch: Sequence[Experience], recipe: Recipe, entropy_weight: float, memory: Memory
) -> list[Loss]:
    """The clipped surrogate: no gain from moving a probability further than the clip."""

    def gain(seen: Experience, log_p: Tensor) -> Tensor:
        ratio = ratios(seen, log_p, recipe)
        capped, floored = ratio.clamp(max=1 + recipe.clip_above), ratio.clamp(1 - recipe.clip_below)
        return ratio.new_tensor(seen.gains) @ capped + ratio.new_tensor(seen.setbacks) @ floored

    return _regularised(gain, batch, recipe, entropy_weight)


def mirror(
    batch: Sequence[Experience], recipe: Recipe, entropy_weight: float, memory: Memory
) -> list[Loss]:
    """An optimistic, entropy-regularised mirror step, fitted by regression.

    Gradient steps circle round a mixed equilibrium. Extrapolating from the last step's values
    damps the circling, and regression still moves a policy that has saturated. What the model
    did not fit of the last target is carried over, so that a weak but steady signal adds up.
    """
    previous, size = dict(memory), len(batch)
    memory.clear()

    def loss(target: Tensor, scores: Scores) -> Tensor:
        log_p = scores.log_p
        # Pushing a dead move further down changes no play, and would swamp the other errors.
        error = log_p - torch.maximum(target.to(log_p), log_p.detach().clamp(max=_FLOOR))
        return ((error - error.mean()).square().mean() + scores.penalty(recipe.kl_weight)) / size

    losses: list[Loss] = []
    for seen in batch:
        key, start = digest(seen.role, seen.prompt), _tensor(seen.sampled_from).clamp(min=_FLOOR)
        values = last_values = move_values(seen)
        if key in previous:
            last_values, last_target = map(_tensor, previous[key])
            values = move_values(seen, last_values)
            start = start.lerp(last_target.clamp(min=_FLOOR), recipe.carry_over)
        stepped = start + recipe.step_size * (values + recipe.optimism * (values - last_values))
        target = (stepped / (1 + recipe.step_size * entropy_weight)).log_softmax(0)
        memory[key] = values.tolist(), target.tolist()
        losses.append(partial(loss, target))
    return losses


OBJECTIVES: dict[str, Objective] = {"reinforce": reinforce, "ppo": ppo, "mirror": mirror}


def ratios(seen: Experience, log_p: Tensor, recipe: Recipe) -> Tensor:
    """Present over sampled probability; for a whole turn, the geometric mean of its tokens'."""
    log_ratio = log_p - log_p.new_tensor(seen.sampled_from)
    if seen.tokens and recipe.ratio == "turn":
        log_ratio = log_ratio.mean().expand_as(log_ratio)
    return log_ratio.clamp(max=20).exp()


def move_values(seen: Experience, expected: Tensor | None = None) -> Tensor:
    """Each move's mean advantage, shrunk by one visit toward what was expected of it.

    Of a new prompt's moves we expect its mean. That is itself shrunk toward 0, the role's
    baseline, so that a lone visit gives a signal.
    """
    sums, visits = _tensor(seen.advantage_sums), _tensor(seen.visits)
    if expected is None:
        expected = sums.sum() / (visits.sum() + 1)
    return (sums + expected) / (visits + 1)


def _regularised(
    gain: Callable[[Experience, Tensor], Tensor],
    batch: Sequence[Experience],
    recipe: Recipe,
    entropy_weight: float,
) -> list[Loss]:
    by_token = recipe.average_over == "tokens"
    turns: Counter[object] = Counter()
    for seen in batch:
        turns[seen.question] += seen.turns
    # Below a power of 1, a rare prompt counts for more than its share of the turns.
    weights = [turns[seen.question] ** (recipe.visit_power - 1) for seen in batch]
    total = sum(
        weight * (sum(seen.visits) if by_token else seen.turns)
        for seen, weight in zip(batch, weights, strict=True)
    )

    def loss(seen: Experience, weight: float, surprise: float | None, scores: Scores) -> Tensor:
        entropy = scores.entropy if surprise is None else surprise * scores.log_p.sum()
        bonus = entropy_weight * entropy - scores.penalty(recipe.kl_weight)
        if scores.anchor_kl is not None:
            bonus = bonus - recipe.anchor_weight * scores.anchor_kl
        gained = gain(seen, scores.log_p) + seen.turns * bonus
        if recipe.prior_turns and seen.moves:
            gained = gained + recipe.prior_turns * scores.log_p.mean()
        return -gained * weight / total

    by_move = recipe.mode == "reply" and recipe.entropy_over == "moves"
    surprises = move_surprises(batch) if by_move else [None] * len(batch)
    return [partial(loss, *each) for each in zip(batch, weights, surprises, strict=True)]


def move_surprises(batch: Sequence[Experience]) -> list[float]:
    """For each reply, how much rarer its move was than its prompt's moves on average, in nats.

    As an advantage it gives the gradient of the entropy of the moves. Unlike the entropy of the
    tokens, that pays nothing for a reply that is invalid, or only worded differently.
    """
    counts: dict[object, Counter[str]] = defaultdict(Counter)
    for seen in batch:
        if seen.move is not None:
            counts[seen.question][seen.move] += seen.turns
    means = {
        question: sum(count * math.log(count) for count in own.values()) / own.total()
        for question, own in counts.items()
    }
    return [
        0.0 if s.move is None else means[s.question] - math.log(counts[s.question][s.move])
        for s in batch
    ]


def _tensor(values: Sequence[float] | None) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)
