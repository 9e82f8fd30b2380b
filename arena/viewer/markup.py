"""Elements as a tree. The browser builds it node by node, so no text is ever parsed as markup."""

import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

from arena.records import digest
from arena.reports.names import short_names
from arena.safe_text import printable
from arena.standings.game_names import with_shown_names

_LONGEST_TEXT, _LONGEST_LABEL, _LONGEST_NAME = 40_000, 64, 400
_games: ContextVar[tuple[str, ...]] = ContextVar("games", default=())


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


def name_games(specs: Iterable[str]) -> None:
    """Name the games of the page that is being drawn, so that no text has a spec's credential."""
    _games.set(tuple(specs))


def shown(text: str) -> str:
    """Text made printable. An enormous one keeps both ends, since a reply's answer comes last."""
    text = with_shown_names(text, _games.get())
    if (excess := len(text) - _LONGEST_TEXT) > 0:
        half = _LONGEST_TEXT // 2
        text = f"{text[:half]}\n[{excess:,} characters left out]\n{text[-half:]}"
    return printable(text)


def label(name: str, longest: int = _LONGEST_LABEL) -> str:
    """A name on one line, which still tells it from every other name. Addresses use these."""
    name = with_shown_names(name, _games.get())
    line = re.sub(r"\s+", " ", printable(name[: longest + 1])).strip()
    if line == name and len(line) <= longest:
        return line
    return f"{line[:longest]}… #{digest(name)[:4]}"


def is_whole(name_label: str) -> bool:
    """Whether a label is short enough to have lost nothing of its name."""
    return len(name_label) <= _LONGEST_LABEL


def whole_label(name: str) -> str:
    """A name on one line, cut only if it is enormous."""
    return label(name, _LONGEST_NAME)


@lru_cache(maxsize=64)
def short_labels(names: tuple[str, ...], width: int) -> dict[str, str]:
    """For a reader, each name in `width` characters that keep what sets it apart."""
    lines = {name: whole_label(name) for name in names}
    short = short_names(lines.values(), width)
    return {name: short[line] for name, line in lines.items()}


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
