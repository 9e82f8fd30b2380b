"""Moving through a replay. surface.js brings the stepper's buttons, slider and keys to life."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from arena.analysis.prices import Price
from arena.records import Match, Turn
from arena.viewer.address import href, link
from arena.viewer.markup import Content, Node, el, flags, label
from arena.viewer.parts import seat_badge

_STRETCH = 400
"""The timeline of a longer match shows so many turns at a time."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where a reader is in a match, and as whom."""

    match: Match
    at: int
    """The number of turns that are over."""
    viewer: int | None
    """A seat, or None for the whole truth."""
    playing: bool

    def query(self, **changes: object) -> dict[str, Any]:
        seat = None if self.viewer is None else self.viewer + 1
        return {"match": self.match.id, "seat": seat, "turn": self.at + 1, **changes}


def stepper(place: Place) -> Node:
    last = len(place.match.turns) + 1
    ended = place.at + 1 == last
    playing = place.playing and not ended
    autoplay = place.query(autoplay=None if playing else 1, turn=1 if ended else place.at + 1)
    return el(
        ".stepper",
        el("button", "← Back", data_by=-1, disabled=None if place.at else ""),
        el("button", "Next →", data_by=1, disabled="" if ended else None),
        link("replay", "Pause" if playing else "Autoplay", look=".button", **autoplay),
        el("input", type="range", min=1, max=last, value=place.at + 1, aria_label="Turn"),
        el(".viewpoints", _viewpoints(place)),
        data_address=href("replay", **place.query(turn=None, autoplay=1 if playing else None)),
        data_playing="" if playing else None,
    )


def chips(place: Place, prices: Mapping[int, Price | None], open_moves: bool) -> Node:
    """A button for each turn. Unless `open_moves`, those of other seats are blank."""
    turns, start = place.match.turns, href("replay", **place.query(turn=None))

    def chip(at: int, *content: Content, look: str = "") -> Node:
        look += flags(current=at == place.at)
        return el(f"a.chip{look}", *content, href=f"{start}&turn={at + 1}", title=f"Turn {at + 1}")

    def played(at: int) -> Node:
        turn, price = turns[at], prices.get(at)
        if not open_moves and turn.seat != place.viewer:
            return chip(at, "·")
        mark = _blunder_mark(price) if price and price.blunder else None
        look = flags(blunder=mark, refused=turn.attempts[0].problem)
        return chip(at, seat_badge(turn.seat), _deed(turn), mark, look=look)

    first = min(place.at, len(turns) - 1) // _STRETCH * _STRETCH
    stop = min(first + _STRETCH, len(turns))
    return el(
        ".timeline.follow",
        chip(first - 1, "Earlier turns") if first else None,
        map(played, range(first, stop)),
        chip(stop, "Result" if stop == len(turns) else "Later turns"),
    )


def _viewpoints(place: Place) -> Iterator[Content]:
    def option(seat: int | None, *content: Content) -> Node:
        query = place.query(seat=None if seat is None else seat + 1)
        title = None if seat is None else f"As Player {seat + 1} saw it"
        look = f".chip{flags(chosen=seat == place.viewer)}"
        return link("replay", *content, look=look, title=title, **query)

    yield option(None, "The whole truth")
    yield el("span.muted", "or as seen by")
    yield from (option(seat, seat_badge(seat)) for seat in range(len(place.match.seats)))


def _deed(turn: Turn) -> str:
    if turn.move is not None:
        return label(turn.move)
    return "no move" if turn.message is None else "speaks" if turn.message else "silent"


def _blunder_mark(price: Price) -> Node:
    return el("b", f"?? better: {label(price.best)}{'' if price.exact else ' (est.)'}")
