"""An agent's experience: turns or insights of an earlier run, of which the nearest are shown."""

import heapq
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pkgutil import resolve_name
from statistics import fmean
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from agents.prompts.quoting import quoted, shortened
from agents.prompts.recalled import Recalled
from agents.types import Decision
from games.specs import Options

MOST_ENTRIES, MOST_CHARACTERS = 5000, 2_000_000
LONGEST_TEXT = 2000
_REMEMBERED_SEARCHES = 4096
_RUN_READER = "arena.jobs.experience:read_experience"
"""This package opens no run. It loads what does only when an option names one."""
_OPENING = "Experience from other matches of this game, which were dealt separately from this one:"
_CLOSING = "That ends the experience. Now the present match:"


class Entry(Options):
    """A seat's turn in an earlier match, or an insight from some matches."""

    game: str
    text: str = Field(max_length=LONGEST_TEXT)
    """What the seat saw, or the insight."""
    seeds: tuple[int, ...]
    """The chance seeds of the deals that it comes from."""
    role: str | None = None
    """The seat's role, to which alone the turn is shown. An insight is for every role."""
    played: str = Field("", max_length=LONGEST_TEXT)
    """What the seat did, in words. An insight has none."""
    payoff: float = 0.0


class Experience(Recalled):
    """Turns or insights, of which a turn is shown the nearest."""

    entries: tuple[Entry, ...] = Field(min_length=1, max_length=MOST_ENTRIES)

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if sum(len(entry.text) + len(entry.played) for entry in self.entries) > MOST_CHARACTERS:
            raise ValueError(f"holds more than {MOST_CHARACTERS:,} characters")
        return self

    def covers(self, game: str) -> bool:
        return any(entry.game == game for entry in self.entries)

    def shown(self, decision: Decision, seed: int, count: int, chat: bool) -> Decision:
        """`decision`, with the nearest entries from other deals than `seed` ahead of its text."""
        index = self._index(decision.game, decision.role)

        def with_nearest(text: str) -> str:
            nearest = index.nearest(text, seed, count)
            return "\n\n".join([_OPENING, *nearest, _CLOSING, text]) if nearest else text

        earlier = decision.earlier
        if chat:  # A conversation repeats each earlier turn as it was asked.
            earlier = tuple(replace(turn, text=with_nearest(turn.text)) for turn in earlier)
        return replace(decision, text=with_nearest(decision.text), earlier=earlier)

    def _index(self, game: str, role: str) -> "_Index":
        if (game, role) not in self._indexes:
            own = (e for e in self.entries if e.game == game and e.role in (None, role))
            self._indexes[game, role] = _Index(own)
        return self._indexes[game, role]

    @cached_property
    def _indexes(self) -> dict[tuple[str, str], "_Index"]:
        return {}

    def content(self) -> object:
        return [entry.model_dump(exclude_defaults=True) for entry in self.entries]


def from_option(given: Any) -> Any:
    """The value of an `experience` option. A path is read, and `none` stands for no experience."""
    if given is None or isinstance(given, dict | Recalled):
        return given
    if given == "none":
        return None
    return resolve_name(_RUN_READER)(str(given))


class _Group(NamedTuple):
    """Entries in which the same was seen and played. They are shown as one."""

    terms: int
    """A bit for each term of their text."""
    entries: list[Entry]


class _Index:
    """The entries that one role of one game may be shown, ready to be searched."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._bits: dict[object, int] = {}
        """Each term's place in `_Group.terms`."""
        self._groups: dict[tuple[str, str], _Group] = {}
        self._seeds: set[int] = set()
        self._found: dict[tuple[str, int | None, int], list[str]] = {}
        for entry in entries:
            self._add(entry)

    def nearest(self, text: str, seed: int, count: int) -> list[str]:
        """The `count` nearest groups in words, as they are without the deal of `seed`."""
        # All deals that no entry comes from have the same result.
        search = text, seed if seed in self._seeds else None, count
        if search not in self._found:
            if len(self._found) >= _REMEMBERED_SEARCHES:
                self._found.clear()
            self._found[search] = self._search(*search)
        return self._found[search]

    def _add(self, entry: Entry) -> None:
        key = entry.text, entry.played
        if key not in self._groups:
            bits = (self._bits.setdefault(term, len(self._bits)) for term in _terms(entry.text))
            self._groups[key] = _Group(sum(1 << bit for bit in bits), [])
        self._groups[key].entries.append(entry)
        self._seeds.update(entry.seeds)

    def _search(self, text: str, seed: int | None, count: int) -> list[str]:
        """By the share of terms that two texts have in common (Jaccard); of equals, the first."""
        terms = _terms(shortened(text, LONGEST_TEXT))
        wanted = sum(1 << self._bits[term] for term in terms if term in self._bits)

        def similarity(group: _Group) -> float:
            shared = (group.terms & wanted).bit_count()
            return shared / (group.terms.bit_count() + len(terms) - shared)

        allowed = (
            _Group(group.terms, others)
            for group in self._groups.values()
            if (others := [entry for entry in group.entries if seed not in entry.seeds])
        )
        return [_in_words(group.entries) for group in heapq.nlargest(count, allowed, similarity)]


def _terms(text: str) -> set[object]:
    """Words, pairs of neighbouring words, lines, and the whole text.

    A sign is a word, since boards are made of them. Lines tell boards with the same signs apart,
    and the whole text puts an equal position before all others.
    """
    words = re.findall(r"\w+|\S", text.casefold())
    return {*words, *pairwise(words), *text.splitlines(), text}


def _in_words(equal: list[Entry]) -> str:
    first = equal[0]
    if not first.played:
        return f"Insight: {first.text}"
    seen = f"A player saw:\n{quoted(first.text)}"
    payoff = f"{fmean(entry.payoff for entry in equal):+z.3g}"
    mean = f", on average over {len(equal)} such turns" if len(equal) > 1 else ""
    return f"{seen}\nIt chose to {first.played}. Its return was {payoff}{mean}."
