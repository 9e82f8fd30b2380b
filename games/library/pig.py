import re
from typing import Any

import pyspiel
from pydantic import Field

from games.rules import View, rival
from games.spiel import SpielGame, SpielState

_MOVES = ("roll", "hold")
_LONGEST_GAME = 1000


class Pig(SpielGame):
    """Pig, a dice race in which each further roll risks the turn's points."""

    name = "pig"
    target: int = Field(100, ge=2, le=200)

    @property
    def rules(self) -> str:
        return (
            "Pig. On your turn, roll a die as often as you like. A 2 to 6 adds to your turn "
            "total; a 1 wipes the turn total out and ends your turn. Holding adds the turn total "
            f"to your score and ends your turn. The first to score {self.target} wins, and you "
            "must hold once that would win. After "
            f"{_LONGEST_GAME} moves the game is a draw."
        )

    def load(self) -> Any:
        return pyspiel.load_game("pig", {"winscore": self.target, "horizon": _LONGEST_GAME})

    def move_name(self, state: SpielState, action: int) -> str:
        return _MOVES[action]

    def view(self, state: SpielState, seat: int | None) -> View:
        first, second, total = map(int, re.findall(r"\d+", state.spiel.to_string())[:3])
        last = None
        if state.played:
            mover, held = state.played[-1]
            last = {"seat": mover, "roll": None if held else state.dealt[-1] + 1}
        return {"seat": seat, "scores": [first, second], "turn_total": total, "last": last}

    def render(self, view: View) -> str:
        seat, scores, last = view["seat"], view["scores"], view["last"]
        lines = [f"Your score: {scores[seat]}. Your opponent's score: {scores[1 - seat]}."]
        if last:
            did = f"rolled a {last['roll']}" if last["roll"] else "held"
            lines.append(f"{rival(last['seat'], seat)} {did}.")
        return "\n".join([*lines, f"Turn total: {view['turn_total']}."])
