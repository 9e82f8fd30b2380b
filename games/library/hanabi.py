import re
from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import pyspiel
from pydantic import Field

from games.rules import View, player, subject
from games.spiel import SpielGame, SpielState

COLOURS = {"R": "red", "Y": "yellow", "G": "green", "W": "white", "B": "blue"}
WINDOW = 10
_CARD_LINE = re.compile(r"(\w)(\w) \|\| \w\w\|([A-Z]*)(\d*)")


class Size(NamedTuple):
    """The numbers that set one variant of Hanabi apart from another."""

    players: int
    colours: int
    ranks: int
    hand: int
    hints: int
    lives: int


def copies(rank: int, ranks: int) -> int:
    """How many cards of a rank each colour has."""
    return 3 if rank == 1 else 1 if rank == ranks else 2


class HanabiGame(SpielGame):
    """Hanabi of any size: a team plays cards in order, and nobody sees their own hand."""

    @property
    @abstractmethod
    def size(self) -> Size: ...

    @property
    def rules(self) -> str:
        size = self.size
        colours = ", ".join(list(COLOURS.values())[: size.colours])
        deck = " ".join(
            str(r) for r in range(1, size.ranks + 1) for _ in range(copies(r, size.ranks))
        )
        return (
            f"Hanabi. {size.players} partners build one firework in each colour ({colours}) by "
            f"playing its cards in order from 1 to {size.ranks}. Each colour has the cards {deck}. "
            f"Each player holds {size.hand} cards and sees every hand but their own. A turn is "
            "one of three things. Play a card: if it is not the next of its colour, it is lost "
            "and so is a life. Discard a card: that wins a hint token back, and is not allowed "
            f"with all {size.hints} in stock. Or spend a token on a hint, which shows a partner "
            "all their cards of one colour or one rank. Finishing a firework wins a token back. "
            "A card that leaves a hand is replaced at the end of it, so card 1 is the oldest. "
            "Once the deck is empty, everyone has one more turn. The shared score is the number "
            f"of cards in the fireworks, or 0 if all {size.lives} lives are lost."
        )

    @property
    def symmetries(self) -> tuple[tuple[str, ...], ...]:
        return (tuple(COLOURS.values())[: self.size.colours],)

    def in_usual_order(self, view: View) -> View:
        (colours,) = self.symmetries
        for card in (card for hand in view["hands"] for card in hand):
            card["colours"].sort(key=colours.index)
        fireworks = {colour: view["fireworks"][colour] for colour in colours}
        return view | {"fireworks": fireworks, "discards": sorted(view["discards"])}

    def load(self) -> Any:
        keys = (
            "players",
            "colors",
            "ranks",
            "hand_size",
            "max_information_tokens",
            "max_life_tokens",
        )
        return pyspiel.load_game("hanabi", dict(zip(keys, self.size, strict=True)))

    def move_name(self, state: SpielState, action: int) -> str:
        if (name := self._names.get(key := (state.mover, action))) is None:
            move = self._move(state, action)
            is_hint = move["kind"] == "hint"
            name = (
                hint_name(move["to"], move["about"])
                if is_hint
                else f"{move['kind']} {move['slot'] + 1}"
            )
            self._names[key] = name
        return name

    @cached_property
    def _names(self) -> dict[object, str]:
        return {}

    def apply(self, state: SpielState, action: int, message: str) -> None:
        move, before = self._move(state, action), self._table(state, None)
        super().apply(state, action, message)
        if move["kind"] == "hint":
            cards = enumerate(before["hands"][move["to"]])
            fits = (slot for slot, card in cards if move["about"] in (card["colour"], card["rank"]))
            move["slots"] = tuple(fits)
        else:
            card = before["hands"][move["seat"]][move["slot"]]
            fitted = before["fireworks"][card["colour"]] == card["rank"] - 1
            move |= {"colour": card["colour"], "rank": card["rank"], "fitted": fitted}
        state.notes.append(move)

    def role(self, state: SpielState, seat: int) -> str:
        return f"player {seat + 1}"

    def view(self, state: SpielState, seat: int | None) -> View:
        history = [move.copy() for move in state.notes[0 if seat is None else -WINDOW :]]
        return {
            "seat": seat,
            "ranks": self.size.ranks,
            **self._table(state, seat),
            "history": history,
        }

    def render(self, view: View) -> str:
        seat, size = view["seat"], self.size
        fireworks = ", ".join(f"{colour} {top}" for colour, top in view["fireworks"].items())
        discards = ", ".join(f"{colour} {rank}" for colour, rank in view["discards"])
        lines = [
            f"You are Player {seat + 1}.",
            f"Fireworks: {fireworks}.",
            "Lives: {lives}. Hint tokens: {hints}. Cards in the deck: {deck}.".format_map(view),
            f"Discarded or lost: {discards or 'nothing'}.",
        ]
        if view["history"]:
            lines += ["Latest moves:", *(f"- {told(move, seat)}" for move in view["history"])]
        for owner in (*range(seat + 1, self.seats), *range(seat + 1)):
            holder = "Your hand" if owner == seat else f"Player {owner + 1}'s hand"
            lines.append(f"{holder}, with what hints tell {'you' if owner == seat else 'them'}:")
            for slot, card in enumerate(view["hands"][owner], start=1):
                face = f"{card['colour']} {card['rank']}" if card["colour"] else "hidden"
                colours = _any_of(card["colours"], size.colours, "colour")
                ranks = _any_of(card["ranks"], size.ranks, "rank")
                lines.append(f"- card {slot}: {face} ({colours}; {ranks})")
        return "\n".join(lines)

    def _move(self, state: SpielState, action: int) -> dict[str, Any]:
        verb, *words = state.spiel.action_to_string(state.mover, action).strip("()").split()
        if verb != "Reveal":
            return {"seat": state.mover, "kind": verb.lower(), "slot": int(words[0])}
        _, offset, _, value = words
        target = (state.spiel.current_player() + int(offset)) % self.seats
        return {
            "seat": state.mover,
            "kind": "hint",
            "to": target,
            "about": COLOURS.get(value) or int(value),
        }

    def _table(self, state: SpielState, seat: int | None) -> View:
        """OpenSpiel's text, read back. A seat's observation lists the hands from that seat on."""
        text = state.spiel.to_string() if seat is None else state.spiel.observation_string(seat)
        head, _, rest = text.partition("Hands:")
        held, _, tail = rest.partition("Deck size:")
        hands = [
            [_card(*line) for line in _CARD_LINE.findall(hand)] for hand in held.split("-----")
        ]
        lives, hints = map(int, re.findall(r"tokens: (\d+)", head))
        back = -(seat or 0)
        return {
            "lives": lives,
            "hints": hints,
            "deck": int(tail.split()[0]),
            "fireworks": {COLOURS[c]: int(top) for c, top in re.findall(r"\b([A-Z])(\d)", head)},
            "discards": sorted([COLOURS[c], int(r)] for c, r in re.findall(r"\b([A-Z])(\d)", tail)),
            "hands": hands[back:] + hands[:back],
        }


class Hanabi(HanabiGame):
    """The full game of Hanabi, with five colours and five ranks."""

    name = "hanabi"
    players: int = Field(2, ge=2, le=5)

    @property
    def size(self) -> Size:
        return Size(self.players, 5, 5, 5 if self.players < 4 else 4, 8, 3)


class MiniHanabi(HanabiGame):
    """Hanabi for two, with two colours and two ranks."""

    name = "mini_hanabi"

    @property
    def size(self) -> Size:
        return Size(2, 2, 2, 3, 3, 3)


class SimpleHanabi(HanabiGame):
    """Hanabi for two, with three colours and two ranks."""

    name = "simple_hanabi"

    @property
    def size(self) -> Size:
        return Size(2, 3, 2, 5, 8, 3)


def _card(colour: str, rank: str, colours: str, ranks: str) -> dict[str, Any]:
    return {
        "colour": COLOURS.get(colour),
        "rank": None if rank == "X" else int(rank),
        "colours": [*map(COLOURS.get, colours)],
        "ranks": [*map(int, ranks)],
    }


def _any_of(possible: list[Any], total: int, what: str) -> str:
    return f"any {what}" if len(possible) == total else f"{what} {' or '.join(map(str, possible))}"


def hint_name(receiver: int, about: str | int) -> str:
    return f"hint Player {receiver + 1} {_hinted(about)}"


def _hinted(about: str | int) -> str:
    return about if isinstance(about, str) else f"rank {about}"


def told(move: dict[str, Any], viewer: int) -> str:
    who = subject(move["seat"], viewer)
    if move["kind"] == "hint":
        slots = ", ".join(str(slot + 1) for slot in move["slots"])
        receiver = player(move["to"], viewer)
        return f"{who} hinted {_hinted(move['about'])} to {receiver} (at that time, card {slots})."
    card = f"card {move['slot'] + 1}, {move['colour']} {move['rank']}"
    if move["kind"] == "discard":
        return f"{who} discarded {card}."
    return f"{who} played {card}{'' if move['fitted'] else ', which cost a life'}."
