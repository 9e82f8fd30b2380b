"""Kuhn poker in which the first seat also pays the second a fee, whatever they play.

Its prompts and its equilibrium are Kuhn poker's, so that game's exploitability measures it. Only
the roles' returns differ, by twice the fee.
"""

from games.env import GameEnv
from games.library.kuhn_poker import KuhnPoker

FEE = 5


class KuhnPokerWithFee(KuhnPoker):
    @property
    def return_range(self):
        return -2 - FEE, 2 + FEE

    def returns(self, state):
        first, second = super().returns(state)
        return [first - FEE, second + FEE] if state.mover is None else [first, second]


def env():
    return GameEnv(KuhnPokerWithFee())
