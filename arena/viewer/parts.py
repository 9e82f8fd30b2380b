"""Pieces that several pages are made of."""

import re
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

from arena.reports.boards import signed
from arena.viewer.markup import Content, Node, el, flags, percent, short_labels, whole_label

NAME_WIDTH = 44
_INTERVAL = re.compile(r"\[[-+\d.%]+, [-+\d.%]+\]$")
"""In a narrow table, the interval that ends a cell moves below its value."""
_agents: ContextVar[tuple[str, ...]] = ContextVar("agents", default=())


def section(title: str, *content: Content, about: str | None = None, links: str = "") -> Node:
    """A titled part of a page. `links` says where its links lead, which a published site omits."""
    hint = el("span.links", f" {links}") if links else None
    return el("section", el("h3", title), about and el("p.muted", about, hint), *content)


def table(header: Sequence[Content], rows: Iterable[Iterable[Content]], look: str = "") -> Node:
    def cell(content: Content) -> Node:
        if isinstance(content, str) and (interval := _INTERVAL.search(content)):
            content = [content[: interval.start()], el("span.interval", interval[0])]
        return content if isinstance(content, Node) and content.tag == "td" else el("td", content)

    head = el("thead", el("tr", (el("th", title) for title in header)))
    body = el("tbody", (el("tr", map(cell, row)) for row in rows))
    return el(f".scroll{look}", el("table", head, body))


def notes(lines: Iterable[str]) -> Node:
    return el("ul.notes", (el("li", line) for line in lines))


def tell_apart(agents: Iterable[str]) -> None:
    """Name the agents of the page that is being drawn, so that `name` keeps what differs."""
    _agents.set(tuple(agents))


def short_name(agent: str, width: int = NAME_WIDTH) -> str:
    among = _agents.get()
    return short_labels(among if agent in among else (agent,), width)[agent]


def name(agent: str, width: int = NAME_WIDTH) -> Node:
    return el("span.name", short_name(agent, width), title=whole_label(agent))


def text_block(text: str) -> Node:
    return el("pre", text)


def bar(shares: Iterable[tuple[str, float, str]]) -> Node:
    """Stretches side by side: the class, the share of the whole width and the text of each."""
    return el(
        ".bar",
        (
            el(
                f".{look}",
                el("span", text) if text else None,
                style=f"width:{percent(share)}",
                title=text,
            )
            for look, share, text in shares
            if share > 0
        ),
    )


def legend(entries: Iterable[tuple[str, str]]) -> Node:
    return el(".legend", (el("span", el(f"i.{look}"), text) for look, text in entries))


def whisker(value: float, interval: Sequence[float] | None, low: float, high: float) -> Node:
    """A value and its interval on a scale from `low` to `high`."""
    span = (high - low) or 1.0
    start, end = ((bound - low) / span for bound in interval or (value, value))
    return el(
        ".whisker",
        el(".zero", style=f"left:{percent(-low / span)}") if low < 0 < high else None,
        el(".range", style=f"left:{percent(start)};width:{percent(end - start)}"),
        el(".point", style=f"left:{percent((value - low) / span)}"),
    )


def payoff(value: float) -> Node:
    return el(f"b{flags(gain=value > 0, loss=value < 0)}", signed(value))


def seat_badge(seat: int) -> Node:
    return el(f"span.badge.seat{seat % 12}", str(seat + 1), title=f"Player {seat + 1}")


def seated(seat: int, agent: str, *extra: Content, width: int = NAME_WIDTH) -> Node:
    return el("span.who", seat_badge(seat), name(agent, width), *extra)


def lineup(seats: Sequence[str], returns: Sequence[float]) -> Node:
    """Each seat's agent, with its return if the match has returns."""
    paid = dict(enumerate(map(payoff, returns)))
    return el(".seats", (seated(seat, agent, paid.get(seat)) for seat, agent in enumerate(seats)))


def facts(pairs: Iterable[tuple[str, str]]) -> Node:
    return el(".facts", (el("span", el("small", title), value) for title, value in pairs))


def folded(title: str, *content: Content, unfolded: bool = False) -> Node:
    return el("details", el("summary", title), *content, open="" if unfolded else None)
