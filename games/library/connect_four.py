from typing import Any

import pyspiel

from games.rules import View
from games.spiel import GameWithOpening, SpielState


class ConnectFour(GameWithOpening):
    """Connect four on 7 columns and 6 rows."""

    name = "connect_four"

    @property
    def rules(self) -> str:
        return (
            "Connect four. X and O take turns to drop a piece into one of 7 columns, where it "
            "falls to the lowest empty of 6 rows; X starts. Four pieces in a row, column or "
            "diagonal win. A full board without them is a draw. A move is a column's number."
        )

    def load(self) -> Any:
        return pyspiel.load_game("connect_four")

    def move_name(self, state: SpielState, action: int) -> str:
        return str(action + 1)

    def role(self, state: SpielState, seat: int) -> str:
        return "XO"[seat]

    def view(self, state: SpielState, seat: int | None) -> View:
        return {"seat": seat, "board": state.spiel.to_string().upper().split()}

    def render(self, view: View) -> str:
        rows = map(" ".join, ["1234567", *view["board"]])
        return "\n".join([f"You are {'XO'[view['seat']]}.", *rows])
