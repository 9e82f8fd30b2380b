"""Lays many prompts and their legal moves out as tries, so that shared text is computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]


def tokens_at_once(device_type: str) -> int:
    """About how many tokens one forward pass takes, unless a setting says otherwise."""
    return 4096 if device_type == "cuda" else 768


def shared_length(texts: Sequence[Tokens]) -> int:
    """How many tokens all of the texts begin with."""
    first, last = min(texts, default=()), max(texts, default=())
    differing = (at for at, token in enumerate(first) if token != last[at])
    return next(differing, len(first))


@dataclass(frozen=True, slots=True, order=True)
class Choice:
    """A prompt and its legal moves, none of which begins another."""

    prompt: Tokens
    moves: tuple[Tokens, ...]
    whole: bool = False
    """Whether every token of every move is read, for the chance of writing one of them unaided."""

    @property
    def branching(self) -> "Branching":
        return branching(self.moves, self.whole)


@dataclass(frozen=True, slots=True, order=True)
class Continuation:
    """A prompt and the tokens that were written after it."""

    prompt: Tokens
    written: Tokens

    def without_last_token(self) -> "Continuation":
        return Continuation(self.prompt, self.written[:-1])


Item = TypeVar("Item", Choice, Continuation)


@dataclass(frozen=True, slots=True)
class Branching:
    """The points at which a set of moves part ways."""

    stems: tuple[Tokens, ...]
    """For each point, the move tokens that lead to it."""
    options: tuple[Tokens, ...]
    """For each point, the tokens that continue some move."""
    routes: tuple[tuple[tuple[int, int], ...], ...]
    """For each move, the (point, option) pairs on its way."""


@lru_cache(maxsize=4096)
def branching(moves: tuple[Tokens, ...], whole: bool = False) -> Branching:
    """With `whole`, a point that has only one option counts too."""
    following: dict[Tokens, dict[int, int]] = {}
    for move in moves:
        for depth, token in enumerate(move):
            options = following.setdefault(move[:depth], {})
            options.setdefault(token, len(options))
    stems = [stem for stem, options in following.items() if whole or len(options) > 1]
    points = {stem: point for point, stem in enumerate(stems)}
    routes = tuple(
        tuple(
            (points[move[:depth]], following[move[:depth]][token])
            for depth, token in enumerate(move)
            if move[:depth] in points
        )
        for move in moves
    )
    return Branching(tuple(stems), tuple(tuple(following[stem]) for stem in stems), routes)


@dataclass(slots=True)
class Pack(Generic[Item]):
    """A trie written as one sequence, in which a parent comes before its children."""

    items: list[Item] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    points: list[int] = field(default_factory=list)
    """The nodes whose next token matters, item by item: branch points, or all of a reply."""
    _nodes: dict[tuple[int, int], int] = field(default_factory=dict)

    def add(self, item: Item) -> None:
        self.items.append(item)
        end = self._extend(-1, item.prompt)
        if isinstance(item, Choice):
            self.points.extend(self._extend(end, stem) for stem in item.branching.stems)
        else:
            self.points.append(end)
            for token in item.written[:-1]:
                self.points.append(self._extend(self.points[-1], (token,)))

    def visibility(self) -> NDArray[np.bool_]:
        """Row i marks node i and its ancestors."""
        visible = np.eye(len(self.tokens), dtype=bool)
        for (parent, _), node in self._nodes.items():
            if parent >= 0:
                visible[node] |= visible[parent]
        return visible

    def _extend(self, node: int, tokens: Tokens) -> int:
        for token in tokens:
            child = self._nodes.setdefault((node, token), len(self.tokens))
            if child == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(self.depths[node] + 1 if node >= 0 else 0)
            node = child
        return node


def packs(items: Sequence[Item], budget: int) -> Iterator[Pack[Item]]:
    """Packs of about `budget` tokens, since a mask grows with the square of its length."""
    pack: Pack[Item] = Pack()
    for item in sorted(set(items)):
        # Prompts that are longer than the budget still get to share their beginning.
        if len(pack.tokens) >= max(budget, 1.5 * len(item.prompt)):
            yield pack
            pack = Pack()
        pack.add(item)
    if pack.items:
        yield pack


def padded_packs(items: Sequence[Item], budget: int) -> Iterator[Pack[Item]]:
    """Packs of at most `budget` tokens as padded rows, which share nothing; or of one item."""
    pack: Pack[Item] = Pack()
    lengths: list[int] = []
    for item in items:
        own = _row_lengths(item)
        lengths += own
        if pack.items and len(lengths) * max(lengths, default=0) > budget:
            yield pack
            pack, lengths = Pack(), own
        pack.add(item)
    if pack.items:
        yield pack


def _row_lengths(item: Choice | Continuation) -> list[int]:
    """A choice takes a row for each of its branch points, and a continuation takes one."""
    if isinstance(item, Choice):
        return [len(item.prompt) + len(stem) for stem in item.branching.stems]
    return [len(item.prompt) + len(item.written) - 1]
