"""The keys of a recipe that concern a step's matches. docs/recipes.md explains each."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from selfplay.parts import Mix, Needs, RunOptions, needs_key

SELF, POOL = "self", "pool"

_WITH_POOL = Needs("pool among the opponents", lambda recipe: POOL in recipe.opponents)


class RolloutOptions(RunOptions):
    """The games, the opponents and the size of a step."""

    games: Mix
    matches_per_step: int = Field(1024, ge=1, le=1_000_000)
    prompts_per_step: int | None = Field(None, ge=1)
    turns_per_prompt: Annotated[int, needs_key("prompts_per_step")] = Field(256, ge=1)
    group_size: int = Field(1, ge=1)
    max_turns: int = Field(10_000, ge=1)
    opponents: Mix = Field(default_factory=lambda: {SELF: 1.0})
    pool: Annotated[Literal["recent", "uniform", "quality"], _WITH_POOL] = "uniform"
    max_staleness: int = Field(0, ge=0, le=100)
    importance_cap: Annotated[float, needs_key("max_staleness")] = Field(2.0, ge=1)
    stored_matches: int = Field(8, ge=0)

    @model_validator(mode="after")
    def _has_whole_groups(self) -> "RolloutOptions":
        if self.matches_per_step % self.group_size:
            raise ValueError("matches_per_step must be a multiple of group_size")
        return self
