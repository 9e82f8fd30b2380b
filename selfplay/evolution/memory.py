"""The memory: a short list of insights, and the operations by which a reflection changes it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from agents.replies.thinking import without_thinking

MOST_INSIGHTS, LONGEST_INSIGHT, MOST_OPERATIONS = 50, 300, 5
_LONGEST_REFLECTION = 10_000
_MOST_SHARED_WORDS = 0.6
_DECORATION = re.compile(r"^[ \t]*(?:[-*\u2022][ \t]|\d+[.)])?[ \t]*|\*\*|`", re.MULTILINE)
# Prose may begin with "Remove 2 stones", so only these are taken to mean an operation.
_ATTEMPT = re.compile(r"(ADD|EDIT|REMOVE)\b|(?i:add|edit|remove)[ #\d]*(:|$)")
_OPERATION = re.compile(
    r"(add|edit|remove):? ?#?(\d{1,9}(?= ?(?:[:(]|- |\.?$)))?(?: ?:| -|\.$)?(.*)", re.IGNORECASE
)
_NO_CHANGE = re.compile(r"^none\.?\s*$", re.IGNORECASE | re.MULTILINE)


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
    """The insight to edit or remove, counted from 1 in the list that the reflection was shown."""
    text: str = ""
    matches: tuple[str, ...] = ()


def read_operations(reply: str, size: int, matches: tuple[str, ...]) -> list[Operation] | None:
    """The operations in a reflection on a memory of `size` insights.

    None if any of it is malformed or it is too large, since then none of it can be trusted.
    """
    visible = without_thinking(reply)
    if len(visible) > _LONGEST_REFLECTION:
        return None
    visible = _DECORATION.sub("", visible)
    lines = (" ".join(line.split()) for line in visible.splitlines())
    read = [_operation(line, size, matches) for line in lines if _ATTEMPT.match(line)]
    operations = [operation for operation in read if operation]
    if len(operations) < len(read):
        return None
    if len(operations) > MOST_OPERATIONS or not (operations or _NO_CHANGE.search(visible)):
        return None
    return operations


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
        words = _words(insight.text)
        shared = max((len(words & _words(entry.text)) for entry in changed), default=0)
        if shared <= _MOST_SHARED_WORDS * len(words) and len(changed) < MOST_INSIGHTS:
            changed.append(insight)
    return changed


def _operation(line: str, size: int, matches: tuple[str, ...]) -> Operation | None:
    found = _OPERATION.fullmatch(line)
    assert found is not None
    verb, number, text = found[1].lower(), int(found[2] or 0), found[3].strip()
    if verb == "add" and found[2]:
        return None
    if verb != "add" and not 1 <= number <= size:
        return None
    if verb == "remove":
        return Operation("remove", number)
    is_placeholder = _words(text) <= {"insight"}
    if is_placeholder or len(text) > LONGEST_INSIGHT or not text.isprintable():
        return None
    return Operation("add" if verb == "add" else "edit", number, text, matches)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
