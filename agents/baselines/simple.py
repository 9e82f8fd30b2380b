"""Uniform random play and equilibrium play."""

from collections.abc import Sequence

from agents.settings import Baseline
from agents.types import Decision, Reply, sample
from games import GameInfo, equilibrium
from games.solvers import is_solved


class RandomAgent(Baseline):
    """Plays each legal move with equal probability."""

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [
            Reply(
                decision.rng.choice(decision.legal_moves),
                probabilities=dict.fromkeys(decision.legal_moves, 1 / len(decision.legal_moves)),
            )
            for decision in decisions
        ]


class NashAgent(Baseline):
    """Samples from an equilibrium of a solved game."""

    def refusal(self, game: GameInfo) -> str | None:
        return None if is_solved(game.spec) else "it knows equilibria of Kuhn and Leduc poker only"

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [sample(equilibrium(d.game)[d.text], d.rng) for d in decisions]
