"""A panel's discussion as the text that a match keeps, in its reply's `reasoning`."""

import re
from collections.abc import Iterable

Section = tuple[str, str]
"""A heading, and the text under it."""

_TITLE = "The panel's discussion"
_INDENT = "    "


def write(sections: Iterable[Section]) -> str:
    """Only headings begin at the margin, so no member's text can pass for one."""
    lines = [_TITLE]
    for heading, text in sections:
        lines += [" ".join(heading.split()), *(_INDENT + line for line in text.splitlines())]
    return "\n".join(lines)


def read(reasoning: str | None) -> list[Section]:
    """The sections of a discussion; none if this is the reasoning of some other agent."""
    title, *lines = (reasoning or "").split("\n")
    if title != _TITLE or not lines or lines[0].startswith(_INDENT):
        return []
    sections: list[tuple[str, list[str]]] = []
    for line in lines:
        if line.startswith(_INDENT):
            sections[-1][1].append(line.removeprefix(_INDENT))
        else:
            sections.append((line, []))
    return [(heading, "\n".join(text)) for heading, text in sections]


def played_by(reasoning: str | None) -> str | None:
    """Who gave the reply that a panel's turn keeps, and so whose prompt it keeps."""
    if len(sections := read(reasoning)) < 2:
        return None
    voted = re.search(r"\(the reply of (.+?)\)$", sections[-1][1])
    return voted[1] if voted else sections[-2][0].partition(", ")[2]
