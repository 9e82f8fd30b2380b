"""Every way that a small game can go.

A *turn* is a position at which a seat moves. Each of its legal moves is an *arc*, which leads by
chance to other turns or to the end. A *situation* is what the seat is shown; many turns may have
the same. With perfect information equal positions are one turn, so the graph may have cycles.
"""

from collections import Counter, deque
from collections.abc import Hashable, Iterator
from functools import cache
from itertools import count
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pyspiel
from numpy.typing import NDArray

from games.chance import Chance, ScriptedSeed
from games.errors import InputError
from games.registry import info, needs_text, rules_of
from games.rules import Game
from games.spiel import SpielGame, SpielState

Vector = NDArray[Any]

MOST_SITUATIONS, MOST_TURNS = 25_000, 200_000
MOST_DEALS, FEWEST_DEALS = 2000, 32
"""So many seeds stand in for the chance of a game that does not list its chance events."""
_TURNS_FOR_DEALS = 20_000
MOST_REPLAYED = 400_000
"""The moves that may be made in all, where each position is reached by playing from the deal."""
_PROBED_TURNS, _MOST_SWEEPS = 8000, 10_000
_Mode = pyspiel.GameType.ChanceMode


class Situation(NamedTuple):
    """One thing that a seat can be shown, with a way to get there."""

    text: str
    moves: tuple[str, ...]
    seed: int
    history: tuple[str, ...]


class _Position(NamedTuple):
    """A state of the rules, and the deal and the moves that led to it."""

    state: Any
    seed: int
    draws: tuple[float, ...] = ()
    """What the game's generator gave, if it lists its chance events."""
    history: tuple[str, ...] = ()


class Graph:
    """A game's turns and arcs, as arrays. A policy is a vector along the situations' moves."""

    def __init__(self, spec: str) -> None:
        from scipy.sparse import coo_array

        walk = _Walk(spec)
        self.situations, self.deals = list(walk.situations.values()), walk.deals
        """If `deals` is set, it has only those with seeds below that, all equally likely."""
        self.is_merged, self.has_talk = walk.merges, walk.has_talk
        self.seats, self.shown = np.array(walk.turns).reshape(-1, 2).T
        """For each turn, who moves and the number of the situation."""
        widths = np.array([len(situation.moves) for situation in self.situations], dtype=int)
        if not (widths > 1).any():
            raise InputError(f"no turn of {spec} offers a choice")
        self.owners = np.repeat(range(len(widths)), widths)
        """For each entry of a policy, its situation."""
        self.first_arcs = np.cumsum(widths[self.shown]) - widths[self.shown]
        self.arc_turns = np.repeat(range(len(self.shown)), widths[self.shown])
        first_entries = (np.cumsum(widths) - widths)[self.shown] - self.first_arcs
        self.arc_entries = first_entries[self.arc_turns] + np.arange(len(self.arc_turns))
        """For each arc, its place in a policy."""
        # The deal is the last arc.
        size = len(self.arc_turns) + 1
        arcs, turns, chances = np.array(walk.edges).T
        places = arcs.astype(int) % size, turns.astype(int)
        leads = coo_array((chances, places), shape=(size, len(self.shown))).tocsr()
        paid = np.zeros((size, info(spec).players))
        np.add.at(paid, [arc for arc, _ in walk.ends], [returns for _, returns in walk.ends])
        share = 1 / (self.deals or 1)
        self.leads, self.start = leads[:-1], share * leads[-1:].toarray()[0]
        """How likely each arc is to lead to each turn, and the deal to."""
        self.paid, self.paid_at_once = paid[:-1], share * paid[-1]
        """What each seat gets from the ends that an arc leads to, times their chances."""

    def by_turn(self, by_arc: Vector) -> Vector:
        return np.add.reduceat(by_arc, self.first_arcs)

    def visits(self, policy: Vector) -> Vector:
        """How often a match takes each arc."""
        taken, back = policy[self.arc_entries], self.leads.T.tocsr()
        turns = settled(lambda own: self.start + back @ (own[self.arc_turns] * taken), self.start)
        return turns[self.arc_turns] * taken

    def arc_values(self, policy: Vector) -> Vector:
        """Each seat's expected return after each arc, if all play `policy`."""
        taken = policy[self.arc_entries, None]
        return settled(lambda own: self.paid + self.leads @ self.by_turn(taken * own), self.paid)

    def team_return(self, policy: Vector, forfeit: float) -> float:
        """The mean score of a policy with itself. What a situation lacks of 1 pays `forfeit`."""
        visits = self.visits(policy)
        arrivals = self.start + visits @ self.leads
        forfeits = arrivals.sum() - visits.sum()
        return float(self.paid_at_once[0] + visits @ self.paid[:, 0] + forfeit * forfeits)


def settled(step: Any, values: Vector) -> Vector:
    """`step`, again and again until nothing changes. A match that never ends pays nothing."""
    for _ in range(_MOST_SWEEPS):
        before, values = values, step(values)
        if np.abs(values - before).max() < 1e-13:
            break
    return values


@cache
def graph(spec: str) -> Graph:
    """Raises an `InputError` if the game is too large."""
    if needs_text(spec):
        raise InputError(f"{spec} takes free text, so its moves cannot all be walked")
    try:
        return Graph(spec)
    except InputError:
        raise
    except Exception as error:  # A user's game may raise anything.
        problem = f"{type(error).__name__}: {error}"
        raise InputError(f"{spec} failed while it was walked: {problem}") from error


class _Undecided(Exception):
    """The game has come to a chance event, with outcomes of these probabilities."""


class _GivenChance(Random):
    """A generator that gives an OpenSpiel state some draws, and then stops it."""

    def __init__(self) -> None:
        self.spiel: Any = None
        self.draws: Iterator[float] = iter(())

    def random(self) -> float:
        if (draw := next(self.draws, None)) is None:
            raise _Undecided(*(chance for _, chance in self.spiel.chance_outcomes()))
        return draw


class _Walk:
    """Visits each turn once, the nearest first."""

    def __init__(self, spec: str) -> None:
        self._spec, game = spec, info(spec)
        self._rules = rules = rules_of(spec)
        mode = rules.spiel.get_type().chance_mode if isinstance(rules, SpielGame) else None
        self._lists_chance = mode == _Mode.EXPLICIT_STOCHASTIC
        self._clones = mode in (_Mode.EXPLICIT_STOCHASTIC, _Mode.DETERMINISTIC)
        probe = _probe(rules)
        # A turn that stood for several of a seed's futures would let a best response foresee one.
        self.merges = game.perfect_information and (self._clones or not probe.has_later_chance)
        self.situations: dict[tuple[str, tuple[str, ...]], Situation] = {}
        self.turns: list[tuple[int, int]] = []
        self.edges: list[tuple[int, int, float]] = []
        self.ends: list[tuple[int, list[float]]] = []
        self.has_talk, self.deals, self._replayed = False, None, 0
        self._numbers: dict[Hashable, int] = {}
        self._places: dict[Hashable, int] = {}
        self._waiting: deque[tuple[_Position, dict[str, int]]] = deque()
        self._arcs, self._chance = count(), _GivenChance()
        deals = FEWEST_DEALS if game.has_chance else 1
        tree = _listed_turns(rules) if self._lists_chance else deals * probe.turns
        if probe.situations > MOST_SITUATIONS or (not self.merges and tree > 4 * MOST_TURNS):
            raise self._too_large()
        if self._lists_chance:
            self._walk_from(self._outcomes(_Position(None, 0), None))
            return
        for seed in range(MOST_DEALS if game.has_chance else 1):
            self._walk_from(iter([(1.0, _Position(rules.deal(Chance(seed)), seed))]))
            self.deals = seed + 1 if game.has_chance else None
            is_full = len(self.turns) > _TURNS_FOR_DEALS or self._replayed > MOST_REPLAYED / 2
            if seed + 1 >= FEWEST_DEALS and is_full:
                break

    def _walk_from(self, deals: Iterator[tuple[float, _Position]]) -> None:
        self._link(-1, deals)
        while self._waiting:
            position, moves = self._waiting.popleft()
            for move, action in moves.items():
                after = position._replace(history=(*position.history, move))
                self._link(next(self._arcs), self._outcomes(after, action))

    def _link(self, arc: int, outcomes: Iterator[tuple[float, _Position]]) -> None:
        for chance, position in outcomes:
            if (seat := self._rules.to_move(position.state)) is None:
                self.ends.append((arc, [chance * r for r in self._rules.returns(position.state)]))
            else:
                self.edges.append((arc, self._turn(position, seat), chance))
            if len(self.ends) > 8 * MOST_TURNS:
                raise self._too_large()

    def _turn(self, position: _Position, seat: int) -> int:
        rules, state, key = self._rules, position.state, None
        text = rules.render(rules.view(state, seat))
        if self.merges:
            key = seat, text, str(getattr(state, "spiel", "")), *rules.returns(state)
            if key in self._numbers:
                return self._numbers[key]
            self._numbers[key] = len(self.turns)
        moves = dict(rules.moves(state))
        if (shown := (text, tuple(moves))) not in self._places:
            self._places[shown] = number = len(self._places)
            seed = ScriptedSeed(number, position.draws) if self._lists_chance else position.seed
            self.situations[shown] = Situation(*shown, seed, position.history)
        self.has_talk |= rules.may_talk(state)
        self.turns.append((seat, self._places[shown]))
        self._waiting.append((position if self._clones else position._replace(state=None), moves))
        if len(self.turns) > MOST_TURNS or len(self._places) > MOST_SITUATIONS:
            raise self._too_large()
        return len(self.turns) - 1

    def _outcomes(
        self, before: _Position, action: int | None, draws: tuple[float, ...] = ()
    ) -> Iterator[tuple[float, _Position]]:
        """Where an action may lead, or else the deal. `before` has the move in its history."""
        try:
            state = self._after(before, action, draws)
        except _Undecided as event:
            below = 0.0
            for chance in event.args:
                later = self._outcomes(before, action, (*draws, below + chance / 2))
                yield from ((chance * own, position) for own, position in later if chance)
                below += chance
        else:
            yield 1.0, _Position(state, before.seed, before.draws + draws, before.history)

    def _after(self, before: _Position, action: int | None, draws: tuple[float, ...]) -> Any:
        rules: Any = self._rules
        if not self._clones:  # An environment cannot be trusted to copy.
            self._replayed += 1 + len(before.history)
            if self._replayed > MOST_REPLAYED:
                raise self._too_large(f"reaching its positions takes over {MOST_REPLAYED:,} moves")
            state = rules.deal(Chance(before.seed))
            for move in before.history:
                rules.apply(state, rules.moves(state)[move], "")
            return state
        old, chance = before.state, self._chance
        chance.spiel = old.spiel.clone() if old else rules.spiel.new_initial_state()
        chance.draws = iter(draws)
        if action is None:
            rules.settle(state := SpielState(chance.spiel, chance))
            return state
        lists = old.dealt.copy(), old.played.copy(), old.pending.copy(), old.notes.copy()
        state = SpielState(chance.spiel, chance, old.mover, old.simultaneous, *lists)
        rules.apply(state, action, "")
        return state

    def _too_large(self, why: str = "") -> InputError:
        usual = f"it has over {MOST_SITUATIONS:,} situations, or over {MOST_TURNS:,} positions"
        return InputError(f"{self._spec} is too large to walk: {why or usual}")


class _Probe(NamedTuple):
    """What random matches tell of a game, so that a large one is refused at once."""

    situations: float
    """Chao's lower estimate, from how seldom a match's later texts come up in another."""
    turns: float
    """Knuth's estimate for one deal's tree: on the way down, multiply the numbers of moves."""
    has_later_chance: bool


def _probe(rules: Game[Any]) -> _Probe:
    rng, seen, played, widths = Random(0), Counter[str](), 0, list[float]()
    following = dict[object, set[object]]()
    for seed in range(_PROBED_TURNS // 16):
        state, texts, width = rules.deal(Chance(seed)), list[str](), 1.0
        last: object = seed
        while (seat := rules.to_move(state)) is not None and len(texts) < _PROBED_TURNS:
            texts.append(rules.render(rules.view(state, seat)))
            following.setdefault(last, set()).add((seat, texts[-1]))
            actions = list(rules.moves(state).values())
            widths.append(width)
            width, action = min(width * len(actions), 1e30), rng.choice(actions)
            last = seat, texts[-1], action
            rules.apply(state, action, "")
        following.setdefault(last, set()).add(tuple(rules.returns(state)))
        seen.update(set(texts[len(texts) // 2 :]))
        times = Counter(seen.values())
        situations = times[1] ** 2 / (2 * times[2] + 2)
        if situations > 4 * MOST_SITUATIONS or (played := played + len(texts)) > _PROBED_TURNS:
            break
    return _Probe(situations, sum(widths) / (seed + 1), max(map(len, following.values())) > 1)


def _listed_turns(rules: Any) -> float:
    """Knuth's estimate for an OpenSpiel game, with its chance events."""
    rng, turns, descents = Random(0), 0.0, 200
    for _ in range(descents):
        state, width = rules.spiel.new_initial_state(), 1.0
        while (actions := state.legal_actions()) and turns < 1e30:
            turns += width * (not state.is_chance_node())
            width *= len(actions)
            state.apply_action(rng.choice(actions))
    return turns / descents
