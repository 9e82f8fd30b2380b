"""The map, with who owns each centre, the units, and the orders that the view has."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from math import dist
from typing import NamedTuple
from xml.etree import ElementTree

from arena.viewer.boards.scene import Scene, log
from arena.viewer.markup import Content, Node, el
from games.library.diplomacy import NO_BUILD, province
from games.rules import View

Point = tuple[float, float]
_UNIT_RADIUS = 24


class _Map(NamedTuple):
    """The geometry of the rules engine's own picture."""

    shapes: list[tuple[str, str, str]]
    """Each area's name, its kind and its outline."""
    places: dict[str, Point]
    """Where a unit stands in each province, and on each coast."""
    labels: list[Node]


def diplomacy(scene: Scene) -> Content:
    view, drawn = scene.view, _map()
    powers = [power.lower() for power in view["powers"]]
    owners = {centre: powers[seat] for seat, own in enumerate(view["centres"]) for centre in own}
    owners |= dict.fromkeys(view["free"], "free")
    areas = (el(f"path.{owners.get(name, kind)}", d=line) for name, kind, line in drawn.shapes)
    units = (_unit(unit, powers[seat]) for seat, own in enumerate(view["units"]) for unit in own)
    orders = (_arrow(order) for own in view["orders"] for order in own or ())
    picture = [el("g", areas, transform="translate(-195 -170)"), drawn.labels, orders, units]
    players = (
        scene.player(seat, el(f"small.power.{powers[seat]}", f"{power} {len(own)}"))
        for seat, (power, own) in enumerate(zip(view["powers"], view["centres"], strict=True))
    )
    return [
        el("b", view["phase"].capitalize()),
        el("svg.map", picture, viewBox="0 0 1835 1360", role="img", aria_label="The map"),
        el("small.muted", "Centres have their owner's colour, or are white. Dashes are support."),
        el(".row", players),
        log(_orders(view)),
        log(_letters(view)),
    ]


def _orders(view: View) -> Iterator[Content]:
    for seat, own in view["results"]:
        yield el("span.muted", f"{view['powers'][seat]} ordered {'; '.join(own)}")
    for power, own in zip(view["powers"], view["orders"], strict=True):
        if own:
            yield f"{power} orders {'; '.join(own)}"


def _letters(view: View) -> Iterator[Content]:
    for letter in view["events"]:
        sender, reader = view["powers"][letter["seat"]], view["powers"][letter["to"]]
        yield el(".bubble", el("small", f"{sender} to {reader}, {letter['at']}"), letter["text"])


def _unit(unit: str, power: str) -> Node:
    kind, place, *is_beaten = unit.split()
    x, y = (round(own - _UNIT_RADIUS * bool(is_beaten)) for own in _map().places[place])
    disc = el(f"circle.{power}", cx=x, cy=y, r=_UNIT_RADIUS)
    return el("g.unit" + ".beaten" * bool(is_beaten), disc, el("text", kind, x=x, y=y + 11))


def _arrow(order: str) -> Content:
    """From the unit to where it moves, or to what it helps."""
    words = order.removesuffix(" VIA").split()
    if order == NO_BUILD or len(words) < 4:
        return None
    start, end = (_map().places.get(w) or _map().places[province(w)] for w in (words[1], words[-1]))
    short = 1 - _UNIT_RADIUS / max(dist(start, end), _UNIT_RADIUS)
    x, y = (round(a + short * (b - a)) for a, b in zip(start, end, strict=True))
    line = el("line", x1=round(start[0]), y1=round(start[1]), x2=x, y2=y)
    return el("g.order" + ".help" * (words[2] in "SC"), line, el("circle", cx=x, cy=y, r=9))


@cache
def _map() -> _Map:
    root = ElementTree.fromstring((files("diplomacy") / "maps/svg/standard.svg").read_bytes())
    shapes = [
        (path.attrib["id"].lstrip("_").upper(), path.attrib["class"], _outline(path.attrib["d"]))
        for path in root.iterfind(".//{*}g[@id='MapLayer']/{*}path")
    ]
    places = {
        own.attrib["name"].upper().replace("-", "/"): (float(at["x"]) + 20, float(at["y"]) + 20)
        for own in root.iterfind(".//{*}PROVINCE")
        for at in (unit.attrib for unit in own.iterfind("{*}UNIT"))
    }
    texts = root.iterfind(".//{*}g[@id='BriefLabelLayer']/{*}text")
    return _Map(shapes, places, [el("text", t.text, x=t.get("x"), y=t.get("y")) for t in texts])


def _outline(path: str) -> str:
    """With lines for its curves, which makes a frame a third of the size."""
    return re.sub(r" C(?: [-\d.]+){4}", "", path)
