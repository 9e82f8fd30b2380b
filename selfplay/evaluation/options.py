"""The keys of a recipe that concern evaluation. docs/recipes.md explains each."""

from pydantic import Field

from agents.prompts.wordings import MOST_UNSEEN
from games.specs import Options
from selfplay.parts import Mix, Names


class EvaluationOptions(Options):
    """What each checkpoint plays, and against whom."""

    seed: int = 0
    games: Mix
    max_turns: int = Field(10_000, ge=1)
    held_out: Names = ()
    baselines: Names = ("random",)
    evaluation_deals: int = Field(200, ge=1)
    unseen_wordings: int = Field(0, ge=0, le=MOST_UNSEEN)
