"""The trees that a step's matches form with their branches, and the estimators that read them.

A turn that several endings share is recorded once, in the first match that played it. Each match
is one *leaf*: an ending of all the turns on its way.
"""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from arena.records import Match
from selfplay.credit.estimators import Estimates, Estimator, Spread, StateReader, pooled
from selfplay.credit.trajectories import Batch

TurnKey = tuple[str, int]
"""A match's id, and the number of one of its turns."""


class Trees:
    """Which turns lead to which endings. A branch whose parent is absent begins a tree."""

    def __init__(self, matches: Iterable[Match]) -> None:
        """A parent comes before its branches. Void matches are left out."""
        self.roots: dict[str, str] = {}
        """For each match, the first match of its tree."""
        self.inherited: dict[str, list[TurnKey]] = {}
        """For each match, the turns of other matches that lead to its first."""
        self.leaves: dict[TurnKey, list[str]] = defaultdict(list)
        """For each turn, the matches that it leads to."""
        self._own: dict[str, list[TurnKey]] = {}
        for match in (match for match in matches if match.returns):
            name, origin = match.id, match.branching
            self.roots[name], self.inherited[name] = name, []
            if origin and (parent := origin.parent or "") in self.roots:
                self.roots[name] = self.roots[parent]
                self.inherited[name] = self.inherited[parent] + self._own[parent][: origin.turn]
            self._own[name] = [(name, number) for number in range(len(match.turns))]
            for turn in self.inherited[name] + self._own[name]:
                self.leaves[turn].append(name)

    def turn_weights(self) -> dict[str, list[float]]:
        """For each match, its turns' weights: a position's continuations share its weight."""
        before: dict[TurnKey, TurnKey] = {}
        for name, own in self._own.items():
            start = (self.inherited[name] or [(self.roots[name], -1)])[-1]
            before.update(zip(own, [start, *own], strict=False))
        continuations, weights = Counter(before.values()), dict[TurnKey, float]()
        for turn, position in before.items():
            weights[turn] = weights.get(position, 1.0) / continuations[position]
        return {name: [weights[turn] for turn in own] for name, own in self._own.items()}


@dataclass(frozen=True, slots=True)
class Endings:
    """One seat's returns, as seen from one of its turns."""

    after: Sequence[float]
    """Of the leaves that the turn leads to."""
    before: Sequence[float] | None
    """Of the leaves that the seat's previous turn leads to; None at its first turn."""
    tree: Spread
    deal: Spread
    """Of the leaves of all trees of the deal."""
    tree_means: Spread
    """Of the means of the deal's trees."""


class TreeEstimator(Estimator):
    """Gives each turn an advantage from its `Endings`. A deal has `group_size` trees."""

    needs_groups = True
    reads_trees = True

    @abstractmethod
    def advantage(self, endings: Endings) -> float: ...

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        names = [played.recorded_match.id for played in batch]
        matches = {name: played.recorded_match for name, played in zip(names, batch, strict=True)}
        trees, values = Trees(matches.values()), [[played.payoff] for played in batch]
        payoffs = {(name, p.seat): p.payoff for name, p in zip(names, batch, strict=True)}
        in_deal = [(played.game, played.deal, played.seat) for played in batch]
        in_tree = pooled([(trees.roots[name], seat) for name, seat in payoffs], values)
        means = [[t.mean] * (trees.roots[n] == n) for n, t in zip(names, in_tree, strict=True)]
        spreads = zip(in_tree, pooled(in_deal, values), pooled(in_deal, means), strict=True)

        estimates = []
        for name, played, own_spreads in zip(names, batch, spreads, strict=True):
            seat, inherited = played.seat, trees.inherited[name]
            earlier = [(m, n) for m, n in inherited if matches[m].turns[n].seat == seat][-1:]
            turns = earlier + [(name, number) for number in played.turn_numbers]
            returns = [[payoffs[leaf, seat] for leaf in trees.leaves[turn]] for turn in turns]
            pairs = list(zip(returns, [None, *returns], strict=False))[len(earlier) :]
            estimates.append([self.advantage(Endings(*pair, *own_spreads)) for pair in pairs])
        return estimates


class TreeGrpo(TreeEstimator):
    """Tree-GRPO: the mean over a turn's leaves of the z-score in the tree plus that in the deal."""

    def advantage(self, endings: Endings) -> float:
        mean = fmean(endings.after)
        return _z_score(mean, endings.tree) + _z_score(mean, endings.deal)


class Branpo(TreeEstimator):
    """BranPO: a shared turn competes with the deal's trees, and any other with its leaves."""

    def advantage(self, endings: Endings) -> float:
        if len(endings.after) > 1:
            return _z_score(endings.tree.mean, endings.tree_means)
        return _z_score(endings.after[0], endings.deal)


class At2po(TreeEstimator):
    """AT2PO: a turn is worth the mean of its leaves, which are z-scores in their deal.

    Its advantage is that value less the value of the seat's previous turn, or the value itself.
    """

    node_advantage: Literal["difference", "value"] = "difference"

    def advantage(self, endings: Endings) -> float:
        value = _z_score(fmean(endings.after), endings.deal)
        if self.node_advantage == "value" or endings.before is None:
            return value
        return value - _z_score(fmean(endings.before), endings.deal)


def _z_score(value: float, spread: Spread) -> float:
    """0 where there is nothing to compare with."""
    return spread.z_score(value) if spread.count > 1 else 0.0
