"""The value head of the GAE estimators: a linear read-out of the policy's last layer.

It is fitted by ridge regression on recent steps. It needs no learning rate, and no gradient of it
reaches the policy.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from selfplay.credit.estimators import StateReader
from selfplay.credit.trajectories import Batch, ByTurn

RETAINED = 0.5

Key = tuple[str, tuple[int, ...]]


class ValueHead:
    """The critic for one step's trajectories. `memory` carries its sums to the next step."""

    def __init__(
        self,
        policy: StateReader,
        batch: Batch,
        inputs: Sequence[Sequence[Key]],
        memory: dict[str, Any],
    ) -> None:
        """`inputs` has the prompt and the tokens that the critic reads for each turn."""
        self._batch, self._memory = batch, memory
        self._features: dict[tuple[str | None, Key], Tensor] = {}
        self._keys = [
            [(policy.adapter_for(played.role), key) for key in own]
            for played, own in zip(batch, inputs, strict=True)
        ]
        distinct = dict.fromkeys(key for keys in self._keys for key in keys)
        for role in dict.fromkeys(role for role, _ in distinct):
            turns = [turn for owner, turn in distinct if owner == role]
            states = policy.states(role, turns)
            units = torch.nn.functional.normalize(torch.cat(states).cpu().double(), dim=1)
            rows = torch.nn.functional.pad(units, (0, 1), value=1.0).split([*map(len, states)])
            self._features.update(zip([(role, turn) for turn in turns], rows, strict=True))

    def first_rows(self) -> Tensor:
        """The features of each input's prompt, through all trajectories."""
        return torch.stack([self._features[key][0] for keys in self._keys for key in keys])

    def annotate(self) -> None:
        """Give each trajectory its values, by the head as earlier steps left it."""
        head = self._memory.get("head")
        values = {
            key: [0.0] * len(rows) if head is None else (rows @ head).tolist()
            for key, rows in self._features.items()
        }
        for played, keys in zip(self._batch, self._keys, strict=True):
            played.values = [values[key] for key in keys]

    def fit(self, advantages: Sequence[ByTurn], ridge: float) -> None:
        """Regress on the returns that the estimator implies: each advantage plus its value.

        An input that is given no advantage is left out.
        """
        seen: dict[tuple[str | None, Key], list[list[float]]] = {}
        for played, keys, by_turn in zip(self._batch, self._keys, advantages, strict=True):
            for key, values, own in zip(keys, played.values, by_turn, strict=True):
                if returns := [a + v for a, v in zip(own, values, strict=False)]:
                    seen.setdefault(key, []).append(returns)
        if not seen:
            return
        rows = torch.cat([self._features[key][: len(found[0])] for key, found in seen.items()])
        counts = rows.new_tensor([len(found) for found in seen.values() for _ in found[0]])
        sums = rows.new_tensor(
            [sum(own) for each in seen.values() for own in zip(*each, strict=True)]
        )
        memory, total = self._memory, counts.sum()
        memory["moments"] = RETAINED * memory.get("moments", 0) + (rows.T * counts) @ rows / total
        memory["targets"] = RETAINED * memory.get("targets", 0) + rows.T @ sums / total
        damping = ridge * torch.eye(rows.shape[1], dtype=rows.dtype)
        memory["head"] = torch.linalg.solve(memory["moments"] + damping, memory["targets"])
