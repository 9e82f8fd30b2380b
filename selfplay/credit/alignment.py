"""Advantage Alignment, which lets self-play learn to reciprocate.

A seat that has done well so far is pushed to the moves that help the other seat, and one that has
done badly to those that harm it. That is not the policy gradient, on purpose.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from pydantic import Field

from games import info
from selfplay.credit.estimators import Estimates, Estimator, StateReader, pooled
from selfplay.credit.trajectories import Batch


class Aligned(Estimator):
    """Each seat's n-th turn is round n. Its baseline is that round in the step's other matches."""

    alignment: float = Field(0.5, ge=0)
    round_discount: float = Field(0.9, ge=0, le=1)

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        others = [
            [turn.reward for turn in played.recorded_match.turns if turn.seat != played.seat]
            for played in batch
        ]
        own = self._advantages(batch, [played.rewards for played in batch])
        # The product of two advantages would grow with the square of the game's stakes.
        stakes: dict[str, float] = self.state.setdefault("stakes", {})
        for played in batch:
            stakes[played.game] = max([stakes.get(played.game, 1e-9), *map(abs, played.rewards)])
        return [
            aligned(ours, theirs, self.alignment / stakes[played.game], self.round_discount)
            for played, ours, theirs in zip(
                batch, own, self._advantages(batch, others), strict=True
            )
        ]

    def _advantages(self, batch: Batch, rewards: Sequence[Sequence[float]]) -> list[list[float]]:
        """Each round's discounted return, less the mean of the same seat's in other matches."""
        keys, returns = [], list[float]()
        for played, own in zip(batch, rewards, strict=True):
            to_go = accumulate(reversed(own), lambda later, now: now + self.round_discount * later)
            returns += reversed(list(to_go))
            keys += [(played.game, played.seat, played.opponents, at) for at in range(len(own))]
        pools = zip(returns, pooled(keys, [[each] for each in returns]), strict=True)
        found = ((each - pool.mean) * pool.count / max(1, pool.count - 1) for each, pool in pools)
        return [[next(found) for _ in own] for own in rewards]

    def conflict_with(self, recipe: Any) -> str | None:
        if crowded := [game for game in recipe.games if info(game).players != 2]:
            return f"aligned pairs the rounds of two seats, and {crowded[0]} has another number"
        if recipe.sampler_class().makes_branches or recipe.retry_steps:
            return "aligned counts a match's rounds, so it takes neither branches nor retries"
        return super().conflict_with(recipe)


def aligned(own: Sequence[float], other: Sequence[float], beta: float, gamma: float) -> list[float]:
    """`own[t] + beta * gamma * other[t] * (the sum over k < t of gamma^(t-k) * own[k])`."""
    found, past = [], 0.0
    for at, advantage in enumerate(own):
        found.append(advantage + beta * gamma * past * (other[at] if at < len(other) else 0.0))
        past = gamma * (past + advantage)
    return found
