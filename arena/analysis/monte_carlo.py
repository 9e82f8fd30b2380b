"""Estimates what a move is worth by tree search with random playouts. The seeds are fixed."""

from typing import Any

import pyspiel

_EXPLORATION, _MEMORY_MB = 1.0, 1000
_PLAYOUT_MOVES, _FEWEST_PLAYOUTS, _MOST_PLAYOUTS = 400_000, 100, 1000


def compare(state: Any, played: int) -> dict[int, float]:
    """The return to the mover of the played action, and of the one that search prefers."""
    game, seat = state.get_game(), state.current_player()
    playouts = min(_MOST_PLAYOUTS, max(_FEWEST_PLAYOUTS, _PLAYOUT_MOVES // game.max_game_length()))
    preferred = _search(state, playouts).action
    # One search hardly visits the moves that it dislikes, so each gets a search of its own.
    actions = dict.fromkeys([played, preferred])
    return {action: _value(state.child(action), seat, playouts) for action in actions}


def _value(state: Any, seat: int, playouts: int) -> float:
    if state.is_terminal():
        return state.returns()[seat]
    if state.is_chance_node():
        outcomes = state.chance_outcomes()
        return sum(p * _value(state.child(o), seat, round(p * playouts)) for o, p in outcomes)
    best = _search(state, playouts)
    if best.outcome:
        return best.outcome[seat]
    mean = best.total_reward / max(1, best.explore_count)
    return mean if state.current_player() == seat else state.get_game().utility_sum() - mean


def _search(state: Any, playouts: int) -> Any:
    """The search tree's node for the best move."""
    game = state.get_game()
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    exploration = _EXPLORATION * (game.max_utility() - game.min_utility())
    enough = max(playouts, len(state.legal_actions()) + 1)
    bot = pyspiel.MCTSBot(game, evaluator, exploration, enough, _MEMORY_MB, True, 0, False)
    return bot.mcts_search(state).best_child()
