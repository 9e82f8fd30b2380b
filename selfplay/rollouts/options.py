"""The keys of a recipe that concern its matches. docs/recipes.md explains each."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from agents.prompts.wordings import MOST_UNSEEN
from games.specs import Options
from selfplay.parts import IN_PLAY, Mix, Names, Needs, RunOptions, needs_key

SELF, POOL = "self", "pool"

_WITH_POOL = Needs("pool among the opponents", lambda recipe: POOL in recipe.opponents)
_MAY_BE_REFUSED = Needs("mode=reply", lambda recipe: recipe.mode == "reply")
_BY_PROMPTS = Needs("turns_per_step=none", lambda recipe: not recipe.turns_per_step)
_OFF_POLICY = Needs("max_staleness or rollout_url", lambda r: r.max_staleness or r.rollout_url)


def _server_addresses(given: tuple[str, ...]) -> tuple[str, ...]:
    """Each server once, without the `/v1` that API clients add. Errors never quote an address."""
    urls = [url.strip() for text in given for url in text.split(",") if url.strip()]
    for url in urls:
        if any(mark in url for mark in "@?#"):
            raise ValueError(
                "a run stores its settings, so an address may hold no login and no query. "
                "Give the server's key in the variable VLLM_API_KEY."
            )
        if not _is_http_address(url):
            raise ValueError("must be one or more addresses such as http://127.0.0.1:8000")
    return tuple(dict.fromkeys(url.rstrip("/").removesuffix("/v1") for url in urls))


def _is_http_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


class RolloutOptions(RunOptions):
    """The games, the opponents and the size of a step."""

    games: Mix
    matches_per_step: int = Field(1024, ge=1, le=1_000_000)
    prompts_per_step: Annotated[int | None, _BY_PROMPTS] = Field(None, ge=1)
    turns_per_prompt: Annotated[int, needs_key("prompts_per_step"), _BY_PROMPTS, IN_PLAY] = Field(
        256, ge=1
    )
    turns_per_step: int | None = Field(None, ge=1)
    group_size: int = Field(1, ge=1)
    max_turns: int = Field(10_000, ge=1)
    retry_steps: Annotated[int, _MAY_BE_REFUSED, IN_PLAY] = Field(0, ge=0)
    opponents: Annotated[Mix, IN_PLAY] = Field(default_factory=lambda: {SELF: 1.0})
    pool: Annotated[Literal["recent", "uniform", "quality"], _WITH_POOL] = "uniform"
    max_staleness: Annotated[int, IN_PLAY] = Field(0, ge=0, le=100)
    rollout_url: Annotated[Names, AfterValidator(_server_addresses)] = ()
    importance_cap: Annotated[float, _OFF_POLICY] = Field(2.0, ge=1)
    stored_matches: Annotated[int, IN_PLAY] = Field(8, ge=0)

    @model_validator(mode="after")
    def _has_whole_groups(self) -> "RolloutOptions":
        if self.matches_per_step % self.group_size:
            raise ValueError("matches_per_step must be a multiple of group_size")
        return self


class EvaluationOptions(Options):
    """What each checkpoint plays, and against whom."""

    seed: int = 0
    games: Mix
    max_turns: int = Field(10_000, ge=1)
    held_out: Names = ()
    baselines: Names = ("random",)
    evaluation_deals: int = Field(200, ge=1)
    unseen_wordings: int = Field(0, ge=0, le=MOST_UNSEEN)
    questions: Names = ()
    answer_tokens: Annotated[int, needs_key("questions")] = Field(512, ge=1)
