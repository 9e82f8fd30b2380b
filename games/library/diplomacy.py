"""Diplomacy, adjudicated by the package `diplomacy`. That is optional, and under the AGPL."""

from collections import deque
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec
from random import Random
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from games.rules import Game, Kind, View
from games.talk import TALK_RULES, Event, History, spoken

NO_MESSAGE, NO_BUILD = "pass", "WAIVE"
CENTRES_TO_WIN, FIRST_YEAR = 18, 1901

_POWERS = {
    "standard": ("Austria", "England", "France", "Germany", "Italy", "Russia", "Turkey"),
    "france_austria": ("Austria", "France"),
    "germany_italy": ("Germany", "Italy"),
}
_MOST_ORDERS = 1024
"""Of one unit. A crowded sea gives a few hundred."""

Task = tuple[int, str]
"""A seat, and what it is asked for: `message`, `build`, `disband`, or the order of a province."""


@dataclass(slots=True)
class DiplomacyState:
    """A match in progress. The engine gets a phase's orders only when all of them are in."""

    engine: Any
    board: View = field(default_factory=dict)
    """What all seats see during this phase."""
    possible: dict[str, list[str]] = field(default_factory=dict)
    waiting: deque[Task] = field(default_factory=deque)
    orders: list[list[str]] = field(default_factory=list)
    history: History = field(default_factory=History)


class Diplomacy(Game[DiplomacyState]):
    """The great powers negotiate in private, and then all give their orders at once."""

    name = "diplomacy"
    map: Literal["standard", "france_austria", "germany_italy"] = "standard"
    years: int = Field(3, ge=1, le=30)
    messages: int = Field(1, ge=0, le=10)
    """How many a power may send before each spring's and each autumn's orders."""

    @staticmethod
    def is_installed() -> bool:
        return find_spec("diplomacy") is not None

    @model_validator(mode="after")
    def _has_its_engine(self) -> Self:
        if not self.is_installed():
            raise ValueError(
                "its rules are another package's, which is under the AGPL. Install that with "
                "pip install 'selfplay-arena[diplomacy]'"
            )
        return self

    @property
    def powers(self) -> tuple[str, ...]:
        return _POWERS[self.map]

    @property
    def kind(self) -> Kind:
        return "zero-sum"

    @property
    def rules(self) -> str:
        talk = (
            f" Before each spring's and autumn's orders, each power may write {self.messages} "
            f"private message{'s' * (self.messages > 1)}, which only the power that it names "
            f"reads. No promise binds. {TALK_RULES}"
        )
        return (
            f"Diplomacy, for {', '.join(self.powers)}. Each spring and autumn, every army (A) and "
            "fleet (F) gets one order. Orders stay secret until all are in, and then happen at "
            "once. 'A PAR H' holds, 'A PAR - BUR' moves, 'A MAR S A PAR - BUR' supports a move, "
            "'A MAR S A PAR' supports a hold, and 'F ENG C A LON - BRE' convoys an army that is "
            "ordered 'A LON - BRE VIA'. A province holds one unit. The side with more support gets "
            "it, and equal sides bounce. An attack on a supporter cuts its support. A beaten unit "
            "retreats (R) or disbands (D). After autumn you own the supply centres that you stand "
            "on, and keep the empty ones. You then build (B) in your free home centres, or "
            f"disband, to have a unit for each centre. Whoever owns {CENTRES_TO_WIN} centres wins "
            f"all. Otherwise the game ends after {FIRST_YEAR + self.years - 1}, and each power "
            f"scores its share of the centres that are owned.{talk * bool(self.messages)}"
        )

    @property
    def seats(self) -> int:
        return len(self.powers)

    @property
    def action_count(self) -> int:
        return _MOST_ORDERS

    @property
    def return_range(self) -> tuple[float, float]:
        return -1 / self.seats, 1 - 1 / self.seats

    @property
    def has_chance(self) -> bool:
        return False

    def deal(self, chance: Random) -> DiplomacyState:
        from diplomacy import Game as Engine

        name = "standard" if self.map == "standard" else f"standard_{self.map}"
        state = DiplomacyState(Engine(map_name=name))
        self._begin_phase(state, [])
        return state

    def to_move(self, state: DiplomacyState) -> int | None:
        return state.waiting[0][0] if state.waiting else None

    def may_talk(self, state: DiplomacyState) -> bool:
        return state.waiting[0][1] == "message"

    def moves(self, state: DiplomacyState) -> dict[str, int]:
        seat, task = state.waiting[0]
        if task == "message":
            others = (other for other in _alive(state.board) if other != seat)
            return {f"write to {self.powers[o]}": o for o in others} | {NO_MESSAGE: self.seats}
        return {order: action for action, order in enumerate(self._open_orders(state))}

    def apply(self, state: DiplomacyState, action: int, message: str) -> None:
        seat, task = state.waiting[0]
        if task != "message":
            state.orders[seat].append(self._open_orders(state)[action])
        elif action < self.seats and (text := spoken(message)):
            ends = seat, action
            state.history.add(
                "letter", ends, seat=seat, to=action, text=text, at=state.board["phase"]
            )
        state.waiting.popleft()
        if not state.waiting:
            self._resolve(state)

    def returns(self, state: DiplomacyState) -> list[float]:
        """A power's share of the win, less an equal share."""
        if state.waiting:
            return [0.0] * self.seats
        counts = [len(own) for own in state.board["centres"]]
        if max(counts) >= CENTRES_TO_WIN:
            counts = [int(count >= CENTRES_TO_WIN) for count in counts]
        return [count / sum(counts) - 1 / self.seats for count in counts]

    def role(self, state: DiplomacyState, seat: int) -> str:
        return self.powers[seat]

    def view(self, state: DiplomacyState, seat: int | None) -> View:
        orders = [own.copy() if seat in (by, None) else None for by, own in enumerate(state.orders)]
        is_asked = state.waiting and seat in (state.waiting[0][0], None)
        return {
            "seat": seat,
            **state.board,
            "orders": orders,
            "task": state.waiting[0][1] if is_asked else None,
            **state.history.seen_by(seat),
        }

    def render(self, view: View) -> str:
        seat = view["seat"]
        lines = [f"You are {self.powers[seat]}. It is {view['phase']}."]
        for power, units, centres in zip(self.powers, view["units"], view["centres"], strict=True):
            lines.append(f"{power}: units {_listed(units)}; centres {_listed(centres)}.")
        lines.append(f"Centres that nobody owns: {_listed(view['free'])}.")
        if view["results"]:
            lines.append("The last orders:")
            lines += [f"- {self.powers[by]}: {'; '.join(own)}" for by, own in view["results"]]
        if view["events"]:
            lines += ["Messages:", *(f"- {self._letter(each, seat)}" for each in view["events"])]
        if own := view["orders"][seat]:
            lines.append(f"Your orders so far: {'; '.join(own)}.")
        if task := view["task"]:
            asked = {
                "message": "Write to one power, or pass.",
                "build": "Build a unit, or waive that.",
                "disband": "Disband a unit.",
            }
            lines.append(asked.get(task, f"Order your unit in {task}."))
        return "\n".join(lines)

    def _letter(self, event: Event, viewer: int) -> str:
        sender, reader = ("you" if s == viewer else self.powers[s] for s in _ends(event))
        return f'In {event["at"]}, {sender} wrote to {reader}: "{event["text"]}"'

    @cached_property
    def _names(self) -> list[str]:
        """Of the powers, as the engine has them."""
        return [power.upper() for power in self.powers]

    def _open_orders(self, state: DiplomacyState) -> list[str]:
        """Sorted, since the engine lists them in another order in each process."""
        seat, task = state.waiting[0]
        if task not in ("build", "disband"):
            return sorted(state.possible[task])
        used = {province(order[2:]) for order in state.orders[seat] if order != NO_BUILD}
        places = set(state.engine.get_orderable_locations(self._names[seat])) - used
        return sorted({order for place in places for order in state.possible[place]})

    def _resolve(self, state: DiplomacyState) -> None:
        for name, orders in zip(self._names, state.orders, strict=True):
            state.engine.set_orders(name, orders)
        is_movement, outcomes = state.engine.phase_type == "M", state.engine.process().results

        def with_outcome(order: str) -> str:
            found = [own.message for own in outcomes.get(" ".join(order.split()[:2]), ())]
            return f"{order} ({', '.join(found)})" if any(found) else order

        # Retreats and builds are told together with the moves that led to them.
        results = [] if is_movement else state.board["results"].copy()
        results += [(by, (*map(with_outcome, own),)) for by, own in enumerate(state.orders) if own]
        self._begin_phase(state, results)

    def _begin_phase(self, state: DiplomacyState, results: list[Any]) -> None:
        engine, state.orders = state.engine, [[] for _ in self.powers]
        centres = [tuple(sorted(engine.get_centers(name))) for name in self._names]
        state.board = {
            "powers": self.powers,
            "phase": "the end",
            "units": [tuple(sorted(map(_unit, engine.get_units(name)))) for name in self._names],
            "centres": centres,
            "free": sorted(set(engine.map.scs).difference(*centres)),
            "results": results,
        }
        if engine.is_game_done:
            return
        season, year, kind = engine.phase.lower().split()
        last = FIRST_YEAR + self.years - 1
        if int(year) > last or (int(year) == last and kind == "adjustments"):
            return
        season = season.replace("fall", "autumn")
        state.board["phase"] = f"{season} {year}" + " (retreats)" * (kind == "retreats")
        state.possible = engine.get_all_possible_orders()
        if kind == "movement":
            state.waiting += [(seat, "message") for seat in _alive(state.board)] * self.messages
        for seat, name in enumerate(self._names):
            places = sorted(engine.get_orderable_locations(name))
            if kind == "adjustments":
                spare = len(centres[seat]) - len(state.board["units"][seat])
                places = ["build"] * min(spare, len(places)) + ["disband"] * -spare
            state.waiting += [(seat, task) for task in places]
        if not state.waiting:
            self._resolve(state)


def province(place: str) -> str:
    """`STP` for the coast `STP/SC`."""
    return place[:3]


@cache
def distances(unit: str, start: str) -> dict[str, int]:
    """In how many moves an army (`A`) or a fleet (`F`) reaches each province, without convoys."""
    from diplomacy import Map

    board, found, frontier = Map(), {start: 0}, deque([start])
    while frontier:
        here = frontier.popleft()
        for near in map(str.upper, board.abut_list(here, incl_no_coast=True)):
            if near not in found and board.abuts(unit, here, "-", near):
                found[near] = found[here] + 1
                frontier.append(near)
    return {province(place): moves for place, moves in reversed(found.items())}


def _unit(written: str) -> str:
    return f"{written[1:]} (beaten)" if written.startswith("*") else written


def _alive(board: View) -> list[int]:
    held = zip(board["units"], board["centres"], strict=True)
    return [seat for seat, (units, centres) in enumerate(held) if units or centres]


def _ends(letter: Event) -> tuple[int, int]:
    return letter["seat"], letter["to"]


def _listed(things: Any) -> str:
    return ", ".join(things) or "none"
