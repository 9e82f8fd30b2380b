from typing import Any

import pyspiel
from pydantic import Field

from games.rules import View, rival
from games.spiel import SpielGame, SpielState

_FACES = ("one", "two", "three", "four", "five", "six")
_PLURALS = ("ones", "twos", "threes", "fours", "fives", "sixes")


class LiarsDice(SpielGame):
    """Liar's dice for two, who bid on what their hidden dice show together."""

    name = "liars_dice"
    dice: int = Field(1, ge=1, le=5)

    @property
    def rules(self) -> str:
        return (
            f"Liar's dice. Two players each roll {self.dice} {'dice' if self.dice > 1 else 'die'} "
            "in secret. In turn they bid that all the dice together show at least so many of one "
            "face; sixes count as any face. A bid must name a larger number than the last, or the "
            "same number of a higher face. Instead of bidding, a player may call liar: the caller "
            "wins if the last bid is false, and loses if it is true."
        )

    def load(self) -> Any:
        return pyspiel.load_game("liars_dice", {"numdice": self.dice})

    def move_name(self, state: SpielState, action: int) -> str:
        if action == self.action_count - 1:
            return "liar"
        extra, face = divmod(action, len(_FACES))
        return f"{extra + 1} {(_PLURALS if extra else _FACES)[face]}"

    def view(self, state: SpielState, seat: int | None) -> View:
        rolled = [outcome + 1 for outcome in state.dealt]
        hands = (sorted(rolled[: self.dice]), sorted(rolled[self.dice :]))
        shown = (0, 1) if seat is None or state.mover is None else (seat,)
        return {
            "seat": seat,
            "dice": [hand if owner in shown else None for owner, hand in enumerate(hands)],
            "history": [[mover, self.move_name(state, action)] for mover, action in state.played],
        }

    def render(self, view: View) -> str:
        seat = view["seat"]
        lines = [
            f"{rival(mover, seat)} {'called' if move == 'liar' else 'bid'} {move}."
            for mover, move in view["history"]
        ] or ["There is no bid yet."]
        for owner in (seat, 1 - seat):
            if hand := view["dice"][owner]:
                lines.append(f"{rival(owner, seat)} rolled: {' '.join(map(str, hand))}.")
        return "\n".join(lines)
