"""Compares the gradients of many steps with the exact one.

The mean of the steps still holds noise, which would pass for bias. So squared lengths are taken
from products of different steps, in which independent noise cancels.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from games.solvers.walk import Vector

Verdict = Literal["unbiased", "slightly biased", "biased", "too noisy"]

GOOD_COSINE = 0.99
_BEYOND_NOISE = 5
"""In standard errors. A squared length has a long tail, so 2 or 3 would often be wrong."""
_PER_TURNS = 1000


@dataclass(frozen=True, slots=True)
class Audit:
    """How an estimate of the policy gradient compares with the exact one."""

    cosine: float
    """Between the mean estimate and the exact gradient."""
    bias: float
    """Their distance at the best positive scale, over the exact gradient's length: 0 to 1."""
    variance: float | None
    """Of an estimate from 1,000 turns, over its mean's squared length; None if that mean is 0."""
    verdict: Verdict
    turns: int
    """How many turns the figures rest on."""
    deals: int | None = None
    """If set, the game was restricted to so many deals, since it does not list its chance."""

    @property
    def explanation(self) -> str:
        angle = f"{math.degrees(math.acos(self.cosine)):.0f} degrees"
        if self.variance is None:
            return "It is biased: its mean gradient is zero, so it would learn nothing."
        return {
            "unbiased": "No bias was found: its mean gradient points along the exact one.",
            "slightly biased": f"It is slightly biased: its mean gradient is {angle} off.",
            "biased": f"It is biased: its mean gradient is {angle} off the exact one, and more "
            "matches will not mend that.",
            "too noisy": "It is too noisy to tell whether it is biased. Try more --turns.",
        }[self.verdict]


def compare(steps: Vector, exact: Vector, turns: int, deals: int | None = None) -> Audit:
    """`steps` has a row for each step's gradient, and `turns` is how many they played together."""
    count, direction = len(steps), exact / np.linalg.norm(exact)
    along = steps @ direction
    across = steps - np.outer(along, direction)
    # Near steps are not independent: a critic's buffer or a moving mean joins them.
    products = (across @ across.T)[np.triu_indices(count, k=count // 4)]
    off, noise = max(0.0, products.mean()), math.sqrt((products**2).sum()) / len(products)
    ahead, ahead_noise = along.mean(), along.std(ddof=1) / math.sqrt(count)
    squared_length = float(ahead**2 + off)
    if squared_length < 1e-20:
        return Audit(0.0, 1.0, None, "biased", turns, deals)

    cosine = float(np.clip(ahead / math.sqrt(squared_length), -1, 1))
    lowest_cosine = ahead / math.sqrt(squared_length + 2 * noise)
    verdict: Verdict = "unbiased" if lowest_cosine > GOOD_COSINE else "too noisy"
    if ahead < _BEYOND_NOISE * ahead_noise:
        verdict = "too noisy"
    # The first condition keeps rounding errors from counting where there is no noise.
    if cosine < 1 - 1e-9 and (off > _BEYOND_NOISE * noise or ahead < -_BEYOND_NOISE * ahead_noise):
        verdict = "slightly biased" if cosine > GOOD_COSINE else "biased"
    bias = math.sqrt(1 - cosine**2) if cosine > 0 else 1.0
    variance = steps.var(axis=0, ddof=1).sum() * turns / count / _PER_TURNS / squared_length
    return Audit(cosine, bias, float(variance), verdict, turns, deals)
