"""Attention over a trie of tokens, in which each token sees itself and its ancestors.

A forward pass runs some *fresh* nodes as one sequence. The keys and values of their other
ancestors were stored by earlier passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

# Neighbours share most of their ancestors. Small groups of them waste little on masked keys.
_QUERIES_AT_ONCE = {"cpu": 32, "cuda": 1024}


class NodeStore:
    """Named tensors with a row for each node. They grow as needed, up to `capacity` rows."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._tensors: dict[object, Tensor] = {}

    def get(self, name: object, nodes: Tensor) -> Tensor:
        return self._tensors[name].index_select(0, nodes)

    def put(self, name: object, nodes: Tensor, rows: Tensor) -> None:
        """`nodes` are in ascending order."""
        stored, needed = self._tensors.get(name, rows[:0]), int(nodes[-1]) + 1
        if len(stored) < needed:
            grown = rows.new_empty(min(2 * needed, self._capacity), *rows.shape[1:])
            grown[: len(stored)] = stored
            stored = self._tensors[name] = grown
        stored[nodes] = rows


@dataclass(frozen=True, slots=True)
class _Group:
    """Consecutive fresh nodes, and all that any of them sees."""

    stored: Tensor
    """Nodes whose keys are in the store."""
    fresh: Tensor
    """Positions in this pass."""
    visible: Tensor
    """For each of the group's nodes, which of `stored` and then of `fresh` it sees."""


class TriePass:
    """One forward pass: which nodes are fresh, what they see, and whether their keys are kept."""

    def __init__(
        self,
        nodes: Sequence[int],
        parents: NDArray[np.int64],
        store: NodeStore,
        keep: bool,
        device: torch.device,
    ) -> None:
        """`nodes` are in ascending order. A root's parent is -1, and so is `parents[-1]`."""
        self.nodes = torch.tensor(nodes, device=device)
        self._store, self._keep = store, keep
        self._group_size = _QUERIES_AT_ONCE.get(device.type, 32)
        fresh = np.array(nodes)
        generations = [fresh]
        while (older := parents[generations[-1]]).max() >= 0:
            generations.append(older)
        lineages = np.stack(generations, axis=1)
        self.positions = torch.from_numpy((lineages >= 0).sum(1) - 1).to(device)
        self._groups = [
            _group(lineages[start : start + self._group_size], fresh, device)
            for start in range(0, len(nodes), self._group_size)
        ]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        """Takes [1, heads, nodes, width] and gives [1, nodes, heads, width], like transformers."""
        fresh = {"keys": key[0].transpose(0, 1), "values": value[0].transpose(0, 1)}

        def seen_by(group: _Group, kind: str) -> Tensor:
            rows = fresh[kind].index_select(0, group.fresh)
            if len(group.stored):
                rows = torch.cat([self._store.get((kind, layer), group.stored), rows])
            return rows.transpose(0, 1)[None]

        outputs = [
            scaled_dot_product_attention(
                queries,
                seen_by(group, "keys"),
                seen_by(group, "values"),
                group.visible,
                scale=scale,
                enable_gqa=True,
            )
            for group, queries in zip(self._groups, query.split(self._group_size, 2), strict=True)
        ]
        if self._keep:
            for kind, rows in fresh.items():
                self._store.put((kind, layer), self.nodes, rows)
        return torch.cat(outputs, dim=2).transpose(1, 2).contiguous()


def _numbered(nodes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """As `np.unique` with its inverse, for nodes from -1 up. Marking is faster than sorting."""
    is_seen = np.zeros(nodes.max() + 2, dtype=bool)
    is_seen[nodes + 1] = True
    return np.flatnonzero(is_seen) - 1, (is_seen.cumsum() - 1)[nodes + 1]


def _group(lineages: NDArray[np.int64], fresh: NDArray[np.int64], device: torch.device) -> _Group:
    seen, columns = _numbered(lineages)
    visible = np.zeros((len(lineages), len(seen)), dtype=bool)
    np.put_along_axis(visible, columns.reshape(lineages.shape), True, axis=1)
    is_fresh = np.isin(seen, fresh)
    is_stored = ~is_fresh & (seen >= 0)
    parts = (
        seen[is_stored],
        np.searchsorted(fresh, seen[is_fresh]),
        np.concatenate([visible[:, is_stored], visible[:, is_fresh]], axis=1),
    )
    return _Group(*(torch.from_numpy(part).contiguous().to(device) for part in parts))
