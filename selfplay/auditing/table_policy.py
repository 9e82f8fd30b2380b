"""A policy that is a table, with a logit for each move of each prompt, and its exact gradient."""

from collections.abc import Sequence
from itertools import accumulate
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from agents import Decision, Reply
from agents.types import sample
from arena.records import digest
from games import InputError
from games.solvers.walk import Graph, Vector
from selfplay.credit.estimators import Question
from selfplay.credit.trajectories import Batch, ByTurn

if TYPE_CHECKING:
    from torch import Tensor

Prompt = tuple[str, tuple[str, ...]]
"""What a seat is shown, and its legal moves."""

_LARGEST_LOGIT = 0.75
_FEATURES_FOR_A_PROMPT, _MOST_FEATURES = 4, 1024


class TablePolicy:
    """An agent whose logits lie evenly between two bounds, in a random order for each prompt.

    A `mirrored` one has the opposite logits. To a critic, each text is a feature of its own.
    """

    def __init__(self, graph: Graph, seed: int, mirrored: bool = False) -> None:
        self._graph = graph
        self.rng = Random(digest(seed, mirrored))
        """It draws the moves. A decision's own generator would repeat wherever a deal does."""
        self.rows: dict[Prompt, dict[str, float]] = {}
        for text, moves, *_ in graph.situations:
            logits = np.linspace(-_LARGEST_LOGIT, _LARGEST_LOGIT, len(moves)).tolist()
            Random(digest(seed, text, moves)).shuffle(logits)
            odds = np.exp(-np.array(logits) if mirrored else logits)
            self.rows[text, moves] = dict(zip(moves, (odds / odds.sum()).tolist(), strict=True))
        sizes = [len(row) for row in self.rows.values()]
        self._starts = dict(zip(self.rows, accumulate(sizes, initial=0), strict=False))
        self._probabilities = np.array([p for row in self.rows.values() for p in row.values()])
        self._features: dict[str, int] = {}

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [sample(self._row((d.text, d.legal_moves)), self.rng) for d in decisions]

    def exact_gradient(self) -> Vector:
        """What self-play should follow: each seat's expected return, by the logits of its turns."""
        graph, policy = self._graph, self._probabilities
        arcs = range(len(graph.arc_turns))
        values = graph.arc_values(policy)[arcs, graph.seats[graph.arc_turns]]
        return self._by_logits(np.bincount(graph.arc_entries, graph.visits(policy) * values))

    def gradient(self, batch: Batch, advantages: Sequence[ByTurn]) -> Vector:
        """The sum over turns of the advantage times the gradient of the move's log-probability."""
        credit = [0.0] * len(self._probabilities)
        for played, by_turn in zip(batch, advantages, strict=True):
            for turn, own, weight in zip(played.turns, by_turn, played.turn_weights, strict=True):
                if (start := self._starts.get((turn.observation, turn.legal_moves))) is not None:
                    credit[start + turn.legal_moves.index(turn.move)] += weight * own[0]
        return self._by_logits(np.array(credit))

    def adapter_for(self, role: str) -> None:
        return None

    def with_rules(self, game: str, text: str) -> str:
        return f"{game}: {text}"

    def prompt(self, text: str) -> str:
        return text

    def states(
        self, adapter: str | None, turns: Sequence[tuple[str, tuple[int, ...]]]
    ) -> "list[Tensor]":
        import torch  # Only critics need it.

        width = min(_FEATURES_FOR_A_PROMPT * len(self.rows), _MOST_FEATURES)
        columns = [self._features.setdefault(text, len(self._features)) for text, _ in turns]
        chosen = torch.tensor(columns) % width
        return list(torch.nn.functional.one_hot(chosen, width).split(1))

    def answers(
        self, questions: Sequence[Question], at_start: bool
    ) -> dict[Question, dict[str, float]]:
        raise InputError("belief_reward and feedback_reward ask a model, and an audit has none")

    def _row(self, prompt: Prompt) -> dict[str, float]:
        if prompt not in self.rows:
            raise InputError(
                "the game reached a position that walking it did not find. It must draw all chance "
                "from its seed, and for a branching sampler list its chance events."
            )
        return self.rows[prompt]

    def _by_logits(self, credit: Vector) -> Vector:
        """From weights on the moves' log-probabilities to a gradient in the softmax's logits."""
        owners = self._graph.owners
        return credit - self._probabilities * np.bincount(owners, credit)[owners]
