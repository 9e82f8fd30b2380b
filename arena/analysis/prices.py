"""The price of a move: how much less it is worth than the best one, in the game's own return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import pyspiel

from arena.analysis import material, monte_carlo, poker
from arena.analysis.playback import Playback, trusted_rules
from games.search import Minimax
from games.solvers import is_solved
from games.spiel import SpielGame

_Type = pyspiel.GameType
_Valuation = Callable[[Playback, int], Mapping[str, float]]

_SOLVED_BLUNDER = 0.5
"""Half an ante in poker. In tic-tac-toe, any move that changes the result."""
_SOLVER_ERROR = 0.01
_ESTIMATED_BLUNDER = 0.25
"""As a share of the range of returns. Anything less may be the search's own noise."""


@dataclass(frozen=True, slots=True)
class Price:
    """How much one move lost against the best one, with the values that show it."""

    values: Mapping[str, float]
    """The expected return of every move; from a search, of the played and the best move."""
    best: str
    cost: float
    blunder: bool
    exact: bool


@dataclass(frozen=True, slots=True)
class Pricer:
    """A way to price the moves of one game, exactly or by search."""

    method: str
    """How the moves are priced, in words for a reader."""
    exact: bool
    """Whether a solver gives the prices. Only then is a loss that no move explains luck."""
    blunder: float
    """The smallest cost that counts as a blunder."""
    noise: float
    """A smaller cost counts as none."""
    valuation: _Valuation

    def price(self, playback: Playback, position: int) -> Price | None:
        """The price of a turn's move, or None if it made no move or had no choice."""
        turn = playback.match.turns[position]
        if turn.move is None or len(turn.legal_moves) < 2:
            return None
        values = self.valuation(playback, position)
        best = max(values, key=values.__getitem__)
        cost = round(values[best] - values[turn.move], 6)
        if cost < self.noise:
            return Price(values, turn.move, 0.0, blunder=False, exact=self.exact)
        return Price(values, best, cost, blunder=cost >= self.blunder, exact=self.exact)


@cache
def pricer_for(spec: str) -> Pricer | None:
    """The way to price a game's moves, or None if it has neither a solver nor a fair search."""
    rules = trusted_rules(spec)
    if not isinstance(rules, SpielGame):
        return None
    solved = partial(Pricer, exact=True, blunder=_SOLVED_BLUNDER)
    if is_solved(spec):
        method = "priced by a solver, against an equilibrium opponent and on what the seat knew"
        return solved(method, noise=_SOLVER_ERROR, valuation=_poker_values)
    if rules.name == "tic_tac_toe":
        minimax = Minimax()
        valuation = partial(_searched_values, lambda state, _: minimax.action_values(state))
        return solved("priced by a solver", noise=_SOLVER_ERROR, valuation=valuation)
    kind = rules.spiel.get_type()
    duel = rules.seats == 1 or (rules.seats == 2 and rules.kind == "zero-sum")
    if not (duel and rules.perfect_information and kind.reward_model == _Type.RewardModel.TERMINAL):
        return None
    method, compare = "estimated by Monte Carlo tree search", monte_carlo.compare
    blunder = _ESTIMATED_BLUNDER * (rules.return_range[1] - rules.return_range[0])
    if kind.short_name == "chess":
        method, compare = "estimated by a shallow search for material and mate", material.compare
        blunder *= material.WORTH_OF_MATERIAL
    return Pricer(
        method,
        exact=False,
        blunder=blunder,
        noise=blunder,
        valuation=partial(_searched_values, compare),
    )


def _poker_values(playback: Playback, position: int) -> Mapping[str, float]:
    match = playback.match
    return poker.move_values(match.game)[match.turns[position].observation]


def _searched_values(
    search: Callable[[Any, int], dict[int, float]], playback: Playback, position: int
) -> Mapping[str, float]:
    state = playback.state(position)
    moves = playback.rules.moves(state)
    values = search(state.spiel, moves[playback.match.turns[position].move or ""])
    return {move: values[action] for move, action in moves.items() if action in values}
