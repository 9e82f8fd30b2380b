from itertools import product
from typing import Any

import pyspiel

from games.rules import View, subject
from games.spiel import SpielGame, SpielState

CARDS = ("red", "blue")
MOVES = ("left", "middle", "right")


class TinyHanabi(SpielGame):
    """A cooperative game of two moves, in which the first can signal a private card."""

    name = "tiny_hanabi"

    @property
    def rules(self) -> str:
        tables = [
            f"Cards {CARDS[first]}, {CARDS[second]}: "
            + " / ".join(
                " ".join(f"{self._score(first, second, move, answer):g}" for answer in range(3))
                for move in range(3)
            )
            for first, second in product(range(2), repeat=2)
        ]
        return (
            "Tiny Hanabi. Two partners share one score. Each sees only their own card, red or "
            "blue. Player 1 picks left, middle or right; Player 2 sees that and picks too. "
            "Scores, by Player 1's and Player 2's cards, with one group for each pick of "
            "Player 1 and in it one number for each pick of Player 2:\n" + "\n".join(tables)
        )

    def load(self) -> Any:
        return pyspiel.load_game("tiny_hanabi")

    def move_name(self, state: SpielState, action: int) -> str:
        return MOVES[action]

    def view(self, state: SpielState, seat: int | None) -> View:
        cards = [CARDS[c] if seat in (owner, None) else None for owner, c in enumerate(state.dealt)]
        history = [[mover, MOVES[action]] for mover, action in state.played]
        return {"seat": seat, "cards": cards, "history": history}

    def render(self, view: View) -> str:
        seat = view["seat"]
        story = [f"{subject(mover, seat)} picked {move}." for mover, move in view["history"]]
        return " ".join(
            [f"You are Player {seat + 1}.", *story, f"Your card: {view['cards'][seat]}."]
        )

    def _score(self, *history: int) -> float:
        state = self.spiel.new_initial_state()
        for action in history:
            state.apply_action(action)
        return state.returns()[0]
