"""What the present weights make of segments: of one, and of a micro-batch in flat tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from selfplay.losses.segments import Segment

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, slots=True)
class Scores:
    """What the present weights make of a segment, with gradients."""

    log_p: Tensor
    """The log-probability of each entry."""
    entropy: Tensor
    """Of one turn: over the moves, or summed over a reply's tokens."""
    penalty: Tensor | None = None
    """For a user's objective: one turn's penalties, each times its weight."""


class Scored:
    """A micro-batch: choices or replies, but not both, with the entries of all in one row.

    With a small model, a term that took its segments one by one would cost more than the model.
    """

    def __init__(
        self,
        segments: Sequence[Segment],
        log_p: Tensor,
        token_entropies: Tensor | None = None,
        log_legal: Mapping[int, Tensor] | None = None,
    ) -> None:
        self.segments, self.log_p, self.is_choice = segments, log_p, segments[0].is_choice
        self.sizes = self.numbers(len(segment.entries) for segment in segments)
        self.owners = log_p.new_tensor(range(len(segments))).long()
        self.owners = self.owners.repeat_interleave(self.sizes.long())
        """For each entry, the place of its segment."""
        self.turns = self.numbers(segment.turns for segment in segments)
        self.entropy = self.sums(
            -log_p.exp() * log_p if token_entropies is None else token_entropies
        )
        self.log_legal = log_legal or {}
        """For the choices that were read whole: the log-probability of writing a move unaided."""
        self.penalty = self.sizes * 0

    @cached_property
    def each(self) -> dict[Segment, Scores]:
        log_p = self.log_p.split([len(segment.entries) for segment in self.segments])
        scores = map(Scores, log_p, self.entropy.unbind(), self.penalty.unbind())
        return dict(zip(self.segments, scores, strict=True))

    def numbers(self, values: Iterable[float]) -> Tensor:
        return self.log_p.new_tensor(list(values))

    def entries(self, rows: Iterable[Iterable[float]]) -> Tensor:
        """A row for each segment, joined as `log_p` is."""
        return self.numbers(chain.from_iterable(rows))

    def sums(self, by_entry: Tensor) -> Tensor:
        """For each segment, the sum over its entries."""
        return by_entry.new_zeros(len(self.segments)).index_add(0, self.owners, by_entry)

    def means(self, by_entry: Tensor) -> Tensor:
        return self.sums(by_entry) / self.sizes

    def reference(self, name: str) -> tuple[Tensor, Tensor]:
        """Which segments have this reference; and its log-probabilities, or else the policy's."""
        rows = [segment.references.get(name) for segment in self.segments]
        pairs = zip(rows, self.segments, strict=True)
        log_p = self.entries(row or [0.0] * len(segment.entries) for row, segment in pairs)
        present = self.numbers(map(bool, rows)).bool()
        return present, log_p.where(present[self.owners], self.log_p)

    def log_ratios(self, log_p: Tensor) -> Tensor:
        """The logarithm of each entry's present over its sampled probability."""
        return log_p - self.entries(segment.sampled_from for segment in self.segments)

    def kl(self, log_p: Tensor, reference: Tensor) -> Tensor:
        """For each segment, one turn's KL divergence from a reference."""
        return self.sums(kl_by_entry(log_p, reference, self.is_choice))


def kl_by_entry(log_p: Tensor, reference: Tensor, is_choice: bool) -> Tensor:
    """For sampled tokens it is an unbiased estimate, and never negative."""
    gap = reference - log_p
    return -log_p.exp() * gap if is_choice else gap.clamp(max=20).expm1() - gap
