"""The price of a move: how much less it is worth than the best one, in the game's own return."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import pyspiel

from arena.analysis import material, monte_carlo, replay_search, tactics
from arena.analysis.playback import Playback, runnable_rules
from arena.analysis.tactics import Tactic
from games import InputError
from games.chance import Chance
from games.registry import definition
from games.rules import Game
from games.solvers import move_values, solver, why_no_equilibrium, without_opening
from games.spiel import SpielGame
from games.stock.classic.boards import BuiltInBoardGame
from games.stock.described import DescribedGame

_Type = pyspiel.GameType
_Valuation = Callable[[Playback, int], Mapping[str, float]]
_Prover = Callable[[Playback, int, str], Tactic | None]
"""From a playback, a position and the move that the search prefers, to the tactic in that turn."""

_SOLVED_BLUNDER = 0.5
"""Half an ante in poker. In tic-tac-toe, any move that changes the result."""
_SOLVER_ERROR = 0.01
_ESTIMATED_BLUNDER = 0.25
"""As a share of the range of returns. Anything less may be the search's own noise."""
_MATERIAL_NOISE = 0.2
"""In chess, a little less than two pawns cost."""
_HOPELESS_MATERIAL = 0.3
"""A little less than a piece."""


@dataclass(frozen=True, slots=True)
class Price:
    """How much one move lost against the best one, with the values that show it."""

    values: Mapping[str, float]
    """The expected return of every move; from a search, of the played and the best move."""
    best: str
    cost: float
    blunder: bool
    exact: bool
    sound: bool = False
    """Whether the move is shown to be right, which a search that finds nothing does not show."""
    tactic: Tactic | None = None


def _no_tactic(playback: Playback, position: int, preferred: str) -> None:
    """The prover of a solved game, which needs none."""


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
    prover: _Prover = _no_tactic
    """Finds the short wins and losses that overrule an estimate."""
    return_range: tuple[float, float] = (-1.0, 1.0)
    hopeless: float = -math.inf
    """A position whose best move is worth no more than this is as good as lost."""

    def price(self, playback: Playback, position: int) -> Price | None:
        """The price of a turn's move, or None if it made no move, had no choice or is too deep."""
        turn = playback.match.turns[position]
        if turn.move is None or len(turn.legal_moves) < 2:
            return None
        if not (values := self.valuation(playback, position)):
            return None
        best = max(values, key=values.__getitem__)
        if tactic := self.prover(playback, position, best):
            return self._of_tactic(tactic, playback, position, values)
        cost = round(values[best] - values[turn.move], 6)
        if cost >= self.noise:
            return Price(values, best, cost, blunder=cost >= self.blunder, exact=self.exact)
        sound = self.exact and values[best] - min(values.values()) >= self.noise
        return Price(values, turn.move, 0.0, blunder=False, exact=self.exact, sound=sound)

    def _of_tactic(
        self, tactic: Tactic, playback: Playback, position: int, estimates: Mapping[str, float]
    ) -> Price:
        """A price in which proven values replace estimates."""
        move, (loss, win) = playback.match.turns[position].move or "", self.return_range
        best = tactic.better or move
        if tactic.kind == "misses":
            values = {move: estimates[move], best: win}
        elif tactic.kind == "allows":
            if best not in estimates:
                estimates = self.valuation(_with_move(playback, position, best), position)
            values = {move: loss, best: estimates.get(best, loss)}
        else:
            values = {move: win if tactic.kind == "wins" else loss}
        cost = round(values[best] - values[move], 6)
        blunder = cost >= self.blunder or (best != move and tactic.turns == 1)
        return Price(values, best, cost, blunder, False, tactic.kind == "wins", tactic)


@cache
def pricer_for(spec: str, named: bool = False) -> Pricer | None:
    """The way to price a game's moves, or None if it has neither a solver nor a fair search.

    `named` says that the user has named this game, so that its code may run.
    """
    rules = runnable_rules(spec, named)
    if isinstance(rules, BuiltInBoardGame) and (built_in := pricer_for(rules.name)):
        valuation = partial(_in_built_in, built_in.valuation, {})
        prover = partial(_in_built_in, built_in.prover, None)
        return replace(built_in, valuation=valuation, prover=prover)
    # Walking one of PettingZoo's own games could hold a page up for minutes.
    if rules and (named or isinstance(rules, SpielGame)):
        solved = without_opening(str(spec))
        if not why_no_equilibrium(solved):
            return _solved_pricer(solved, rules)
    if isinstance(rules, DescribedGame) and rules.perfect_information:
        return _replay_pricer(rules)
    if not isinstance(rules, SpielGame):
        return None
    kind = rules.spiel.get_type()
    duel = rules.seats == 1 or (rules.seats == 2 and rules.kind == "zero-sum")
    if not (duel and rules.perfect_information and kind.reward_model == _Type.RewardModel.TERMINAL):
        return None
    method, compare = "estimated by Monte Carlo tree search", monte_carlo.compare
    blunder = _ESTIMATED_BLUNDER * (rules.return_range[1] - rules.return_range[0])
    noise, hopeless = blunder, -math.inf
    if kind.short_name == "chess":
        method, compare = "estimated by a shallow search for material and mate", material.compare
        blunder, noise = blunder * material.WORTH_OF_MATERIAL, _MATERIAL_NOISE
        hopeless = -_HOPELESS_MATERIAL
    valuation = partial(_searched_values, compare)
    return Pricer(
        method, False, blunder, noise, valuation, _spiel_tactic, rules.return_range, hopeless
    )


def _solved_pricer(spec: str, rules: Game[Any]) -> Pricer:
    method = "priced by a solver"
    if not rules.perfect_information:
        method += ", against an equilibrium opponent and on what the seat knew"
    if deals := solver(spec).graph.deals:
        method += f", on {deals:,} deals that stand in for the game's chance"

    def values(playback: Playback, position: int) -> Mapping[str, float]:
        state, seat = playback.state(position), playback.match.turns[position].seat
        return move_values(spec).get(rules.render(rules.view(state, seat)), {})

    return Pricer(method, True, _SOLVED_BLUNDER, _SOLVER_ERROR, values)


def _replay_pricer(rules: DescribedGame) -> Pricer:
    method = "estimated by Monte Carlo tree search"
    if rules.has_chance and not hasattr(rules.sample, "reseed"):
        method += ", which foresees any chance after the deal because the game has no reseed"
    blunder = _ESTIMATED_BLUNDER * (rules.return_range[1] - rules.return_range[0])
    valuation, prover = partial(_replayed_values, rules), partial(_replayed_tactic, rules)
    return Pricer(method, False, blunder, blunder, valuation, prover, rules.return_range)


def _replayed_values(rules: DescribedGame, playback: Playback, position: int) -> dict[str, float]:
    state, match = playback.state(position), playback.match
    with _searching(match.game):
        values = replay_search.compare(rules, state, state.moves[match.turns[position].move])
    return {move: values[action] for move, action in state.moves.items() if action in values}


def _replayed_tactic(
    rules: DescribedGame, playback: Playback, position: int, preferred: str
) -> Tactic | None:
    state, match = playback.state(position), playback.match
    moves = {preferred: state.moves[preferred]} | state.moves
    with _searching(match.game):
        return replay_search.tactic(rules, state, moves, match.turns[position].move or "")


@contextmanager
def _searching(game: str) -> Iterator[None]:
    """Reports a failure of a user's game."""
    try:
        yield
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        raise InputError(f"{game} failed while it was searched: {problem}") from error


def _spiel_tactic(playback: Playback, position: int, preferred: str) -> Tactic | None:
    rules, state = playback.rules, playback.state(position)
    chance = state.spiel.get_game().get_type().chance_mode
    if rules.seats != 2 or chance == _Type.ChanceMode.SAMPLED_STOCHASTIC:
        return None
    moves, played = rules.moves(state), playback.match.turns[position].move or ""
    moves = {preferred: moves[preferred]} | moves
    return tactics.find(state.spiel, moves, played, rules.return_range[1])


def _with_move(playback: Playback, position: int, move: str) -> Playback:
    """The match as far as a turn, in which another move is played."""
    *earlier, turn = playback.match.turns[: position + 1]
    match = replace(playback.match, turns=(*earlier, replace(turn, move=move)))
    return replace(playback, match=match)


def _in_built_in(
    ask: Callable[..., Any], if_over: Any, playback: Playback, position: int, *more: str
) -> Any:
    """The answer for the same position in the built-in game, which has the same move names."""
    match, name = playback.match, playback.rules.name
    moves = (*match.prefix, *(turn.move for turn in match.turns if turn.move))
    steps, rules = _built_in_steps(name, moves)[len(match.prefix) :], definition(name)
    if rules is None or position >= len(steps):
        return if_over
    return ask(Playback(rules, match, steps), position, *more)


@lru_cache(maxsize=8)
def _built_in_steps(name: str, moves: tuple[str, ...]) -> tuple[tuple[int, str], ...]:
    """Moves as steps of a built-in game. It may end sooner, where it sees a draw sooner."""
    rules: Any = definition(name)
    state, steps = rules.deal(Chance(0)), []
    for move in moves:
        if state.mover is None or (action := rules.moves(state).get(move)) is None:
            break
        rules.apply(state, action, "")
        steps.append((action, ""))
    return tuple(steps)


def _searched_values(
    search: Callable[[Any, int], dict[int, float]], playback: Playback, position: int
) -> Mapping[str, float]:
    state = playback.state(position)
    moves = playback.rules.moves(state)
    values = search(state.spiel, moves[playback.match.turns[position].move or ""])
    return {move: values[action] for move, action in moves.items() if action in values}
