"""CAMMARL: a seat is told a set of moves that holds the other player's next 19 times in 20."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from agents.prompts.recalled import Recalled
from agents.types import Decision
from games.specs import Options

COVERAGE = 0.95


def features(texts: Sequence[str]) -> dict[str, float]:
    """Of a seat's texts so far: each line of the last, and how often each line has come up."""
    counts = Counter(line for text in texts for line in set(text.splitlines()))
    found = {f"so far {line}": count / len(texts) for line, count in counts.items()}
    return found | {f"now {line}": 1.0 for line in texts[-1].splitlines()} | {"always": 1.0}


class Predictor(Options):
    """A softmax regression from `features` to the other's move, and its conformal threshold."""

    game: str
    seeds: tuple[int, ...]
    """Of the deals that it was fitted to."""
    moves: tuple[str, ...] = Field(min_length=1)
    weights: dict[str, tuple[float, ...]]
    threshold: float = 0.0
    """The set has each move that is at least so likely. At 0, it is every move."""

    @model_validator(mode="after")
    def _has_whole_rows(self) -> Self:
        if any(len(row) != len(self.moves) for row in self.weights.values()):
            raise ValueError("needs a weight for each move")
        return self

    def probabilities(self, texts: Sequence[str]) -> dict[str, float]:
        known = [(self._rows[k], value) for k, value in features(texts).items() if k in self._rows]
        logits = sum((row * value for row, value in known), np.zeros(len(self.moves)))
        odds = np.exp(logits - logits.max())
        return dict(zip(self.moves, (odds / odds.sum()).tolist(), strict=True))

    def likely(self, texts: Sequence[str]) -> list[str] | None:
        """The set, which always has the likeliest move; None stands for every move."""
        found = self.probabilities(texts)
        least = min(self.threshold, max(found.values()))
        return [move for move, own in found.items() if own >= least] if least else None

    @cached_property
    def _rows(self) -> dict[str, Any]:
        return {feature: np.array(row) for feature, row in self.weights.items()}


class PartnerModel(Recalled):
    """The content of `experience=partners:RUN`.

    A game has two predictors. Each is fitted to half of the run's deals and calibrated on the other
    half, so that every deal has one that was not fitted to it.
    """

    predictors: tuple[Predictor, ...] = Field(min_length=1)

    def covers(self, game: str) -> bool:
        return any(predictor.game == game for predictor in self.predictors)

    def predictor(self, game: str, seed: int) -> Predictor | None:
        return next((p for p in self.predictors if p.game == game and seed not in p.seeds), None)

    def shown(self, decision: Decision, seed: int, count: int, chat: bool) -> Decision:
        if (predictor := self.predictor(decision.game, seed)) is None:
            return decision
        texts, earlier = (
            [*(turn.text for turn in decision.earlier), decision.text],
            decision.earlier,
        )

        def with_set(turns: int) -> str:
            likely = predictor.likely(texts[:turns]) or ["any"]
            return f"{texts[turns - 1]}\n\nThe other's move, 19 times in 20: {' or '.join(likely)}."

        if chat:  # A conversation repeats each earlier turn as it was asked.
            earlier = tuple(replace(turn, text=with_set(at)) for at, turn in enumerate(earlier, 1))
        return replace(decision, text=with_set(len(texts)), earlier=earlier)

    def content(self) -> object:
        return [predictor.model_dump() for predictor in self.predictors]
