from typing import Any

import pyspiel

from games.library.kuhn_poker import CARDS, PAST_TENSE
from games.rules import View, rival
from games.spiel import SpielGame, SpielState

_UNOPENED, _FACING_BET = ("fold", "check", "bet"), ("fold", "call", "raise")
_BET_SIZES = (2, 4)


class LeducPoker(SpielGame):
    """Leduc poker: two players, six cards, one of them public, and two rounds of betting."""

    name = "leduc_poker"

    @property
    def rules(self) -> str:
        return (
            "Leduc poker. The deck has two Jacks, two Queens and two Kings. Two players each ante "
            "1 chip and get one private card. They bet, a public card is shown, and they bet "
            "again. A bet or raise is 2 chips in the first round and 4 in the second; a round has "
            "at most one bet and one raise. Unless one folds, a pair with the public card wins "
            "the pot, or else the higher card (King is highest); equal cards split it."
        )

    def load(self) -> Any:
        return pyspiel.load_game("leduc_poker")

    def moves(self, state: SpielState) -> dict[str, int]:
        names = _FACING_BET if state.played and state.played[-1][1] == 2 else _UNOPENED
        return {names[action]: action for action in state.spiel.legal_actions()}

    def view(self, state: SpielState, seat: int | None) -> View:
        rounds: list[list[list[Any]]] = [[]]
        stakes, names, move = [1, 1], _UNOPENED, ""
        for mover, action in state.played:
            move = names[action]
            rounds[-1].append([mover, move])
            if action:
                stakes[mover] = max(stakes) + (_BET_SIZES[len(rounds) - 1] if action == 2 else 0)
            names = _FACING_BET if action == 2 else _UNOPENED
            if action == 1 and len(rounds) == 1 and len(rounds[0]) > 1:
                rounds.append([])
        ranks = [CARDS[card // 2] for card in state.dealt]
        all_shown = seat is None or (state.mover is None and move != "fold")
        return {
            "seat": seat,
            "cards": [ranks[owner] if all_shown or owner == seat else None for owner in range(2)],
            "public_card": ranks[2] if len(ranks) > 2 else None,
            "rounds": rounds,
            "stakes": stakes,
        }

    def render(self, view: View) -> str:
        seat, cards, stakes = view["seat"], view["cards"], view["stakes"]
        lines = [f"You act {'second' if seat else 'first'} in each round."]
        for number, history in enumerate(view["rounds"], start=1):
            story = " ".join(f"{rival(mover, seat)} {PAST_TENSE[move]}." for mover, move in history)
            lines.append(f"Round {number}: {story or 'No moves yet.'}")
        lines.append(f"Chips in the pot: yours {stakes[seat]}, your opponent's {stakes[1 - seat]}.")
        if view["public_card"]:
            lines.append(f"Public card: {view['public_card']}.")
        lines.append(f"Your card: {cards[seat]}.")
        if cards[1 - seat]:
            lines.append(f"Your opponent's card: {cards[1 - seat]}.")
        return "\n".join(lines)
