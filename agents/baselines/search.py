"""Tree search. It reads the whole state, so it plays only games that hide none of it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyspiel
from pydantic import Field

from agents.settings import Baseline
from agents.types import Decision, Reply, sample
from games import GameInfo
from games.registry import definition
from games.search import Minimax, is_small
from games.spiel import SpielGame

_EXPLORATION, _MEMORY_MB = 2.0, 1000


def _searchable(game: GameInfo) -> Any:
    """The OpenSpiel game if search is fair in it, and otherwise the reason as text."""
    rules = definition(game.spec)
    if not game.perfect_information:
        return "search would see cards or moves that the rules hide"
    return rules.spiel if isinstance(rules, SpielGame) else "it searches OpenSpiel's games only"


class MctsAgent(Baseline):
    """Monte Carlo tree search with random rollouts."""

    argument = "simulations"

    simulations: int = Field(1000, ge=2, le=1_000_000)

    def refusal(self, game: GameInfo) -> str | None:
        if isinstance(spiel := _searchable(game), str):
            return spiel
        if spiel.get_type().reward_model != pyspiel.GameType.RewardModel.TERMINAL:
            return "it needs a game that pays only at the end"
        return None

    def act(self, decisions: Sequence[Decision]) -> list[str]:
        return [self._search(decision) for decision in decisions]

    def _search(self, decision: Decision) -> str:
        state, seed = decision.state, decision.rng.getrandbits(31)
        rollouts = pyspiel.RandomRolloutEvaluator(1, seed)
        bot = pyspiel.MCTSBot(
            state.get_game(),
            rollouts,
            _EXPLORATION,
            self.simulations,
            _MEMORY_MB,
            True,
            seed,
            False,
        )
        return decision.legal_moves[decision.actions.index(bot.step(state))]


class MinimaxAgent(Baseline):
    """Minimax search, which plays each of the best moves with equal probability."""

    argument = "depth"

    depth: int | None = Field(None, ge=1, le=20)

    def refusal(self, game: GameInfo) -> str | None:
        if isinstance(spiel := _searchable(game), str):
            return spiel
        has_dice = spiel.get_type().chance_mode != pyspiel.GameType.ChanceMode.DETERMINISTIC
        if has_dice or game.players != 2 or game.kind != "zero-sum":
            return "it needs a two-player zero-sum game without chance; try mcts"
        if self.depth is None and not is_small(spiel):
            return "the game is too large to search to its end; give a depth, such as minimax:3"
        return None

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [self._choose(decision) for decision in decisions]

    @cached_property
    def _searches(self) -> dict[str, Minimax]:
        return {}

    def _choose(self, decision: Decision) -> Reply:
        search = self._searches.setdefault(decision.game, Minimax(self.depth))
        values = search.action_values(decision.state)
        top, named = max(values.values()), zip(decision.legal_moves, decision.actions, strict=True)
        best = [move for move, action in named if values[action] == top]
        return sample(dict.fromkeys(best, 1 / len(best)), decision.rng)
