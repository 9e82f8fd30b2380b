"""Writes a text as its difference from an earlier one.

In a chat each prompt repeats the one before it, so whole prompts would take quadratic room.
"""

from bisect import bisect_left
from collections.abc import Sequence

Piece = str | Sequence[int]
"""New text, or the start and the end of a stretch of the earlier text."""

_SHORTEST_STRETCH = 48
_LONGEST_TEXT = 1 << 28


def difference(earlier: str, text: str) -> list[Piece]:
    """The pieces that make up `text`."""
    pieces: list[Piece] = []
    done = at = 0
    while at + _SHORTEST_STRETCH <= len(text):
        start, length = _longest_stretch(earlier, text, at)
        if length:
            pieces += [text[done:at], (start, start + length)]
            done = at = at + length
        else:  # Each search reads all of `earlier`, so a long new text is crossed in long steps.
            at += _SHORTEST_STRETCH + (at - done) // 8
    return [piece for piece in (*pieces, text[done:]) if piece]


def restored(earlier: str, pieces: Sequence[Piece]) -> str:
    parts, length = [], 0
    for piece in pieces:
        parts.append(piece if isinstance(piece, str) else earlier[piece[0] : piece[1]])
        if (length := length + len(parts[-1])) > _LONGEST_TEXT:
            raise ValueError("a stored text is longer than any that is written")
    return "".join(parts)


def _longest_stretch(earlier: str, text: str, at: int) -> tuple[int, int]:
    """Where `earlier` has most of what begins at `text[at]`, and how much; (0, 0) if too little."""
    start, length, wanted = 0, 0, _SHORTEST_STRETCH
    while at + wanted <= len(text) and (found := earlier.find(text[at : at + wanted], start)) >= 0:
        start, length = found, _shared_length(earlier[found:], text[at:])
        wanted = 2 * length  # Only a much longer one is worth another search.
    return start, length


def _shared_length(one: str, other: str) -> int:
    return bisect_left(range(len(other)), True, key=lambda n: not one.startswith(other[: n + 1]))
