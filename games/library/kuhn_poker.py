from typing import Any

import pyspiel

from games.rules import View, rival
from games.spiel import SpielGame, SpielState

CARDS = ("Jack", "Queen", "King")
_UNOPENED, _FACING_BET = ("check", "bet"), ("fold", "call")
_OPENINGS, _ANSWERS = {"check": 0, "bet": 1}, {"fold": 0, "call": 1}
PAST_TENSE = {
    "check": "checked",
    "bet": "bet",
    "fold": "folded",
    "call": "called",
    "raise": "raised",
}


class KuhnPoker(SpielGame):
    """Kuhn poker: two players, three cards and one round of betting."""

    name = "kuhn_poker"

    @property
    def rules(self) -> str:
        return (
            "Kuhn poker. Two players each ante 1 chip and get one card from a deck of three: "
            "Jack, Queen, King (highest). In turn they check or bet 1 chip; facing a bet, they "
            "fold or call. Unless one folds, the higher card wins the pot."
        )

    def load(self) -> Any:
        return pyspiel.load_game("kuhn_poker")

    def moves(self, state: SpielState) -> dict[str, int]:
        return _ANSWERS if state.played and state.played[-1][1] else _OPENINGS

    def view(self, state: SpielState, seat: int | None) -> View:
        history, names = [], _UNOPENED
        for mover, action in state.played:
            history.append([mover, names[action]])
            if action:
                names = _FACING_BET
        all_shown = seat is None or (state.mover is None and history[-1][1] != "fold")
        first, second = state.dealt
        cards = [
            CARDS[first] if all_shown or seat == 0 else None,
            CARDS[second] if all_shown or seat == 1 else None,
        ]
        return {"seat": seat, "cards": cards, "history": history}

    def render(self, view: View) -> str:
        seat, cards, story = view["seat"], view["cards"], ""
        for mover, move in view["history"]:
            story += f"{rival(mover, seat)} {PAST_TENSE[move]}. "
        story = story or ("You act second. " if seat else "You act first. ")
        shown = f" Your opponent's card: {cards[1 - seat]}." if cards[1 - seat] else ""
        return f"{story}Your card: {cards[seat]}.{shown}"
