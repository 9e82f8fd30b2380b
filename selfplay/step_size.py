"""How many matches a step plays.

The model's work grows with the distinct prompts of a step, and not with its matches. So a small
game can afford thousands of matches a step, and a large one a handful. No clock is read, so the
same seed gives the same steps on any machine.
"""

from collections.abc import Sequence
from typing import Any

from arena.records import Match, digest
from selfplay.recipe import Recipe

_NEW_PROMPT_COST = 8
"""Reading a prompt for the first time takes about as long as learning from this many."""
_FASTEST_GROWTH = 1.5


class StepSize:
    """`matches_per_step`; or with `prompts_per_step`, up to that many, going by the last step."""

    def __init__(self, recipe: Recipe, survey: Sequence[Match]) -> None:
        self._recipe = recipe
        self._matches = float(recipe.matches_per_step)
        self._met: set[str] = set()
        self.observe(survey)
        self._met.clear()  # The model has not read them.

    @property
    def matches(self) -> int:
        group = self._recipe.group_size
        return max(1, int(self._matches / group)) * group

    def observe(self, matches: Sequence[Match]) -> None:
        recipe = self._recipe
        if recipe.prompts_per_step is None:
            return
        asked = [(m.game, turn.observation, turn.legal_moves) for m in matches for turn in m.turns]
        prompts = {digest(*prompt) for prompt in set(asked)}
        cost = len(prompts) + _NEW_PROMPT_COST * len(prompts - self._met)
        self._met |= prompts
        growth = min(
            recipe.prompts_per_step / max(1, cost),
            recipe.turns_per_prompt * len(prompts) / max(1, len(asked)),
            _FASTEST_GROWTH,
        )
        self._matches = min(max(1.0, len(matches)) * growth + 0.5, recipe.matches_per_step)

    def state_dict(self) -> dict[str, Any]:
        return {"matches": self._matches, "met": sorted(self._met)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._matches, self._met = state["matches"], set(state["met"])
