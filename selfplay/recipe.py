"""A recipe: every setting of a training run, from a short TOML file."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from agents.local.settings import Precision
from arena.toml_file import read_toml
from games import InputError
from games.errors import unknown
from games.specs import Options, validate

_SHIPPED = Path(__file__).parent / "recipes"


class Recipe(Options):
    """docs/training.md explains each key."""

    description: str = ""
    game: str
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    system: str | None = None
    device: str = "auto"
    dtype: Precision = "float32"
    seed: int = 0

    steps: int = Field(50, ge=1)
    matches_per_step: int = Field(1024, ge=1, le=1_000_000)
    estimator: str = "rae"
    baseline_decay: float = Field(0.95, ge=0, le=1)
    reward_scale: float = Field(1.0, gt=0)

    objective: str = "mirror"
    step_size: float = Field(0.6, gt=0)
    entropy_start: float = Field(0.15, ge=0)
    entropy_end: float = Field(0.03, ge=0)
    optimism: float = Field(1.0, ge=0)
    carry_over: float = Field(0.8, ge=0, le=1)

    lora_rank: int = Field(16, ge=1)
    lora_alpha: float = Field(32, gt=0)
    updates_per_step: int = Field(3, ge=1)
    learning_rate: float = Field(3e-4, gt=0)
    warmup_updates: int = Field(5, ge=0)
    beta1: float = Field(0.7, ge=0, lt=1)
    beta2: float = Field(0.99, ge=0, lt=1)
    max_grad_norm: float = Field(1.0, gt=0)
    publish: Literal["average", "last"] = "average"

    checkpoint_every: int = Field(10, ge=1)
    baselines: tuple[str, ...] = ("random",)
    evaluation_deals: int = Field(200, ge=1)
    stored_matches: int = Field(8, ge=0)

    def entropy_weight(self, step: int) -> float:
        """Geometric from the first step's to the last's."""
        done = (step - 1) / max(1, self.steps - 1)
        return self.entropy_start ** (1 - done) * self.entropy_end**done


def recipes() -> dict[str, str]:
    """The recipes that ship with the package, and what each is for."""
    return {path.stem: read_toml(path)["description"] for path in sorted(_SHIPPED.glob("*.toml"))}


def load_recipe(source: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    path = Path(source).expanduser()
    if path.suffix.lower() != ".toml" and not path.is_file():
        if str(source) not in recipes():
            raise unknown("recipe", str(source), recipes())
        path = _SHIPPED / f"{source}.toml"
    return validate(Recipe, {**read_toml(path), **overrides}, f"recipe {source}")


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`key=value` pairs. A list is written as in TOML; anything else needs no quotes."""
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
