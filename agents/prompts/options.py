"""The options that say how a language model is prompted, in play and in training alike."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from agents.prompts.experience import Experience, from_option
from agents.prompts.formats import FormatName
from agents.prompts.partner_model import PartnerModel
from agents.prompts.template import SHIPPED, compiled, uses
from agents.types import Decision
from games import InputError
from games.specs import Options

_LARGEST_TEMPLATE = 1 << 16
_EXPERIENCE_COUNT = 3


class TemplateText(Options):
    """A template's text. It is dumped as `{"text": ...}`, which is never taken for a path."""

    text: str = Field(min_length=1, max_length=_LARGEST_TEMPLATE)

    @field_validator("text")
    @classmethod
    def _compiles(cls, text: str) -> str:
        try:
            compiled(text)
        except InputError as error:
            raise ValueError(str(error)) from None
        return text

    def text_for(self, position: str) -> str:
        """The template that words a turn with this text."""
        return self.text


class PromptOptions(Options):
    """The template, the answer format and what a model is shown of earlier turns and runs."""

    prompt: TemplateText | None = None
    """Given as a file's path or a shipped template's name. None is the default template."""
    answer: FormatName = "tag"
    history: Literal["none", "chat", "notes"] = "none"
    history_tokens: int | None = Field(None, ge=1)
    """The bound on the earlier turns or the notes in a prompt."""
    experience: Experience | PartnerModel | None = Field(None, repr=False)
    """Given as a run's path, and kept as its content."""
    experience_count: int = Field(_EXPERIENCE_COUNT, ge=1, le=50)

    _read_experience = field_validator("experience", mode="before")(from_option)

    @field_validator("prompt", mode="before")
    @classmethod
    def _read_template(cls, given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        file = SHIPPED.get(str(given), given)
        text = read_text_file(file, _LARGEST_TEMPLATE, "64 KiB")
        # Unseen spaces after a block's tag would become a blank line of the prompt.
        text = "\n".join(line.rstrip() for line in text.split("\n"))
        if not text:
            raise ValueError(f"{file} is empty")
        try:
            compiled(text)
        except InputError as error:
            raise ValueError(f"{given}, {error}") from None
        is_default = text == SHIPPED["default"].read_text(encoding="utf-8").rstrip()
        return None if is_default else {"text": text}

    @model_validator(mode="after")
    def _fits_the_history(self) -> Self:
        if self.history_tokens and self.history == "none":
            raise ValueError("history_tokens needs history=chat or history=notes")
        if self.history == "notes" and self.prompt and "notes" not in self.prompt.text:
            raise ValueError("history=notes needs a template that prints {{ notes }}")
        return self

    @model_validator(mode="after")
    def _can_show_experience(self) -> Self:
        if self.experience_count != _EXPERIENCE_COUNT and type(self.experience) is not Experience:
            raise ValueError("experience_count needs experience=RUN")
        if self.experience and not self.prints_text:
            raise ValueError("experience needs a template that prints {{ text }}")
        return self

    @property
    def prints_text(self) -> bool:
        """Whether the prompt has a turn's text, to which experience and a discussion are added."""
        return self.prompt is None or uses(self.prompt.text, "text")

    def with_experience(self, decision: Decision, seed: int) -> Decision:
        """`decision`, with the nearest experience from other deals than that of `seed`."""
        if self.experience is None:
            return decision
        return self.experience.shown(decision, seed, self.experience_count, self.history == "chat")


def read_text_file(file: Any, most_bytes: int, limit: str) -> str:
    """A file's text without trailing space, or a `ValueError` that says why not."""
    path = Path(str(file)).expanduser()
    try:
        with path.open(encoding="utf-8-sig") as opened:
            text = "" if path.stat().st_size > most_bytes else opened.read(most_bytes + 1)
        if max(path.stat().st_size, len(text)) > most_bytes:
            raise ValueError(f"{file} is larger than {limit}")
    except (OSError, UnicodeError) as error:
        raise ValueError(f"{file} cannot be read as UTF-8 text: {error}") from None
    if "\0" in text:
        raise ValueError(f"{file} is not UTF-8 text; save it as UTF-8")
    return text.rstrip()
