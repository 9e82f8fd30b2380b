"""The keys of a recipe that concern the model and its updates. docs/recipes.md explains each."""

import math
from typing import Annotated, Literal

from pydantic import Field, model_validator

import arena.jobs  # noqa: F401 - It provides the reader of an `experience` key.
from agents.local.options import PROMPT_CACHE_MB, Engine, Mode, Precision
from agents.local.settings import LocalModel
from agents.prompts.options import PromptOptions
from agents.prompts.wordings import Wording, training_wording
from agents.settings import TemplateArgs
from games.specs import Options, validate
from selfplay.parts import IN_CHOOSE_MODE, IN_REPLY_MODE, Names, Needs, RunOptions

_WITH_ADAPTER = Needs("a lora_rank above 0", lambda recipe: recipe.lora_rank)
_WITH_ADAM = Needs("optimiser=adam", lambda recipe: recipe.optimiser == "adam")
_WITH_AVERAGE = Needs("publish=average", lambda recipe: recipe.publish == "average")
_WITH_ANCHOR = Needs("anchor_weight", lambda recipe: recipe.has_anchor())
_WITHOUT_PROMPT_LIMIT = Needs("no minibatch_prompts", lambda r: not r.minibatch_prompts)
_WITH_WARM_START = Needs("a warm start", lambda r: r.warm_start or r.warm_start_agent)
_AGENT_OPTIONS = {
    "model", "mode", "system", "template_args", "temperature", "top_p", "top_k", "max_tokens",
    "batch_size", "engine", "device", "dtype", *PromptOptions.model_fields,
}  # fmt: skip
_SAMPLING_OPTIONS = {"temperature", "top_p", "top_k"}


class PolicyOptions(PromptOptions):
    """The model, how it is prompted, and which of its weights are trained."""

    seed: int = 0
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    mode: Mode = "choose"
    wordings: int = Field(0, ge=0)
    system: str | None = None
    template_args: TemplateArgs = Field(default_factory=dict)
    temperature: Annotated[float, IN_REPLY_MODE] = Field(1.0, gt=0)
    top_p: Annotated[float, IN_REPLY_MODE] = Field(1.0, gt=0, le=1)
    top_k: Annotated[int | None, IN_REPLY_MODE] = Field(None, ge=1)
    max_tokens: Annotated[int, IN_REPLY_MODE] = Field(256, ge=1)
    batch_size: int = Field(32, ge=1)
    engine: Annotated[Engine, IN_REPLY_MODE] = "rows"
    device: str = "auto"
    dtype: Precision = "float32"

    lora_rank: int = Field(16, ge=0)
    adapter: Annotated[Literal["lora", "answer"], _WITH_ADAPTER] = "lora"
    lora_alpha: Annotated[float, _WITH_ADAPTER] = Field(32, gt=0)
    lora_layers: Annotated[int | None, _WITH_ADAPTER] = Field(None, ge=1)
    lora_modules: Annotated[Names, _WITH_ADAPTER] = ()
    adapter_per_role: bool = False
    whitening: Annotated[float, _WITH_ADAPTER] = Field(0.0, ge=0)

    prompt_cache_mb: Annotated[int, _WITH_ADAPTER] = Field(0, ge=0, le=1_000_000)
    batch_tokens: int | None = Field(None, ge=1)
    gradient_checkpointing: bool = False
    legal_weight: Annotated[float, IN_CHOOSE_MODE] = Field(0.0, ge=0)

    @model_validator(mode="after")
    def _roles_have_adapters(self) -> "PolicyOptions":
        if self.adapter_per_role and not self.lora_rank:
            raise ValueError("adapter_per_role needs a lora_rank above 0")
        return self

    @model_validator(mode="after")
    def _can_be_trained(self) -> "PolicyOptions":
        if self.model.startswith("panel:"):
            raise ValueError("a panel cannot be trained; it can be an opponent or a baseline")
        # What is left out for the deal in play would tell a learner how that deal ended before.
        if self.experience and self.experience.run_seed == self.seed:
            raise ValueError(
                f"the experience is of a run with seed {self.seed}, whose deals training would "
                "play again; set another seed"
            )
        return self

    @model_validator(mode="after")
    def _can_vary_its_wording(self) -> "PolicyOptions":
        causes = {
            "a prompt": self.prompt,
            "adapter=answer": self.lora_rank and self.adapter == "answer",
            "whitening": self.whitens,
        }
        if self.wordings and (cause := next(filter(causes.get, causes), None)):
            raise ValueError(f"{cause} holds a run to one prompt, so wordings must be 0")
        return self

    def wording(self, step: int, templates: int = 1) -> Wording | None:
        """That of a step's prompts, or None if the run has only its own."""
        if not self.wordings:
            return None
        # A conversation keeps to one template.
        templates = templates if self.history == "none" else 1
        number = (step - 1) % math.ceil(self.wordings / templates)
        return training_wording(number, self.seed, templates)

    @property
    def whitens(self) -> bool:
        return bool(self.whitening and self.lora_rank)


def agent_settings(options: PolicyOptions) -> LocalModel:
    """The `hf:` agent that training starts from."""
    # Choose mode trains the exact policy, whatever the sampling options.
    keys = _AGENT_OPTIONS - (_SAMPLING_OPTIONS if options.mode == "choose" else set())
    values = options.model_dump(include=keys) | {
        "prompt_cache_mb": options.prompt_cache_mb or PROMPT_CACHE_MB
    }
    return validate(LocalModel, values, options.model)


class ReferenceOptions(Options):
    """The weights of the policy's KL from its starting model and from its anchor."""

    kl_weight: float = Field(0.0, ge=0)
    anchor_weight: float = Field(0.0, ge=0)
    anchor: Annotated[Literal["moves", "weights"], _WITH_ANCHOR] = "weights"
    anchor_rate: Annotated[float, _WITH_ANCHOR] = Field(0.1, gt=0, le=1)

    def has_move_anchor(self, consulted: str | None) -> bool:
        """An objective that has `consulted` the anchor needs one that can score any text."""
        return bool(self.anchor_weight) and self.anchor == "moves" and consulted != "anchor"


class LearnerOptions(RunOptions, ReferenceOptions):
    """The optimiser, its schedule, and which weights are published."""

    text_weight: float = Field(0.0, ge=0)
    centring: float = Field(0.0, ge=0)
    optimiser: Literal["adam", "muon"] = "adam"
    updates_per_step: int = Field(3, ge=1)
    minibatch_prompts: int | None = Field(None, ge=1)
    minibatches: Annotated[int, _WITHOUT_PROMPT_LIMIT] = Field(1, ge=1)
    learning_rate: float = Field(3e-4, gt=0)
    warmup_updates: int = Field(5, ge=0)
    decay: Literal["linear", "cosine", "none"] = "linear"
    beta1: float = Field(0.7, ge=0, lt=1)
    beta2: Annotated[float, _WITH_ADAM] = Field(0.99, ge=0, lt=1)
    weight_decay: float = Field(0.0, ge=0)
    max_grad_norm: float = Field(1.0, gt=0)
    warm_start_temperature: Annotated[float, _WITH_WARM_START, IN_REPLY_MODE] = Field(1.0, gt=0)
    publish: Literal["average", "last"] = "last"
    average_power: Annotated[int, _WITH_AVERAGE] = Field(1, ge=0)
    learners: int = Field(1, ge=1, le=1024)

    def learning_rate_after(self, updates: int) -> float:
        """`updates` counts passes over a step's experience, however many minibatches each has."""
        done = updates / (self.steps * self.updates_per_step)
        left = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "none": 1}
        warm = min(1.0, (updates + 1) / (self.warmup_updates + 1))
        return self.learning_rate * warm * left[self.decay]


class WarmStartOptions(Options):
    """Whose turns are imitated before self-play begins, and how much."""

    seed: int = 0
    warm_start: str | None = None
    warm_start_agent: str | None = None
    warm_start_updates: Annotated[int, _WITH_WARM_START] = Field(20, ge=1)
    warm_start_rate: Annotated[float | None, _WITH_WARM_START] = Field(None, gt=0)
    warm_start_turns: Annotated[int, _WITH_WARM_START] = Field(32, ge=1)


class CheckpointOptions(Options):
    """How many checkpoints stay on disk."""

    keep_checkpoints: int | None = Field(None, ge=1)
