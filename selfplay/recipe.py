"""A recipe: every setting of a training run, from a short TOML file."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

import games
from agents.local.options import Precision
from agents.registry import parse_spec
from agents.settings import TemplateArgs
from arena.cluster.placement import Placement
from arena.toml_file import read_toml
from games import InputError
from games.errors import unknown
from games.specs import validate

_SHIPPED = Path(__file__).parent / "recipes"


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_weights(value: Any) -> Any:
    listed = _as_list(value)
    return {str(name): 1 for name in listed} if isinstance(listed, list | tuple) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Mix = Annotated[dict[str, PositiveFloat], BeforeValidator(_as_weights), Field(min_length=1)]
"""A name, a list of names, or a table of their weights."""


class Recipe(Placement):
    """docs/recipes.md explains each key."""

    description: str = ""
    seed: int = 0

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    mode: Literal["choose", "reply"] = "choose"
    system: str | None = None
    template_args: TemplateArgs = Field(default_factory=dict)
    temperature: float = Field(1.0, gt=0)
    max_tokens: int = Field(256, ge=1)
    batch_size: int = Field(32, ge=1)
    device: str = "auto"
    dtype: Precision = "float32"

    games: Mix
    steps: int = Field(50, ge=1)
    matches_per_step: int = Field(1024, ge=1, le=1_000_000)
    prompts_per_step: int | None = Field(None, ge=1)
    turns_per_prompt: int = Field(256, ge=1)
    group_size: int = Field(1, ge=1)
    max_turns: int = Field(10_000, ge=1)
    opponents: Mix = Field(default_factory=lambda: {"self": 1.0})
    pool: Literal["recent", "uniform", "quality"] = "uniform"

    format_reward: float = 0.0
    invalid_penalty: float = Field(0.0, ge=0)
    forfeit_returns: tuple[float, float] | None = None
    length_penalty: float = Field(0.0, ge=0)
    free_tokens: int = Field(11, ge=0)
    penalty_tokens: int = Field(2037, ge=1)

    estimator: str = "rae"
    baseline_decay: float = Field(0.95, ge=0, le=1)
    gamma: float = Field(1.0, ge=0, le=1)
    gae_lambda: float = Field(1.0, ge=0, le=1)
    normalise_by_game: bool = False
    keep_groups: float = Field(1.0, gt=0, le=1)
    scale_returns: bool = False
    reward_scale: float = Field(1.0, gt=0)

    objective: str = "mirror"
    entropy_start: float = Field(0.0, ge=0)
    entropy_end: float = Field(0.0, ge=0)
    entropy_over: Literal["tokens", "moves"] = "tokens"
    kl_weight: float = Field(0.0, ge=0)
    anchor_weight: float = Field(0.0, ge=0)
    anchor_rate: float = Field(0.1, gt=0, le=1)
    prior_turns: float = Field(0.0, ge=0)
    visit_power: float = Field(1.0, ge=0, le=1)
    average_over: Literal["turns", "tokens"] = "turns"
    ratio: Literal["token", "turn"] = "token"
    clip_below: float = Field(0.2, gt=0, lt=1)
    clip_above: float = Field(0.2, gt=0)
    step_size: float = Field(0.6, gt=0)
    optimism: float = Field(1.0, ge=0)
    carry_over: float = Field(0.8, ge=0, le=1)

    adapter: Literal["lora", "answer"] = "lora"
    prompt_cache_mb: int = Field(0, ge=0, le=1_000_000)
    whitening: float = Field(0.0, ge=0)
    lora_rank: int = Field(16, ge=0)
    lora_alpha: float = Field(32, gt=0)
    lora_layers: int | None = Field(None, ge=1)
    lora_modules: Names = ()
    adapter_per_role: bool = False
    updates_per_step: int = Field(3, ge=1)
    minibatch_prompts: int | None = Field(None, ge=1)
    learning_rate: float = Field(3e-4, gt=0)
    warmup_updates: int = Field(5, ge=0)
    decay: Literal["linear", "cosine", "none"] = "linear"
    beta1: float = Field(0.7, ge=0, lt=1)
    beta2: float = Field(0.99, ge=0, lt=1)
    max_grad_norm: float = Field(1.0, gt=0)
    batch_tokens: int | None = Field(None, ge=1)
    gradient_checkpointing: bool = False

    learners: int = Field(1, ge=1, le=1024)
    max_staleness: int = Field(0, ge=0, le=100)
    importance_cap: float = Field(2.0, ge=1)

    warm_start: str | None = None
    warm_start_agent: str | None = None
    warm_start_updates: int = Field(20, ge=1)
    warm_start_turns: int = Field(32, ge=1)

    publish: Literal["average", "last"] = "last"
    average_power: int = Field(1, ge=0)
    checkpoint_every: int = Field(10, ge=1)
    keep_checkpoints: int | None = Field(None, ge=1)
    held_out: Names = ()
    baselines: Names = ("random",)
    evaluation_deals: int = Field(200, ge=1)
    stored_matches: int = Field(8, ge=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> "Recipe":
        if self.matches_per_step % self.group_size:
            raise ValueError("matches_per_step must be a multiple of group_size")
        if self.keep_groups < 1 and self.group_size == 1:
            raise ValueError("keep_groups compares rollouts of a deal, so group_size must exceed 1")
        if self.adapter_per_role and not self.lora_rank:
            raise ValueError("adapter_per_role needs a lora_rank above 0")
        if self.objective == "mirror" and self.mode == "reply":
            raise ValueError("mirror needs every move's probability, which only mode choose gives")
        if self.objective == "mirror" and self.anchor_weight:
            raise ValueError("mirror damps its steps in its own way, so it needs anchor_weight=0")
        if self.mode == "choose" and self.temperature != 1:
            raise ValueError("temperature is for mode reply; mode choose trains its exact policy")
        if bool(self.entropy_start) != bool(self.entropy_end):
            raise ValueError("entropy_start and entropy_end must both be 0, or neither")
        if self.learners > 1 and self.worker_gpus % 1:
            raise ValueError("learners cannot share a GPU, so worker_gpus must be a whole number")
        if self.max_staleness and not self.uses_workers:
            raise ValueError(
                "max_staleness lets workers play ahead, so it needs --workers 2 or more"
            )
        return self

    @property
    def entropy_has_gradient(self) -> bool:
        """Whether the loss uses the entropy of a reply's tokens."""
        return bool(self.entropy_start) and self.entropy_over == "tokens"

    def is_checkpoint(self, step: int) -> bool:
        return step % self.checkpoint_every == 0 or step == self.steps

    def entropy_weight(self, step: int) -> float:
        """Geometric from the first step's to the last's."""
        done = (step - 1) / max(1, self.steps - 1)
        return self.entropy_start ** (1 - done) * self.entropy_end**done

    def learning_rate_after(self, updates: int) -> float:
        done = updates / (self.steps * self.updates_per_step)
        left = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "none": 1}
        warm = min(1.0, (updates + 1) / (self.warmup_updates + 1))
        return self.learning_rate * warm * left[self.decay]

    def identity(self) -> dict[str, Any]:
        """The settings that a continued run must keep. The others are how it fits a machine."""
        free = {"description", "device", "batch_size", "batch_tokens", "gradient_checkpointing"}
        free |= {"prompt_cache_mb", "learners", *Placement.model_fields}
        return self.model_dump(mode="json", exclude=free)


def recipes() -> dict[str, str]:
    """The recipes that ship with the package, and what each is for."""
    return {path.stem: read_toml(path)["description"] for path in sorted(_SHIPPED.glob("*.toml"))}


def load_recipe(source: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    path = Path(source).expanduser()
    if path.suffix.lower() != ".toml" and not path.is_file():
        if str(source) not in recipes():
            raise unknown("recipe", str(source), recipes())
        path = _SHIPPED / f"{source}.toml"
    keys = read_toml(path)
    for key, by_value in keys.pop("when", {}).items():
        keys |= by_value.get(str({**keys, **overrides}.get(key)), {})
    if "games" not in {**keys, **overrides}:
        raise InputError(f"recipe {source} names no game; give one with --game, or as `games`")
    recipe = validate(Recipe, {**keys, **overrides}, f"recipe {source}")
    if "games" in overrides and "baselines" not in overrides:
        return recipe.model_copy(update={"baselines": _fitting_baselines(recipe)})
    return recipe


def _fitting_baselines(recipe: Recipe) -> tuple[str, ...]:
    """A recipe's baselines were chosen for its own games. These can play some of the given ones."""
    played = [games.info(spec) for spec in (*recipe.games, *recipe.held_out)]
    fitting = tuple(
        spec
        for spec in recipe.baselines
        if not all(parse_spec(spec).settings.refusal(game) for game in played)
    )
    return ("random",) if recipe.baselines and not fitting else fitting


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`key=value` pairs. A list or table is written as in TOML; text needs no quotes."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes key=value, not {assignment!r}")
        try:
            overrides[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = value
    return overrides
