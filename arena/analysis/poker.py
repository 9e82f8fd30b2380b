"""What each move is worth in Kuhn and Leduc poker, in chips.

The opponent plays the equilibrium, and the seat plays its best from then on. The opponent's card is
unknown: each counts by how likely the equilibrium is to have come this way with it.
"""

from collections import defaultdict
from functools import cache
from typing import Any

from games.registry import definition
from games.solvers import equilibrium, situations
from games.spiel import SpielGame

# After a move that the equilibrium never makes, the seat still has to believe something.
_SLIP = 1e-9


@cache
def move_values(spec: str) -> dict[str, dict[str, float]]:
    """Each move's value, by the text that a seat is shown and then by move."""
    responses = [_BestResponse(spec, seat) for seat in range(2)]
    return {text: response.values(text) for response in responses for text in response.worlds}


class _BestResponse:
    """The value of each of a seat's moves, if it plays its best against the equilibrium."""

    def __init__(self, spec: str, seat: int) -> None:
        rules = definition(spec)
        assert isinstance(rules, SpielGame)
        self._seat, self._policy = seat, equilibrium(spec)
        self._moves = {s.text: s.moves for s in situations(spec)}
        self._texts = {key: s.text for s in situations(spec) for key in s.information_states}
        self._values: dict[str, dict[str, float]] = {}
        self.worlds: dict[str, list[tuple[Any, float]]] = defaultdict(list)
        """The states that each of the seat's texts may stand for, with their weights."""
        self._collect(rules.spiel.new_initial_state(), 1.0)

    def values(self, text: str) -> dict[str, float]:
        if text not in self._values:
            worlds = self.worlds[text]
            total = sum(weight for _, weight in worlds)
            self._values[text] = {
                move: sum(w * self._value(state.child(action)) for state, w in worlds) / total
                for move, action in self._moves[text].items()
            }
        return self._values[text]

    def _collect(self, state: Any, weight: float) -> None:
        """Add the seat's decisions from `state` on to `worlds`, weighted by the others' odds."""
        if state.current_player() == self._seat:
            self.worlds[self._text(state)].append((state, weight))
            branches = [(action, 1.0) for action in state.legal_actions()]
        else:
            branches = [] if state.is_terminal() else self._odds(state)
        for action, probability in branches:
            self._collect(state.child(action), weight * max(probability, _SLIP))

    def _value(self, state: Any) -> float:
        if state.is_terminal():
            return state.returns()[self._seat]
        if state.current_player() != self._seat:
            return sum(p * self._value(state.child(action)) for action, p in self._odds(state))
        text = self._text(state)
        values = self.values(text)
        best = max(values, key=values.__getitem__)
        return self._value(state.child(self._moves[text][best]))

    def _odds(self, state: Any) -> list[tuple[int, float]]:
        """Each action of chance or of the equilibrium, with its probability."""
        if state.is_chance_node():
            return state.chance_outcomes()
        text = self._text(state)
        return [(action, self._policy[text][move]) for move, action in self._moves[text].items()]

    def _text(self, state: Any) -> str:
        return self._texts[state.information_state_string()]
