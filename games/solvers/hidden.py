"""Solves a game of hidden information in sequence form.

An *information set* is all that a seat has been shown and has played so far. A *sequence* is one
of those with a move; sequence 0 is the empty one. A plan gives each sequence the probability that
its seat plays all of its moves, and the expected return is bilinear in the two seats' plans.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from games.errors import InputError
from games.solvers.walk import Graph, Vector

_SLIP = 1e-9
"""After a move that the equilibrium never makes, a seat still has to believe something."""
_MOST_PLANS = 20_000


class _Seat:
    """A seat's information sets and sequences, sorted by how many moves it has made before."""

    def __init__(self, sets: list[tuple[int, int, int]], graph: Graph) -> None:
        """Each set is given as its depth, its parent sequence as it was met, and its situation."""
        depths, parents, shown = np.array(sets, dtype=int).reshape(-1, 3).T
        widths, order = np.bincount(graph.owners)[shown], np.argsort(depths, kind="stable")
        self.firsts = np.cumsum(widths[order]) - widths[order] + 1
        self.owners = np.repeat(np.arange(len(sets)), widths[order])
        """For each sequence but the empty one, its set."""
        places = np.arange(len(self.owners)) + 1 - self.firsts[self.owners]
        self.entries = np.searchsorted(graph.owners, shown[order])[self.owners] + places
        met = (np.cumsum(widths) - widths + 1)[order][self.owners] + places
        self.set_numbers, self.numbers = np.argsort(order), np.argsort(np.append(0, met))
        """From the numbers that sets and sequences had as they were met."""
        self.parents, self.size = self.numbers[parents[order]], len(self.owners) + 1
        edges = np.searchsorted(depths[order], range(depths.max(initial=-1) + 2))
        starts = np.append(self.firsts, self.size)[edges]
        self._levels = [
            (slice(*edges[at : at + 2]), slice(*starts[at : at + 2]))
            for at in range(len(edges) - 1)
        ]
        self._sequence_parents = np.append(0, self.parents[self.owners])

    def plan(self, chosen: Vector) -> Vector:
        """From the probability of each sequence's last move."""
        plan = np.append(1.0, chosen)
        for _, own in self._levels:
            plan[own] *= plan[self._sequence_parents[own]]
        return plan

    def backed_up(self, earned: Vector, chosen: Vector | None = None) -> Vector:
        """What each sequence earns with all that follows: by `chosen`, or else at best."""
        values = earned.copy()
        for sets, own in reversed(self._levels):
            starts = self.firsts[sets] - own.start
            if chosen is None:
                worth = np.maximum.reduceat(values[own], starts)
            else:
                worth = np.add.reduceat(values[own] * chosen[own.start - 1 : own.stop - 1], starts)
            np.add.at(values, self.parents[sets], worth)
        return values

    def by_set(self, by_sequence: Vector) -> Vector:
        return np.bincount(self.owners, by_sequence, len(self.firsts))


class SequenceForm:
    """The two seats' sequences, and what each earns against each of the other's."""

    def __init__(self, graph: Graph, forfeit: float) -> None:
        from scipy.sparse import coo_array

        self.graph, self.forfeit = graph, forfeit
        self._iterations = 5000 if len(graph.situations) < 100 else 1000
        self.method = f"cfr{self._iterations}"
        sets, chances, own_sets, before, after = _sequences(graph)
        self._seats = seats = [_Seat(own, graph) for own in sets]
        self.text_hides_state = len(graph.situations) < sum(map(len, sets))
        """Whether one text stands for information sets that may call for different moves."""
        self._payoffs, self._arrivals = [], []
        for number, (seat, other) in enumerate((seats, seats[::-1])):
            earned = chances[graph.arc_turns] * graph.paid[:, min(number, graph.paid.shape[1] - 1)]
            places = seat.numbers[after[:, number]], other.numbers[after[:, 1 - number]]
            self._payoffs.append(coo_array((earned, places), (seat.size, other.size)).tocsr())
            # How likely chance is to bring a set together with a sequence of the other seat.
            moves = graph.seats == number
            places = seat.set_numbers[own_sets[moves]], other.numbers[before[moves, 1 - number]]
            shape = len(seat.firsts), other.size
            self._arrivals.append(coo_array((chances[moves], places), shape).tocsr())

    def best_response(self, policy: Vector) -> float:
        """What it wins against `policy`, as a mean over both seats."""
        total = 0.0
        for number, (seat, other) in enumerate((self._seats, self._seats[::-1])):
            plan = other.plan(policy[other.entries])
            given_up = plan[other.parents] * (1 - other.by_set(policy[other.entries]))
            forfeits = -self.forfeit * (given_up @ self._arrivals[1 - number])
            total += seat.backed_up(self._payoffs[number] @ plan + forfeits)[0]
        return float(total / 2)

    def equilibrium(self) -> Vector:
        """CFR+, with alternating updates and a mean that weights each iteration by its number.

        Sets that share a text share their regrets, since a policy cannot tell them apart.
        """
        seats, owners = self._seats, self.graph.owners
        regrets, sums = np.zeros((2, len(owners))), np.zeros(len(owners))
        chosen = [_normalised(regrets[0], owners)[seat.entries] for seat in seats]
        plans = [seat.plan(own) for seat, own in zip(seats, chosen, strict=True)]
        for iteration, at in product(range(1, self._iterations + 1), (0, 1)):
            seat = seats[at]
            values = seat.backed_up(self._payoffs[at] @ plans[1 - at], chosen[at])[1:]
            gains = values - seat.by_set(values * chosen[at])[seat.owners]
            regrets[at] = np.maximum(regrets[at] + np.bincount(seat.entries, gains, len(sums)), 0)
            sums += iteration * np.bincount(seat.entries, plans[at][1:], len(sums))
            chosen[at] = _normalised(regrets[at], owners)[seat.entries]
            plans[at] = seat.plan(chosen[at])
        return _normalised(sums, owners)

    def move_values(self, equilibrium: Vector) -> Vector:
        """Each turn that a text may stand for counts by how likely the others are to bring it."""
        seats, slipping = self._seats, np.maximum(equilibrium, _SLIP)
        others = [seat.plan(slipping[seat.entries]) for seat in reversed(seats)]
        values = self._by_entry(lambda at: seats[at].backed_up(self._payoffs[at] @ others[at])[1:])
        return values / self._by_entry(
            lambda at: (self._arrivals[at] @ others[at])[seats[at].owners]
        )

    def optimum(self) -> float:
        """It tries each pure plan of the seat that has fewer, with the other's best response."""
        widths = [seat.by_set(np.ones(seat.size - 1)).astype(int).tolist() for seat in self._seats]
        at = int(math.prod(widths[1]) < math.prod(widths[0]))
        if math.prod(widths[at]) > _MOST_PLANS:
            raise InputError(f"its optimum is unknown: each seat has over {_MOST_PLANS:,} plans")
        seat, other, best = self._seats[at], self._seats[1 - at], -math.inf
        for moves in product(*map(range, widths[at])):
            chosen = np.zeros(seat.size - 1)
            chosen[seat.firsts - 1 + np.array(moves, dtype=int)] = 1
            best = max(best, other.backed_up(self._payoffs[1 - at] @ seat.plan(chosen))[0])
        return float(self.graph.paid_at_once[0] + best)

    def _by_entry(self, by_sequence: Callable[[int], Any]) -> Vector:
        """Both seats' numbers, summed over the sequences that share a text and a move."""
        size, seats = len(self.graph.owners), self._seats
        return np.add(*(np.bincount(seats[at].entries, by_sequence(at), size) for at in (0, 1)))


def _sequences(graph: Graph) -> tuple[list[list[tuple[int, int, int]]], Any, Any, Any, Any]:
    """Each seat's sets; each turn's chance, set and two sequences; and each arc's two sequences."""
    sets: list[list[tuple[int, int, int]]] = [[], []]
    known: dict[tuple[int, int, int], tuple[int, int]] = {}
    depths, widths = [[0], [0]], np.bincount(graph.owners).tolist()
    leads = graph.leads.tocoo()
    sources = dict(
        zip(
            leads.col.tolist(),
            zip(leads.row.tolist(), leads.data.tolist(), strict=True),
            strict=True,
        )
    )
    chances, arc_turns = graph.start.tolist(), graph.arc_turns.tolist()
    own_sets, before, after = [], [], list[tuple[int, int]]()
    for turn, (seat, shown) in enumerate(
        zip(graph.seats.tolist(), graph.shown.tolist(), strict=True)
    ):
        pair = 0, 0
        if turn in sources:  # In a tree one arc leads here, and it is from an earlier turn.
            arc, chance = sources[turn]
            pair, chances[turn] = after[arc], chances[arc_turns[arc]] * chance
        if (key := (seat, pair[seat], shown)) not in known:
            known[key], depth = (len(sets[seat]), len(depths[seat])), depths[seat][pair[seat]]
            sets[seat].append((depth, pair[seat], shown))
            depths[seat] += [depth + 1] * widths[shown]
        number, first = known[key]
        own_sets.append(number)
        before.append(pair)
        after += [
            (pair[0], s) if seat else (s, pair[1]) for s in range(first, first + widths[shown])
        ]
    return sets, np.array(chances), np.array(own_sets), np.array(before), np.array(after)


def _normalised(weights: Vector, owners: Any) -> Vector:
    """Each owner's weights as probabilities, which are even where all are 0."""
    weights = weights + (np.bincount(owners, weights) <= 0)[owners]
    return weights / np.bincount(owners, weights)[owners]
