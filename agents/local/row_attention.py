"""Attention over rows of keys and values that stay in place, one row for each text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from agents.local.attention import attend_in_groups

_SPARE_TOKENS = 64
_WORTH_SHARING = 512
"""Below so many repeated keys, reading a shared beginning apart costs more than it saves."""

_attend: Any = getattr(torch, "_scaled_dot_product_flash_attention_for_cpu", None)
"""The kernel behind sdpa on a CPU. It also gives the logarithm of each softmax's denominator.

It is private, so a version of torch may lack it. A shared beginning is then read with each row.
"""

Name = tuple[str, int]
"""A kind of tensor, keys or values, and its layer."""
Saved = dict[Name, Tensor]
"""One text's keys and values, each as [heads, tokens, width]."""


class Rows:
    """Keys and values as [rows, heads, tokens, width]. They grow as needed."""

    def __init__(self) -> None:
        self._tensors: dict[Name, Tensor] = {}
        self._count = self._length = 0

    def reserve(self, count: int, length: int) -> None:
        if count <= self._count and length <= self._length:
            return
        self._count = max(self._count, 1 << (count - 1).bit_length())
        if length > self._length:
            self._length = length + max(_SPARE_TOKENS, length // 4)
        for name, old in self._tensors.items():
            self._tensors[name] = self._blank(old)
            self._tensors[name][: old.shape[0], :, : old.shape[2]] = old

    def tensor(self, name: Name, like: Tensor) -> Tensor:
        if name not in self._tensors:
            self._tensors[name] = self._blank(like)
        return self._tensors[name]

    def copy(self, source: int, target: int, length: int) -> None:
        for tensor in self._tensors.values():
            tensor[target, :, :length] = tensor[source, :, :length]

    def save(self, row: int, length: int) -> Saved:
        return {name: tensor[row, :, :length].clone() for name, tensor in self._tensors.items()}

    def _blank(self, like: Tensor) -> Tensor:
        # Zeros, because a masked key or value still enters the arithmetic.
        return like.new_zeros(self._count, like.shape[1], self._length, like.shape[3])


@dataclass(frozen=True, slots=True)
class Reading:
    """A row that takes a new text. Its first `known` tokens are copied, and the rest computed."""

    row: int
    known: int
    length: int
    source: int | Saved
    """The row, or the saved text, that has those first tokens."""


class RowPass:
    """One forward pass: a token for each of the first rows, then the new tokens of `readings`."""

    def __init__(
        self,
        rows: Rows,
        lengths: Sequence[int],
        shared: int,
        readings: Sequence[Reading],
        device: torch.device,
    ) -> None:
        """The first rows will have these `lengths`, and begin with `shared` equal tokens."""
        self._rows, self._readings = rows, readings
        self._count, self._longest = len(lengths), max(lengths, default=0)
        is_worth = device.type == "cpu" and shared * (self._count - 1) >= _WORTH_SHARING
        self._shared = shared if is_worth and _attend else 0
        columns = torch.arange(max([self._longest, *(r.length for r in readings)]), device=device)
        self._first_rows = torch.arange(self._count, device=device)
        self._ends = columns.new_tensor(lengths) - 1
        self._visible = (columns[: self._longest] <= self._ends[:, None])[:, None, None]
        self._own_mask = self._visible[..., shared:].float().log()
        spans = [columns[reading.known : reading.length] for reading in readings]
        self._causal = [
            columns[: reading.length] <= span[:, None]
            for reading, span in zip(readings, spans, strict=True)
        ]
        self.positions = torch.cat([self._ends, *spans])

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
        """Takes [1, heads, tokens, width] and gives [1, tokens, heads, width], as transformers."""
        # Under autocast, rotated queries and keys are float32 and values are not.
        query, key = query.to(value.dtype), key.to(value.dtype)
        keys, values = self._store(("keys", layer), key), self._store(("values", layer), value)
        outputs, start = [], self._count
        if self._count:
            queries = query[0, :, :start].transpose(0, 1)
            outputs.append(self._attend_from_ends(queries, keys, values, scale))
        for reading, causal in zip(self._readings, self._causal, strict=True):
            queries, start = query[:, :, start : start + len(causal)], start + len(causal)
            own = (slice(reading.row, reading.row + 1), slice(None), slice(reading.length))
            read = attend_in_groups(queries, keys[own], values[own], causal, scale)
            outputs.append(read[0].transpose(0, 1))
        return (torch.cat(outputs) if self._readings else outputs[0])[None]

    def _store(self, name: Name, fresh: Tensor) -> Tensor:
        rows, start = self._rows.tensor(name, fresh), self._count
        rows[self._first_rows, :, self._ends] = fresh[0, :, :start].transpose(0, 1)
        for reading in self._readings:
            source, known = reading.source, reading.known
            if known:
                copied = rows[source] if isinstance(source, int) else source[name]
                rows[reading.row, :, :known] = copied[:, :known]
            end = start + reading.length - known
            rows[reading.row, :, known : reading.length] = fresh[0, :, start:end]
            start = end
        return rows

    def _attend_from_ends(self, query: Tensor, keys: Tensor, values: Tensor, scale: Any) -> Tensor:
        """For each row's one new token. Takes and gives [rows, heads, width]."""
        keys, values = (rows[: self._count, :, : self._longest] for rows in (keys, values))
        # The heads that share a key head count as its queries, so no key is repeated.
        query, shared = query.unflatten(1, (keys.shape[1], -1)), self._shared
        if not shared or keys.shape != values.shape:
            output = scaled_dot_product_attention(query, keys, values, self._visible, scale=scale)
            return output.flatten(1, 2)
        # The shared beginning is read from the first row alone, by all rows' queries at once.
        together = query.transpose(0, 1).flatten(1, 2)[None]
        beginning = _attend(together, keys[:1, :, :shared], values[:1, :, :shared], scale=scale)
        early, early_total = (
            t[0].unflatten(1, (len(query), -1)).transpose(0, 1) for t in beginning
        )
        rest, mask = (keys[:, :, shared:], values[:, :, shared:]), self._own_mask.to(query.dtype)
        late, late_total = _attend(query, *rest, attn_mask=mask, scale=scale)
        late_share = (late_total - early_total).sigmoid_()[..., None]
        return early.lerp(late, late_share.to(late.dtype)).flatten(1, 2)
