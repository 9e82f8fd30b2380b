"""A greedy Diplomacy player. It heads for the nearest centre that it lacks, and never writes."""

from collections.abc import Mapping
from typing import Any
from zlib import crc32

from agents.types import Decision
from games.library.diplomacy import NO_BUILD, NO_MESSAGE, distances, province

_OUT_OF_REACH = 20


def play(decision: Decision) -> str:
    if decision.talk:
        return NO_MESSAGE
    view = decision.view

    def rank(order: str) -> tuple[float, int]:
        # Ties fall differently in each phase, or two units would bounce for ever.
        return _worth(order, view), crc32(f"{view['phase']} {order}".encode())

    return max(decision.legal_moves, key=rank)


def _worth(order: str, view: Mapping[str, Any]) -> float:
    """Mostly minus the number of moves from where the order leaves its unit to a wanted centre."""
    if order == NO_BUILD or order.endswith("VIA"):
        return -2 * _OUT_OF_REACH
    seat, (unit, place, verb, *rest) = view["seat"], order.split()
    given = view["orders"][seat]
    claimed = {province(_destination(own)) for own in given}
    held = {province(own[2:]): by for by, units in enumerate(view["units"]) for own in units}
    wanted = set(view["free"]).union(*view["centres"]) - {*view["centres"][seat], *claimed}
    there = _destination(order)
    way = min((distances(unit, there).get(centre, _OUT_OF_REACH) for centre in wanted), default=0)
    if verb == "D":  # In winter, the farthest unit goes. A beaten one retreats if it can.
        return way - 4 * _OUT_OF_REACH
    if verb == "S" and " ".join(rest) in given and "-" in rest and province(rest[-1]) in held:
        return 0.2 if province(place) in wanted else -0.2
    if province(there) in claimed or verb in "SC":
        return -2 * _OUT_OF_REACH
    is_blocked = verb == "-" and province(there) in held
    is_own = is_blocked and held[province(there)] == seat
    return -way - 0.5 * is_blocked - is_own


def _destination(order: str) -> str:
    """Where an order's unit is meant to end."""
    _, place, verb, *rest = (order if order != NO_BUILD else "A none H").split()
    return rest[0] if verb in ("-", "R") else place
