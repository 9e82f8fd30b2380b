"""Solves a game of perfect information by value iteration, which cycles do not trouble."""

import numpy as np

from games.solvers.walk import Graph, Vector, settled

_TIE = 1e-9


class ValueIteration:
    """Each sweep carries the values of the ends one move further back."""

    method = "exact"

    def __init__(self, graph: Graph, forfeit: float) -> None:
        self.graph, self.forfeit = graph, forfeit
        self.text_hides_state = len(graph.situations) < len(graph.shown)
        """Whether one text stands for positions that may call for different moves."""

    def best_response(self, policy: Vector) -> float:
        """What it wins against `policy`, as a mean over both seats."""
        graph, total = self.graph, 0.0
        taken = policy[graph.arc_entries]
        given_up = -self.forfeit * (1 - graph.by_turn(taken))
        for seat in (0, 1):

            def sweep(values: Vector, seat: int = seat) -> Vector:
                after = graph.paid[:, seat] + graph.leads @ values
                theirs = graph.by_turn(taken * after) + given_up
                return np.where(graph.seats == seat, self._best(after), theirs)

            total += graph.paid_at_once[seat] + graph.start @ settled(sweep, 0 * graph.start)
        return float(total / 2)

    def equilibrium(self) -> Vector:
        """It plays each of the best moves equally often."""
        values, owners = self.move_values(), self.graph.owners
        tops = np.maximum.reduceat(values, np.searchsorted(owners, np.unique(owners)))
        best = values > tops[owners] - _TIE
        return best / np.bincount(owners, best)[owners]

    def move_values(self, equilibrium: Vector | None = None) -> Vector:
        """Against best play, whichever equilibrium that is."""
        entries = self.graph.arc_entries
        return np.bincount(entries, self._arc_values(1 - 2 * self.graph.seats)) / np.bincount(
            entries
        )

    def optimum(self) -> float:
        graph = self.graph
        values = self._best(self._arc_values(np.ones_like(graph.seats)))
        return float(graph.paid_at_once[0] + graph.start @ values)

    def _arc_values(self, signs: Vector) -> Vector:
        """To the mover, who gets seat 0's return times its turn's sign."""
        graph, arc_signs = self.graph, signs[self.graph.arc_turns]

        def sweep(own: Vector) -> Vector:
            return arc_signs * (graph.paid[:, 0] + graph.leads @ (signs * self._best(own)))

        return settled(sweep, np.zeros(len(arc_signs)))

    def _best(self, by_arc: Vector) -> Vector:
        return np.maximum.reduceat(by_arc, self.graph.first_arcs)
