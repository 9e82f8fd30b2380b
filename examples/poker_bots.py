"""Agents of your own. Try: arena play kuhn_poker py:examples/poker_bots.py:KingOnly nash"""

from agents import Decision


class AlwaysBet:
    """Wins most hands against the equilibrium, and loses chips."""

    def act(self, decisions: list[Decision]) -> list[str]:
        return ["bet" if "bet" in decision.legal_moves else "call" for decision in decisions]


class KingOnly:
    """Puts chips in with the King alone. `py:...:KingOnly,bluff=0.2` also bets with others."""

    def __init__(self, bluff: float = 0.0) -> None:
        self.bluff = bluff

    def act(self, decisions: list[Decision]) -> list[str]:
        return [self.choose(decision) for decision in decisions]

    def choose(self, decision: Decision) -> str:
        passive, active = decision.legal_moves
        bluffing = active == "bet" and decision.rng.random() < self.bluff
        return active if decision.view["cards"][decision.seat] == "King" or bluffing else passive
