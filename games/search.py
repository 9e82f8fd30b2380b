"""Minimax values in two-player games of perfect information, on OpenSpiel states."""

from typing import Any


class Minimax:
    """A minimax search for the values of positions and moves.

    `depth` counts moves; None searches to the end. A position at the horizon counts as even.
    """

    def __init__(self, depth: int | None = None) -> None:
        self._depth = depth
        self._values: dict[tuple[str, int, int | None], float] = {}

    def action_values(self, state: Any) -> dict[int, float]:
        """The return of each legal action to the seat that is to move."""
        if self._depth is not None:  # Few of these positions come up again.
            self._values.clear()
        sign = -1 if state.current_player() else 1
        return {a: sign * self._after(state, a, self._depth) for a in state.legal_actions()}

    def _after(self, state: Any, action: int, depth: int | None) -> float:
        """The value to seat 0."""
        child, depth = state.child(action), None if depth is None else depth - 1
        if depth == 0 or child.is_terminal():
            return child.returns()[0]
        key = (child.to_string(), child.current_player(), depth)
        if key not in self._values:
            best = min if child.current_player() else max
            self._values[key] = best(self._after(child, a, depth) for a in child.legal_actions())
        return self._values[key]


def is_small(game: Any, positions: int = 20_000, length: int = 100) -> bool:
    """Whether the game is short enough, with few enough positions, to be searched to its end."""
    seen: set[tuple[str, int]] = set()
    frontier = [game.new_initial_state()]
    if game.max_game_length() > length:
        return False
    while frontier and len(seen) <= positions:
        state = frontier.pop()
        for child in map(state.child, state.legal_actions()):
            if (key := (child.to_string(), child.current_player())) not in seen:
                seen.add(key)
                frontier.append(child)
    return not frontier
