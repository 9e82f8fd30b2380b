from dataclasses import dataclass, field
from itertools import product
from random import Random
from typing import NamedTuple

from pydantic import Field

from games.rules import Game, Kind, View, subject
from games.talk import TALK_RULES, Event, History, history_lines

RESOURCES = ("wood", "gold")
STARTING_STOCK = 10
_LARGEST_LOT = 5
_PASS, _ACCEPT, _FIRST_OFFER = range(3)


class Offer(NamedTuple):
    """A proposed trade: the proposer gives `give` of `resource` for `get` of the other."""

    resource: int
    give: int
    get: int

    def __str__(self) -> str:
        return (
            f"{self.give} {RESOURCES[self.resource]} for {self.get} {RESOURCES[1 - self.resource]}"
        )


_LOTS = range(1, _LARGEST_LOT + 1)
OFFERS = {
    action: Offer(*terms)
    for action, terms in enumerate(product(range(2), _LOTS, _LOTS), start=_FIRST_OFFER)
}


@dataclass(slots=True)
class NegotiationState:
    """A negotiation in progress: each seat's values and stock, and the open offer."""

    values: list[list[int]]
    stock: list[list[int]]
    turns_used: int = 0
    offer: Offer | None = None
    history: History = field(default_factory=History)


class Negotiation(Game[NegotiationState]):
    """Two players talk and trade two resources, which each values differently."""

    name = "negotiation"
    turns: int = Field(10, ge=2, le=100)

    @property
    def kind(self) -> Kind:
        return "zero-sum"

    @property
    def rules(self) -> str:
        return (
            f"Negotiation. Two players each start with {STARTING_STOCK} wood and {STARTING_STOCK} "
            "gold. Each has private values for them: one player prizes wood and the other gold. "
            f"They take {self.turns} turns in all. On a turn you may say something, and you make "
            "an offer to give some of one resource for some of the other, accept the standing "
            "offer, or pass. An offer stands for one turn only. In the end, the player whose "
            f"stock has gained more by their own values wins; equal gains draw. {TALK_RULES}"
        )

    @property
    def seats(self) -> int:
        return 2

    @property
    def action_count(self) -> int:
        return _FIRST_OFFER + len(OFFERS)

    @property
    def return_range(self) -> tuple[float, float]:
        return -1.0, 1.0

    def deal(self, chance: Random) -> NegotiationState:
        values = [[chance.randint(3, 7), chance.randint(13, 17)] for _ in range(2)]
        values[chance.randrange(2)].reverse()
        return NegotiationState(values, [[STARTING_STOCK] * 2 for _ in range(2)])

    def to_move(self, state: NegotiationState) -> int | None:
        return state.turns_used % 2 if state.turns_used < self.turns else None

    def may_talk(self, state: NegotiationState) -> bool:
        return True

    def moves(self, state: NegotiationState) -> dict[str, int]:
        own, other = state.stock[state.turns_used % 2], state.stock[1 - state.turns_used % 2]
        moves = {"pass": _PASS} | ({"accept": _ACCEPT} if state.offer else {})
        if state.turns_used + 1 < self.turns:  # Nobody could accept an offer on the last turn.
            for action, offer in OFFERS.items():
                if offer.give <= own[offer.resource] and offer.get <= other[1 - offer.resource]:
                    moves[f"offer {offer}"] = action
        return moves

    def apply(self, state: NegotiationState, action: int, message: str) -> None:
        seat = state.turns_used % 2
        state.history.say(seat, message)
        if action == _ACCEPT and (offer := state.offer):
            for resource, amount in (
                (offer.resource, offer.give),
                (1 - offer.resource, -offer.get),
            ):
                state.stock[seat][resource] += amount
                state.stock[1 - seat][resource] -= amount
        state.offer = OFFERS.get(action)
        kind = "offer" if state.offer else "accept" if action == _ACCEPT else "pass"
        state.history.add(kind, seat=seat, terms=state.offer and tuple(state.offer))
        state.turns_used += 1

    def returns(self, state: NegotiationState) -> list[float]:
        first, second = (_gain(*pair) for pair in zip(state.stock, state.values, strict=True))
        lead = (first > second) - (first < second) if self.to_move(state) is None else 0
        return [float(lead), float(-lead)]

    def view(self, state: NegotiationState, seat: int | None) -> View:
        return {
            "seat": seat,
            "turns_left": self.turns - state.turns_used,
            "values": [
                v.copy() if seat in (owner, None) else None for owner, v in enumerate(state.values)
            ],
            "stock": [stock.copy() for stock in state.stock],
            "offer": state.offer and list(state.offer),
            **state.history.seen_by(seat),
        }

    def render(self, view: View) -> str:
        seat = view["seat"]
        values, own, other = view["values"][seat], view["stock"][seat], view["stock"][1 - seat]
        return "\n".join(
            [
                f"You are Player {seat + 1}.",
                f"To you, one wood is worth {values[0]} and one gold {values[1]}.",
                *history_lines(view, describe),
                f"You have {own[0]} wood and {own[1]} gold, a gain of {_gain(own, values)}.",
                f"Player {2 - seat} has {other[0]} wood and {other[1]} gold.",
                f"Turns left: {view['turns_left']}.",
            ]
        )


def _gain(stock: list[int], values: list[int]) -> int:
    return sum((held - STARTING_STOCK) * value for held, value in zip(stock, values, strict=True))


def describe(event: Event, viewer: int) -> str:
    who = subject(event["seat"], viewer)
    if event["kind"] == "offer":
        return f"{who} offered to give {Offer(*event['terms'])}."
    return f"{who} {event['kind']}ed."
