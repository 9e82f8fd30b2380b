"""The memory: a short list of insights, and the operations by which a reflection changes it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from arena.store import open_run
from games import InputError
from selfplay.evolution.asking import UnusableReply

MOST_INSIGHTS, LONGEST_INSIGHT = 50, 300
_LONGEST_REFLECTION = 10_000
_MOST_SHARED_WORDS = 0.6
_DECORATION = re.compile(r"^[ \t]*(?:[-*\u2022][ \t]|\d+[.)])?[ \t]*|\*\*|`", re.MULTILINE)
# Prose may begin with "Remove 2 stones", so only these are taken to mean an operation.
_ATTEMPT = re.compile(r"(ADD|EDIT|REMOVE)\b|(?i:add|edit|remove)[ #\d]*(:|$)")
_OPERATION = re.compile(
    r"(add|edit|remove):? ?#?(\d{1,9}(?= ?(?:[:(]|- |\.?$)))?(?: ?:| -|\.$)?(.*)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Insight:
    """One sentence of advice in the memory."""

    text: str
    matches: tuple[str, ...] = ()
    """The ids of the matches that it came from."""


@dataclass(frozen=True, slots=True)
class Operation:
    """One change to the memory that a reflection asks for."""

    kind: Literal["add", "edit", "remove"]
    number: int = 0
    """The insight to edit or remove, counted from 1 in the memory as it was."""
    text: str = ""
    matches: tuple[str, ...] = ()


def read_operations(reply: str, size: int, matches: tuple[str, ...]) -> list[Operation]:
    """The operations in a reflection on `size` insights. Lines of prose are passed over.

    Raises `UnusableReply` if one is malformed, since then none of the reply can be trusted.
    """
    if len(reply) > _LONGEST_REFLECTION:
        raise UnusableReply("It was too long.")
    return [_operation(line, size, matches) for line in plain_lines(reply) if _ATTEMPT.match(line)]


def plain_lines(reply: str) -> list[str]:
    """A reply's lines without bullets, bold type and spare spaces."""
    return [" ".join(line.split()) for line in _DECORATION.sub("", reply).splitlines()]


def apply(memory: Sequence[Insight], operations: Iterable[Operation]) -> list[Insight]:
    """The memory after these operations, whose numbers all refer to the list as it was.

    An addition is dropped if it repeats an insight or the memory is full.
    """
    numbered, additions = dict(enumerate(memory, start=1)), []
    for operation in operations:
        if operation.kind == "add":
            additions.append(Insight(operation.text, operation.matches))
        elif operation.kind == "remove":
            numbered.pop(operation.number, None)
        elif old := numbered.get(operation.number):
            sources = tuple(dict.fromkeys(old.matches + operation.matches))
            numbered[operation.number] = Insight(operation.text, sources)
    changed = list(numbered.values())
    for insight in additions:
        repeats = any(is_repeat(insight.text, entry.text) for entry in changed)
        if not repeats and len(changed) < MOST_INSIGHTS:
            changed.append(insight)
    return changed


def is_repeat(text: str, earlier: str) -> bool:
    """Whether over 60% of the words of `text` are in `earlier`."""
    return len(words(text) & words(earlier)) > _MOST_SHARED_WORDS * len(words(text))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _operation(line: str, size: int, matches: tuple[str, ...]) -> Operation:
    found = _OPERATION.fullmatch(line)
    assert found is not None
    verb, number, text = found[1].lower(), int(found[2] or 0), found[3].strip()
    if verb == "add" and found[2]:
        raise UnusableReply("ADD takes no number.")
    if verb != "add" and not size:
        raise UnusableReply(f"There is no insight to {verb} yet.")
    if verb != "add" and not 1 <= number <= size:
        raise UnusableReply(f"{verb.upper()} needs one insight's number, from 1 to {size}.")
    if verb == "remove":
        return Operation("remove", number)
    if words(text) <= {"insight"}:
        raise UnusableReply("It had no advice after the colon.")
    if len(text) > LONGEST_INSIGHT:
        raise UnusableReply(f"Its advice was longer than {LONGEST_INSIGHT} characters.")
    if not text.isprintable():
        raise UnusableReply("It had characters that cannot be printed.")
    return Operation("add" if verb == "add" else "edit", number, text, matches)


def stored_memory(run: str | Path) -> list[Insight]:
    with open_run(run) as opened:
        generations = opened.artefacts("generation")
    if not generations:
        raise InputError(f"{run} has no memory: it holds no finished generation of `evolve`")
    return memory_of(generations[max(generations)])


def memory_of(record: dict[str, Any]) -> list[Insight]:
    return [Insight(entry["text"], tuple(entry["matches"])) for entry in record["memory"]]
