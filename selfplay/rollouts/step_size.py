"""How many matches a step plays.

The model's work grows with the distinct prompts of a step, and not with its matches. So a small
game can afford thousands of matches a step, and a large one a handful. No clock is read, so the
same seed gives the same steps on any machine.
"""

from collections.abc import Sequence
from typing import Any

from arena.records import Match, digest
from selfplay.estimators.trajectories import policy_turns
from selfplay.rollouts.options import RolloutOptions
from selfplay.rollouts.survey import distinct_prompts

_NEW_PROMPT_COST = 8
"""Reading a prompt for the first time takes about as long as learning from this many."""
_FASTEST_GROWTH = 1.5


class StepSize:
    """How many fresh matches the next step plays.

    That is `matches_per_step`. With `turns_per_step` or `prompts_per_step` it is up to that many,
    going by the last step.
    """

    def __init__(
        self, options: RolloutOptions, survey: Sequence[Match], reworded: bool = False
    ) -> None:
        """If prompts are `reworded` at each step, none is cheaper for having been met before."""
        self._options = options
        known, most = distinct_prompts(survey), options.prompts_per_step
        is_small = not most or known <= most
        self._new_prompt_cost = 0 if reworded and is_small else _NEW_PROMPT_COST
        self.prompts = known if is_small else (most or 0) // (1 + _NEW_PROMPT_COST)
        """About how many distinct prompts a step will have."""
        self._matches = float(len(survey) if options.prompts_per_step else options.matches_per_step)
        self._met: set[str] = set()
        self._turns_owed = 0
        """How far the run is behind `turns_per_step`."""
        if options.turns_per_step:
            length = sum(len(match.turns) for match in survey) / len(survey)
            self._resize(options.turns_per_step / max(1, length))
        else:
            self.observe(survey)
        self._met.clear()  # The model has not read them.

    @property
    def matches(self) -> int:
        group = self._options.group_size
        return max(1, int(self._matches / group)) * group

    def observe(self, matches: Sequence[Match]) -> None:
        if turns := self._options.turns_per_step:
            self._resize(self.matches * self._growth_by_turns(matches, turns))
        elif prompts := self._options.prompts_per_step:
            self._resize(self.matches * self._growth_by_prompts(matches, prompts))

    def _resize(self, matches: float) -> None:
        rounded = matches + self._options.group_size / 2  # To the nearest whole group.
        self._matches = min(rounded, self._options.matches_per_step)

    def _growth_by_turns(self, matches: Sequence[Match], wanted: int) -> float:
        """Later steps make up for what this one missed, so that a run's total comes out right."""
        played = policy_turns(matches)
        self._turns_owed += wanted - played
        made_up = max(-wanted / 2, min(self._turns_owed, wanted / 2))
        return (wanted + made_up) / max(1, played)

    def _growth_by_prompts(self, matches: Sequence[Match], wanted: int) -> float:
        asked = [
            (match.game, turn.observation, turn.legal_moves, turn.reply.tokens)
            for match in matches
            for turn in match.turns
        ]
        prompts = {turn[:3] for turn in asked}
        texts = {digest(*turn) for turn in set(asked)}  # Each distinct reply counts as a prompt.
        cost = len(texts) + self._new_prompt_cost * len(texts - self._met)
        self._met |= texts
        return min(
            wanted / max(1, cost),
            self._options.turns_per_prompt * len(prompts) / max(1, len(asked)),
            _FASTEST_GROWTH,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"matches": self._matches, "met": sorted(self._met), "owed": self._turns_owed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._matches, self._met = state["matches"], set(state["met"])
        self._turns_owed = state["owed"]
