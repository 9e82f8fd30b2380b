"""How many matches a step plays.

The model's work grows with the distinct prompts of a step, and not with its matches. So a small
game can afford thousands of matches a step, and a large one a handful. No clock is read, so the
same seed gives the same steps on any machine.
"""

from collections.abc import Sequence
from typing import Any

from arena.records import Match, digest
from selfplay.rollouts.options import RolloutOptions

_NEW_PROMPT_COST = 8
"""Reading a prompt for the first time takes about as long as learning from this many."""
_FASTEST_GROWTH = 1.5


class StepSize:
    """`matches_per_step`; or with `prompts_per_step`, up to that many, going by the last step."""

    def __init__(self, options: RolloutOptions, survey: Sequence[Match]) -> None:
        self._options = options
        self._matches = float(len(survey) if options.prompts_per_step else options.matches_per_step)
        self._met: set[str] = set()
        self.observe(survey)
        self._met.clear()  # The model has not read them.

    @property
    def matches(self) -> int:
        group = self._options.group_size
        return max(1, int(self._matches / group)) * group

    def observe(self, matches: Sequence[Match]) -> None:
        options = self._options
        if options.prompts_per_step is None:
            return
        asked = [
            (match.game, turn.observation, turn.legal_moves, turn.reply.tokens)
            for match in matches
            for turn in match.turns
        ]
        prompts = {turn[:3] for turn in asked}
        texts = {digest(*turn) for turn in set(asked)}  # Each distinct reply counts as a prompt.
        cost = len(texts) + _NEW_PROMPT_COST * len(texts - self._met)
        self._met |= texts
        growth = min(
            options.prompts_per_step / max(1, cost),
            options.turns_per_prompt * len(prompts) / max(1, len(asked)),
            _FASTEST_GROWTH,
        )
        rounded = self.matches * growth + options.group_size / 2  # To the nearest whole group.
        self._matches = min(rounded, options.matches_per_step)

    def state_dict(self) -> dict[str, Any]:
        return {"matches": self._matches, "met": sorted(self._met)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._matches, self._met = state["matches"], set(state["met"])
