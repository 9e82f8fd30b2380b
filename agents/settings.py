"""What every kind of agent declares before one is built."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator

from agents.prompts.options import PromptOptions, read_text_file
from agents.prompts.pictures import Images, picture_refusal
from agents.prompts.prompter import Prompter
from agents.prompts.samples import sample_turns
from agents.types import Agent, Decision, Replies
from games import GameInfo, InputError
from games.specs import Options, literal

FINGERPRINT = "fingerprint"
"""In an identity or a run's settings: digests of files, which older runs did not store."""

_LARGEST_CONTEXT = 1 << 20
_RENDERING_OPTIONS = {
    "add_generation_prompt", "chat_template", "continue_final_message", "conversation",
    "conversations", "max_length", "messages", "padding", "return_assistant_tokens_mask",
    "return_dict", "return_tensors", "sanitize_control_tokens", "tokenize", "tokenizer_kwargs",
    "truncation",
}  # fmt: skip
"""Names that transformers takes for itself when it renders a chat template."""


def _json_object(value: Any) -> Any:
    if not isinstance(parsed := literal(value), dict):
        raise ValueError('must be a JSON object, such as {"enable_thinking": false}')
    return parsed


def _only_template_variables(arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if taken := _RENDERING_OPTIONS & arguments.keys():
        raise ValueError(f"may not set {min(taken)}, which is no variable of a template")
    return dict(sorted(arguments.items()))


TemplateArgs = Annotated[
    dict[str, JsonValue], BeforeValidator(_json_object), AfterValidator(_only_template_variables)
]
"""Variables for a model's chat template."""


class AgentSettings(Options):
    """The checked options of one kind of agent. Subclasses declare them as fields."""

    argument: ClassVar[str | None] = None
    """The field that the `ARGUMENT` of `KIND:ARGUMENT` fills."""
    operational: ClassVar[frozenset[str]] = frozenset()
    """Fields that may change without making it another agent."""
    needs_terminal: ClassVar[bool] = False
    declares_spending: ClassVar[bool] = True
    """Whether `reply_limit` and `cost` tell what it will spend."""

    @abstractmethod
    def build(self) -> Agent: ...

    def refusal(self, game: GameInfo) -> str | None:
        """Why this agent cannot play `game` fairly."""
        return None

    def warning(self, game: GameInfo) -> str | None:
        """What a user should know before this agent plays `game`."""
        return None

    def identity(self) -> dict[str, Any]:
        """JSON data that changes when the agent's play would. A run takes secrets out of it."""
        return self.model_dump(mode="json", exclude=set(self.operational), exclude_defaults=True)

    def files(self) -> list[str]:
        """The paths that `build` may read, which a worker on another machine needs copies of."""
        return []

    @property
    def may_use_gpu(self) -> bool:
        return False

    def for_another_process(self) -> Self:
        """These settings for a worker or a learner."""
        return self

    @property
    def deterministic(self) -> bool:
        """Whether it always answers one position with one move."""
        return False

    @property
    def is_async(self) -> bool:
        """Whether it waits on a server. Such an agent stays with the runner."""
        return False

    @property
    def reply_limit(self) -> int | None:
        """The most tokens that it writes in a turn; None if it uses no tokens."""
        return None

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """The price of so many tokens; None if it is not known."""
        return 0.0


class Baseline(AgentSettings):
    """An agent with nothing to load, which is therefore its own settings."""

    @abstractmethod
    def act(self, decisions: Sequence[Decision]) -> Replies: ...

    def build(self) -> Agent:
        return self


class ModelSettings(PromptOptions, AgentSettings):
    """Options that all language models share."""

    argument = "model"

    model: str
    system: str | None = None
    context: str | None = None
    """Given as a file's path, and kept as its text."""
    template_args: TemplateArgs = Field(default_factory=dict)
    images: Images = False

    @field_validator("context", mode="before")
    @classmethod
    def _read_context(cls, file: Any) -> str | None:
        return read_text_file(file, _LARGEST_CONTEXT, "1 MiB").strip() or None

    @property
    def system_prompt(self) -> str | None:
        return "\n\n".join(filter(None, [self.system, self.context])) or None

    @property
    def chooses(self) -> bool:
        """Whether it only picks among the legal moves, and writes nothing."""
        return False

    def prompter(self, *, choosing: bool = False, has_tools: bool = True) -> Prompter:
        system, images = self.system_prompt, self.images
        return Prompter(self, system, choosing=choosing, has_tools=has_tools, images=images)

    def refusal(self, game: GameInfo) -> str | None:
        if self.images and (reason := picture_refusal(game)):
            return reason
        if self.prompt is None:
            return None
        prompter = self.prompter(choosing=self.chooses)
        try:
            for decision in sample_turns(game):
                if not self.chooses or len(decision.legal_moves) > 1:
                    prompter.check(decision)
        except InputError as error:
            return str(error)
        return None

    def as_writer(self, least_tokens: int, limit: int | None = None) -> Self:
        """The same model, set to answer a request in free text.

        Its replies end at `limit`, or else at any limit of its own, raised to `least_tokens`.
        """
        limits = self.model_dump(include={"max_tokens", "max_completion_tokens"}, exclude_none=True)
        if limit is not None:
            return self.model_copy(update=dict.fromkeys(limits or ["max_tokens"], limit))
        return self.model_copy(update={k: max(v, least_tokens) for k, v in limits.items()})
