"""Self-Challenging: the model sets a task, tries it several times, and learns from both."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from arena.records import Match
from games.tasks import SETTING
from selfplay.credit.estimators import Estimates, Rae, StateReader
from selfplay.credit.trajectories import Batch


class SelfChallenging(Rae):
    """`Rae` for the tries. The moves that set a task get its `pay`, less the step's mean."""

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        pays = self._pays({played.recorded_match.id: played.recorded_match for played in batch})
        usual, estimates = fmean(pays.values() or [0.0]), []
        if pays:
            self.log("task pay", usual)
        for played, advantage in zip(batch, super().estimate(batch, policy), strict=True):
            for_task = pays.get(played.recorded_match.id, 0.0) - usual
            sets = (turn.observation.endswith(SETTING) for turn in played.turns)
            estimates.append([for_task if is_setting else advantage for is_setting in sets])
        return estimates

    def _pays(self, matches: dict[str, Match]) -> dict[str, float]:
        tries = defaultdict(list)
        for match in matches.values():
            if match.branching:
                tries[match.branching.parent].append(match)
        pays = {}
        for name, match in matches.items():
            if (moves := setting_moves(match)) and moves < len(match.turns):
                solver = match.turns[moves].seat
                pays[name] = pay([each.returns[solver] for each in (match, *tries[name])])
            elif moves:  # The rules are the checker: a match that is over is no task.
                pays[name] = 0.0
        return pays

    def conflict_with(self, recipe: Any) -> str | None:
        if recipe.sampler != "challenges":
            return "self_challenging needs several tries at each task, so set sampler=challenges"
        return super().conflict_with(recipe)


def setting_moves(match: Match) -> int:
    return sum(turn.observation.endswith(SETTING) for turn in match.turns)


def pay(returns: Sequence[float]) -> float:
    """1 if half of the tries succeed, and 0 if all do. The best try shows what can be done."""
    successes = returns.count(max(returns)) / len(returns)
    return 1 - abs(2 * successes - 1)
