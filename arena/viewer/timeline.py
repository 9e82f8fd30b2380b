"""Moving through a replay. surface.js brings the stepper's buttons, slider and keys to life."""

import math
from collections.abc import Iterator, Mapping

from arena.analysis.prices import Price
from arena.records import Turn
from arena.viewer.address import href, link
from arena.viewer.markup import Content, Node, el, flags, label
from arena.viewer.parts import seat_badge
from arena.viewer.place import Place

_STRETCH = 400
"""The timeline of a longer match shows so many frames at a time."""


def stepper(place: Place) -> Node:
    number, playing = place.number, place.playing and not place.ended
    autoplay = place.query(autoplay=None if playing else 1)
    autoplay[place.key] = 1 if place.ended else math.floor(number)
    return el(
        ".stepper",
        el("button", "← Back", data_by=-1, disabled=None if place.at else ""),
        el("button", "Next →", data_by=1, disabled="" if place.ended else None),
        link("replay", "Pause" if playing else "Autoplay", look=".button", **autoplay),
        el("input", type="range", min=1, max=len(place.frames), value=number, aria_label="Turn"),
        el(".viewpoints", _viewpoints(place)),
        data_address=href("replay", **place.query(autoplay=1 if playing else None)),
        data_key=place.key,
        data_playing="" if playing else None,
    )


def chips(place: Place, prices: Mapping[int, Price | None], stretch: int = _STRETCH) -> Node:
    """A button for each frame."""
    frames, start = place.frames, f"{href('replay', **place.query())}&{place.key}="

    def chip(index: int, *content: Content, look: str = "") -> Node:
        look += flags(current=frames[index] == place.at)
        title = f"{place.key.capitalize()} {index + 1}"
        return el(f"a.chip{look}", *content, href=f"{start}{index + 1}", title=title)

    def played(index: int) -> Node:
        turn, price = place.match.turns[frames[index]], prices.get(frames[index])
        is_own = place.viewer in (None, turn.seat)
        if place.has_secrets and not is_own:
            return chip(index, "The deal")
        mark = _blunder_mark(price) if price and price.blunder else None
        look = flags(blunder=mark, refused=is_own and turn.attempts[0].problem)
        return chip(index, seat_badge(turn.seat), _deed(turn), mark, look=look)

    result = len(frames) - 1
    first = min(math.floor(place.number) - 1, result - 1) // stretch * stretch
    stop = min(first + stretch, result)
    return el(
        ".timeline.follow",
        chip(first - 1, "Earlier turns") if first else None,
        map(played, range(first, stop)),
        chip(stop, "Result" if stop == result else "Later turns"),
    )


def _viewpoints(place: Place) -> Iterator[Content]:
    def option(seat: int | None, *content: Content) -> Node:
        title = None if seat is None else f"As Player {seat + 1} saw it"
        look = f".chip{flags(chosen=seat == place.viewer)}"
        return link("replay", *content, look=look, title=title, **place.seen_by(seat))

    yield option(None, "The whole truth")
    yield el("span.muted", "or as seen by")
    yield from (option(seat, seat_badge(seat)) for seat in range(len(place.match.seats)))


def _deed(turn: Turn) -> str:
    if turn.move is not None:
        return label(turn.move)
    return "no move" if turn.message is None else "speaks" if turn.message else "silent"


def _blunder_mark(price: Price) -> Node:
    return el("b", f"?? better: {label(price.best)}{'' if price.exact else ' (est.)'}")
