"""Beliefs of a model that cannot guess in words: a linear read-out of its last layer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from selfplay.credit.estimators import StateReader
from selfplay.credit.hidden_state import Secret
from selfplay.credit.trajectories import Batch
from selfplay.credit.value_head import RETAINED, ValueHead

_RIDGE, _LEAST_ODDS = 1e-3, 0.02


def probed_gains(
    batch: Batch,
    secrets: Sequence[Sequence[Sequence[Secret]]],
    policy: StateReader,
    memory: dict[str, Any],
) -> list[list[float]]:
    """As `belief_gains`, by ridge regression on the earlier steps, whose sums `memory` carries."""
    inputs = [[(turn.prompt, ()) for turn in played.turns] for played in batch]
    rows = ValueHead(policy, batch, inputs, {}).first_rows()
    columns: dict[str, int] = memory.setdefault("columns", {})
    turns = [
        [columns.setdefault(f"{p.game} {name}\n{value}", len(columns)) for name, value in turn]
        for p, own in zip(batch, secrets, strict=True)
        for turn in own
    ]
    truths = rows.new_zeros(len(rows), len(columns))
    truths[[at for at, own in enumerate(turns) for _ in own], [c for own in turns for c in own]] = 1

    moments = memory.get("moments", rows.new_zeros(rows.shape[1], rows.shape[1]))
    targets = memory.get("targets", rows.new_zeros(rows.shape[1], 0))
    targets = torch.nn.functional.pad(targets, (0, len(columns) - targets.shape[1]))
    head = torch.linalg.solve(moments + _RIDGE * torch.eye(len(moments)), targets)
    memory["moments"] = RETAINED * moments + rows.T @ rows / len(rows)
    memory["targets"] = RETAINED * targets + rows.T @ truths / len(rows)

    odds, by_name = (rows @ head).clamp(_LEAST_ODDS, 1), defaultdict(list)
    for label, column in columns.items():
        by_name[label.partition("\n")[0]].append(column)
    for values in by_name.values():
        odds[:, values] /= odds[:, values].sum(1, keepdim=True)
    rises = (odds.log().diff(dim=0) * truths[:-1]).sum(1) / truths[:-1].sum(1).clamp(min=1)
    by_turn = torch.nn.functional.pad(rises, (0, 1)).split([len(p.turns) for p in batch])
    return [[*own[:-1].tolist(), 0.0][: len(own)] for own in by_turn]
