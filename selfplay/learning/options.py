"""The keys of a recipe that concern the model and its updates. docs/recipes.md explains each."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from agents.local.options import PROMPT_CACHE_MB, Engine, Mode, Precision
from agents.local.settings import LocalModel
from agents.prompts.options import PromptOptions
from agents.settings import TemplateArgs
from games.specs import Options, locate, validate
from selfplay.parts import IN_CHOOSE_MODE, IN_REPLY_MODE, Names, Needs, RunOptions, needs_key

_WITH_ADAPTER = Needs("a lora_rank above 0", lambda recipe: recipe.lora_rank)
_IS_NEW = Needs(
    "a model without an adapter, since one that it has is trained further as it is",
    lambda recipe: not agent_settings(recipe.options(PolicyOptions)).adapters,
)
_WITH_ADAM = Needs(
    "optimiser=adam or lora_rank=0", lambda r: r.optimiser == "adam" or not r.lora_rank
)
_WITH_AVERAGE = Needs("publish=average", lambda recipe: recipe.publish == "average")
_WITH_ANCHOR = Needs("anchor_weight", lambda r: r.anchor_weight or r.consults_anchor)
_WITHOUT_PROMPT_LIMIT = Needs("minibatch_prompts=none", lambda r: not r.minibatch_prompts)
_WITH_WARM_START = Needs("a warm start", lambda r: r.warm_start or r.warm_start_agent)
PRESETS = {"small": (64, 3), "medium": (256, 6), "large": (512, 12)}
"""The models that a run builds from random weights, with their width and layers."""
START_FOLDER = "start"
"""Where a run keeps that model as it was built."""
PRESET_KEY = "selfplay_preset"
"""In the config of such a model, and so of all that is trained from it."""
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

    lora_rank: Annotated[int, _IS_NEW] = Field(16, ge=0)
    adapter: Annotated[Literal["lora", "answer"], _WITH_ADAPTER, _IS_NEW] = "lora"
    lora_alpha: Annotated[float, _WITH_ADAPTER, _IS_NEW] = Field(32, gt=0)
    lora_layers: Annotated[int | None, _WITH_ADAPTER, _IS_NEW] = Field(None, ge=1)
    lora_modules: Annotated[Names, _WITH_ADAPTER, _IS_NEW] = ()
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

    @property
    def is_pretrained(self) -> bool:
        return is_pretrained(self.model)

    @property
    def whitens(self) -> bool:
        return bool(self.whitening and self.lora_rank)


def is_pretrained(model: str) -> bool:
    """False for a preset, and for a run or checkpoint that began as one."""
    configs = (locate(model) / name for name in ("config.json", "final/config.json"))
    marked = (
        model and file.is_file() and PRESET_KEY.encode() in file.read_bytes() for file in configs
    )
    return model not in PRESETS and not any(marked)


def agent_settings(options: PolicyOptions) -> LocalModel:
    """The `hf:` agent that training starts from."""
    # Choose mode trains the exact policy, whatever the sampling options.
    keys = _AGENT_OPTIONS - (_SAMPLING_OPTIONS if options.mode == "choose" else set())
    values = options.model_dump(include=keys) | {
        "prompt_cache_mb": options.prompt_cache_mb or PROMPT_CACHE_MB
    }
    if options.model in PRESETS:  # It is not built yet. A folder of that name is not meant.
        values["model"] = f"random weights/{options.model}"
    return validate(LocalModel, values, options.model)


class LearnerOptions(RunOptions):
    """The optimiser, its schedule, and which weights are published."""

    anchor_rate: Annotated[float, _WITH_ANCHOR] = Field(0.1, gt=0, le=1)
    text_weight: float = Field(0.0, ge=0)
    centring: float = Field(0.0, ge=0)
    sentence_centring: Annotated[float, needs_key("centring")] = Field(0.0, ge=0)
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
    keep_checkpoints: int | None = Field(None, ge=1)


class WarmStartOptions(Options):
    """Whose turns are imitated before self-play begins, and how much."""

    seed: int = 0
    warm_start: str | None = None
    warm_start_agent: str | None = None
    warm_start_updates: Annotated[int, _WITH_WARM_START] = Field(20, ge=1)
    warm_start_rate: Annotated[float | None, _WITH_WARM_START] = Field(None, gt=0)
    warm_start_turns: Annotated[int, _WITH_WARM_START] = Field(32, ge=1)
