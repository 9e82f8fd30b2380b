"""VRPO: Expected SARSA(lambda) on a critic of moves that sees the whole state.

GAE takes the luck of every later move into an advantage. Here each later move, whoever made it, is
replaced by the mean over the moves that its policy might have made, as the critic values them.
"""

from collections.abc import Iterator
from typing import Any

from arena.records import digest
from selfplay.credit.critics import TurnGae
from selfplay.credit.estimators import Estimates, StateReader
from selfplay.credit.hidden_state import played_back
from selfplay.credit.trajectories import Batch, Trajectory

_RETAINED, _FORGOTTEN, _PRIOR_VISITS = 0.95, 0.2, 1.0

Sample = tuple[str, str, float]
"""A seat with a whole state, a move there, and the return that the estimator implies for it."""


class Vrpo(TurnGae):
    """A move's value is its recent mean in a table of whole states, shrunk to `TurnGae`'s value.

    So where no state comes up twice, this is GAE.
    """

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        super().estimate(batch, policy)  # It gives each trajectory its `values`.
        table, estimates, samples = self.state.setdefault("table", {}), [], list[Sample]()
        truths = played_back(batch, lambda own: [digest(own.match.game, t) for t in own.truths()])
        for played, states in zip(batch, truths, strict=True):
            found = list(self._backwards(played, states, table))[::-1]
            estimates.append([advantage for advantage, _ in found if advantage is not None])
            samples += [sample for _, sample in found]
        self.state["table"] = _with_samples(table, samples)
        return estimates

    def _backwards(
        self, played: Trajectory, truths: list[str], table: dict[str, Any]
    ) -> Iterator[tuple[float | None, Sample]]:
        """All seats' turns from the last on, with an advantage for those of this seat."""
        turns, numbers, after = played.recorded_match.turns, played.turn_numbers, 0.0
        stretches = zip(
            numbers, [*numbers[1:], len(turns)], played.rewards, played.values, strict=False
        )
        for first, end, reward, (prior, *_) in reversed(list(stretches)):
            after = reward + self.gamma * after
            for at in reversed(range(first, end)):
                state, move = f"{played.seat} {truths[at]}", turns[at].move or ""
                known = table.get(state, {})
                policy = turns[at].reply.probabilities or {move: 1.0}
                values = {own: _shrunk(known.get(own, (0.0, 0.0)), prior) for own in policy}
                value = sum(share * values[own] for own, share in policy.items())
                yield after - value if at == first else None, (state, move, after)
                after = value + self.gae_lambda * (after - values[move])

    def conflict_with(self, recipe: Any) -> str | None:
        if recipe.mode == "reply":
            return "vrpo needs every move's probability, which mode=reply does not give"
        return super().conflict_with(recipe)


def _shrunk(seen: tuple[float, float], prior: float) -> float:
    total, visits = seen
    return (total + _PRIOR_VISITS * prior) / (visits + _PRIOR_VISITS)


def _with_samples(table: dict[str, Any], samples: list[Sample]) -> dict[str, Any]:
    faded: dict[str, Any] = {}
    for state, known in table.items():
        for move, (total, visits) in known.items():
            if visits > _FORGOTTEN:
                faded.setdefault(state, {})[move] = _RETAINED * total, _RETAINED * visits
    for state, move, target in samples:
        total, visits = faded.setdefault(state, {}).get(move, (0.0, 0.0))
        faded[state][move] = total + target, visits + 1
    return faded
