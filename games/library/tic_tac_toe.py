from typing import Any

import pyspiel

from games.rules import View
from games.spiel import GameWithOpening, SpielState

CELLS = tuple(column + row for row in "123" for column in "abc")


class TicTacToe(GameWithOpening):
    """Tic-tac-toe on a 3 by 3 board."""

    name = "tic_tac_toe"

    @property
    def rules(self) -> str:
        return (
            "Tic-tac-toe. X and O take turns to mark an empty cell of a 3 by 3 board; X starts. "
            "Three marks in a row, column or diagonal win. A full board without them is a draw. "
            "A move is a column letter and a row number."
        )

    def load(self) -> Any:
        return pyspiel.load_game("tic_tac_toe")

    def moves(self, state: SpielState) -> dict[str, int]:
        return {CELLS[action]: action for action in state.spiel.legal_actions()}

    def role(self, state: SpielState, seat: int) -> str:
        return "XO"[seat]

    def view(self, state: SpielState, seat: int | None) -> View:
        return {"seat": seat, "board": state.spiel.to_string().upper().split()}

    def render(self, view: View) -> str:
        top, middle, bottom = map(" ".join, view["board"])
        return f"You are {'XO'[view['seat']]}.\n  a b c\n1 {top}\n2 {middle}\n3 {bottom}"
