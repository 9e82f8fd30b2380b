"""A Hanabi player with no conventions, so that it can partner anyone.

It plays what is sure to fit, hints at what a partner could play, and discards what it can spare.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from agents.types import Decision
from games.library.hanabi import copies

Card = tuple[str, int]
View = Mapping[str, Any]

_WORTH_A_LIFE = 0.6


def play(decision: Decision) -> str:
    view, legal = decision.view, decision.legal_moves
    tops, own = view["fireworks"], view["hands"][decision.seat]
    unseen = _unseen(view)

    def chance(held: View, test: Callable[[Card], bool]) -> float:
        options = {card: unseen[card] for card in _possible(held)}
        return sum(n for card, n in options.items() if test(card)) / sum(options.values())

    fits = [chance(held, lambda card: card[1] == tops[card[0]] + 1) for held in own]
    spare = [chance(held, lambda card: card[1] <= tops[card[0]]) for held in own]
    best_play = f"play {fits.index(max(fits)) + 1}"
    if max(fits) == 1:
        return best_play
    hints = [hint for hint in _useful_hints(view) if hint[1] in legal]
    if hints:
        return max(hints, key=lambda hint: hint[0])[1]
    if view["lives"] > 1 and (max(fits) >= _WORTH_A_LIFE or not view["deck"]):
        return best_play
    if "discard 1" in legal:
        # With nothing to go by, the card that hints have said least about, and then the oldest.
        slot = max(range(len(own)), key=lambda s: (spare[s] == 1, len(_possible(own[s])), spare[s]))
        return f"discard {slot + 1}"
    return decision.rng.choice([move for move in legal if move.startswith("hint")] or [best_play])


def _possible(held: View) -> list[Card]:
    return [(colour, rank) for colour in held["colours"] for rank in held["ranks"]]


def _unseen(view: View) -> Counter[Card]:
    """The cards that may be in the seat's own hand or in the deck."""
    left: Counter[Card] = Counter()
    for colour, top in view["fireworks"].items():
        for rank in range(1, view["ranks"] + 1):
            left[colour, rank] = copies(rank, view["ranks"]) - (rank <= top)
    left.subtract(map(tuple, view["discards"]))
    left.subtract((c["colour"], c["rank"]) for hand in view["hands"] for c in hand if c["colour"])
    return left


def _useful_hints(view: View) -> Iterator[tuple[float, str]]:
    """Hints that tell a partner more about a playable card, by how sure they would leave them."""
    tops, seats = view["fireworks"], len(view["hands"])

    def sureness(held: View) -> float:
        cards = _possible(held)
        return sum(rank == tops[colour] + 1 for colour, rank in cards) / len(cards)

    for partner in ((view["seat"] + step) % seats for step in range(1, seats)):
        hand = view["hands"][partner]
        if any(sureness(held) == 1 for held in hand):
            continue
        for held in hand:
            if held["rank"] == tops[held["colour"]] + 1:
                for known, name in (("rank", f"rank {held['rank']}"), ("colour", held["colour"])):
                    if len(held[f"{known}s"]) > 1:
                        told = {**held, f"{known}s": [held[known]]}
                        yield sureness(told), f"hint Player {partner + 1} {name}"
