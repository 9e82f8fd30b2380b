"""Elements as a tree. The browser builds it node by node, so no text is ever parsed as markup."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from arena.records import digest
from arena.safe_text import printable

_LONGEST_TEXT, _LONGEST_LABEL = 40_000, 64


class Node(NamedTuple):
    """An HTML element, with its attributes and children."""

    tag: str
    attributes: dict[str, str]
    children: list["Node | str"]


Content = Node | str | None | Iterable["Content"]


def el(selector: str, *content: Content, **attributes: object) -> Node:
    """`el("td.number", "3", data_move="a1")`. The tag is `div` unless the selector names one."""
    tag, *classes = selector.split(".")
    named = {k.replace("_", "-"): shown(str(v)) for k, v in attributes.items() if v is not None}
    if any(classes):
        named["class"] = " ".join(filter(None, classes))
    return Node(tag or "div", named, list(_flatten(content)))


def flags(**states: object) -> str:
    """The part of a selector for those classes that apply."""
    return "".join(f".{name}" for name, applies in states.items() if applies)


def shown(text: str) -> str:
    """Text made printable. An enormous one keeps both ends, since a reply's answer comes last."""
    if (excess := len(text) - _LONGEST_TEXT) > 0:
        half = _LONGEST_TEXT // 2
        text = f"{text[:half]}\n[{excess:,} characters left out]\n{text[-half:]}"
    return printable(text)


def label(name: str) -> str:
    """A name on one short line, which still tells it from every other name."""
    line = re.sub(r"\s+", " ", printable(name[: _LONGEST_LABEL + 1])).strip()
    if line == name and len(line) <= _LONGEST_LABEL:
        return line
    return f"{line[:_LONGEST_LABEL]}… #{digest(name)[:4]}"


def percent(share: float) -> str:
    """A share as a CSS percentage."""
    return f"{100 * min(1.0, max(0.0, share)):.1f}%"


def _flatten(content: Iterable[Content]) -> Iterator[Node | str]:
    for part in content:
        if isinstance(part, Node):
            yield part
        elif isinstance(part, str):
            yield shown(part)
        elif part is not None:
            yield from _flatten(part)
