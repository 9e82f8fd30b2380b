"""The options of an `hf:` agent, and those that a checkpoint's folder remembers."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from agents.local.fingerprint import setup_digest, weight_digests
from agents.prompts.options import PromptOptions
from agents.prompts.samples import sample_turns
from agents.settings import FINGERPRINT, ModelSettings
from games import GameInfo, InputError
from games.registry import needs_text
from games.specs import locate, validate

SETTINGS_FILE = "arena_agent.json"
PROMPT_CACHE_MB = 6144
ADAPTER_FILE = "adapter_config.json"
FITTED_FOLDER = "fitted"
"""Where a checkpoint keeps an adapter that the usual loaders would apply wrongly, or not at all."""
INVOCATION, _BASE = "alora_invocation_tokens", "base_model_name_or_path"
_REMEMBERED = {"mode", "system", "chat_template", "template_args", "max_tokens", "roles", "dtype"}
_REMEMBERED |= PromptOptions.model_fields.keys()
_OF_THOUGHTS = {"temperature", "top_p", "top_k"}
"""Remembered in reason mode, where a model has learned to choose after thoughts drawn that way."""
_FITTED_TO = ("mode", "system", "context", "chat_template", "template_args", "images")

Mode = Literal["choose", "reply", "reason"]
Engine = Literal["rows", "paged"]
Precision = Literal["auto", "float32", "bfloat16"]


def adapter_name(number: int) -> str:
    return f"role-{number}"


def _remembered_in(mode: object) -> set[str]:
    return _REMEMBERED | _OF_THOUGHTS if mode == "reason" else _REMEMBERED


def _stored_in(folder: Path) -> dict[str, Any]:
    file = folder / SETTINGS_FILE
    try:
        return {**json.loads(file.read_text(encoding="utf-8"))} if file.is_file() else {}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {error!r}") from None


class LocalOptions(ModelSettings):
    """Where a local model's weights lie, and how it is prompted and sampled."""

    operational = frozenset({"device", "batch_size", "engine", "prompt_cache_mb"})

    mode: Mode = "choose"
    temperature: float = Field(1.0, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)
    top_k: int | None = Field(None, ge=1)
    chat_template: bool = True
    max_tokens: int = Field(256, ge=1)
    batch_size: int = Field(32, ge=1)
    engine: Engine = "rows"
    device: str = "auto"
    dtype: Precision = "auto"
    prompt_cache_mb: int = Field(PROMPT_CACHE_MB, ge=1, le=1_000_000)
    """The bound on the keys and values that are kept for later prompts."""
    roles: tuple[str, ...] = ()
    """The roles of a checkpoint that has an adapter for each, in the folders `role-N`."""

    @model_validator(mode="before")
    @classmethod
    def _recall_checkpoint(cls, values: dict[str, Any]) -> dict[str, Any]:
        folder = locate(str(values["model"]))
        if (folder / "run.db").is_file():
            if not (folder / "final").is_dir():
                raise ValueError(f"the run {folder} has no final model; name a checkpoint of it")
            folder /= "final"
        if not folder.is_dir():
            return values
        file, stored = folder / SETTINGS_FILE, _stored_in(folder)
        keys = _remembered_in(values.get("mode", stored.get("mode")))
        remembered = {key: stored[key] for key in keys & stored.keys()}
        if isinstance(remembered.get("prompt"), str):  # A folder must not name a file to be read.
            raise ValueError(f"{file} is damaged: its prompt is not a template's text")
        if not isinstance(remembered.get("experience", {}), dict):
            raise ValueError(f"{file} is damaged: its experience is not a run's content")
        if values.get("history") == "none":
            remembered.pop("history_tokens", None)
        if values.get("experience", "") in (None, "none"):
            remembered.pop("experience_count", None)
        return {**remembered, **values, "model": str(folder.resolve())}

    @model_validator(mode="after")
    def _can_write_notes(self) -> Self:
        if self.chooses and self.history == "notes":
            raise ValueError("history=notes needs mode=reply: choose mode writes nothing")
        return self

    @property
    def chooses(self) -> bool:
        return self.mode == "choose"

    @property
    def is_fitted(self) -> bool:
        """Whether it is fitted to its exact prompts. Only such a checkpoint remembers a dtype."""
        return "dtype" in _stored_in(locate(self.model))

    def misuse(self) -> str | None:
        """Why its play would mislead: it is fitted to other prompts or another precision."""
        if not self.is_fitted:
            return None
        saved = validate(type(self), {"model": self.model}, self.model)
        keys = (*_FITTED_TO, *PromptOptions.model_fields, "dtype")
        if not (changed := [key for key in keys if getattr(self, key) != getattr(saved, key)]):
            return None
        return (
            f"{self.model} is a table of its exact prompts, as the recipe rae_table trains, and "
            f"is no language model. With another {changed[0]} its play would mean nothing. The "
            "recipe rae trains a model that holds up"
        )

    def refusal(self, game: GameInfo) -> str | None:
        if misuse := self.misuse():
            return misuse
        if self.mode != "reply" and needs_text(game.spec):
            return (
                f"the game needs free text, and mode={self.mode} only picks moves; use mode=reply"
            )
        return super().refusal(game)

    def warning(self, game: GameInfo) -> str | None:
        if self.chooses and any(turn.talk for turn in sample_turns(game)):
            return "choose mode is mute, and this game has talk. With mode=reply the model speaks"
        return None

    @property
    def adapters(self) -> list[Path]:
        """The folder of each LoRA adapter; none for a whole model."""
        root = locate(self.model)
        by_role = [root / adapter_name(number) for number in range(len(self.roles))]
        folders = by_role or [root, root / FITTED_FOLDER]
        return [folder for folder in folders if (folder / ADAPTER_FILE).is_file()]

    @property
    def base(self) -> str:
        """The whole model that the adapters, if there are any, belong on."""
        return str(self._adapter_config()[_BASE]) if self.adapters else self.model

    @property
    def invocation(self) -> tuple[int, ...]:
        """The tokens that switch an answer adapter on; none for any other model."""
        config = self._adapter_config() if self.adapters else {}
        return tuple(config.get(INVOCATION) or ())

    def _adapter_config(self) -> dict[str, Any]:
        file = self.adapters[0] / ADAPTER_FILE
        try:
            config = json.loads(file.read_text(encoding="utf-8"))
            return {**config, _BASE: config[_BASE]}
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error!r}") from None

    @property
    def may_use_gpu(self) -> bool:
        return self.device.startswith(("auto", "cuda"))

    def for_another_process(self) -> Self:
        """Ray shows a process only its own GPU, so the number of one would mean nothing there."""
        return self.model_copy(update={"device": self.device.partition(":")[0]})

    def files(self) -> list[str]:
        return [path for path in (self.model, self.base) if locate(path).is_dir()]

    def remember(self, folder: Path, with_dtype: bool = False) -> None:
        """Write the mode and prompt settings beside a checkpoint's weights.

        `with_dtype` marks it as fitted to its prompts, and moves its adapter out of sight.
        """
        for file in list(folder.glob("adapter_*")) if with_dtype else ():
            (folder / FITTED_FOLDER).mkdir(exist_ok=True)
            file.rename(folder / FITTED_FOLDER / file.name)
        keys = _remembered_in(self.mode) - (set() if with_dtype else {"dtype"})
        fields = PromptOptions.model_fields
        keys = keys - {key for key in fields if getattr(self, key) == fields[key].default}
        # Not pydantic's JSON, which has only the digest of an experience.
        settings = json.dumps(self.model_dump(include=keys), indent=2, ensure_ascii=False)
        (folder / SETTINGS_FILE).write_text(settings, encoding="utf-8")

    def as_writer(self, least_tokens: int, limit: int | None = None) -> Self:
        if self.roles:
            raise InputError("a checkpoint with an adapter for each role can only play")
        if self.is_fitted:
            raise InputError(
                f"{self.model} is a table of its games' prompts, as the recipe rae_table trains, "
                "so it can answer nothing else. The recipe rae trains a model that can"
            )
        return super().as_writer(least_tokens, limit).model_copy(update={"mode": "reply"})

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if (folder := Path(self.model)).is_dir():
            # The weights and not their path: a folder can be moved, or trained further.
            identity["model"] = weight_digests(folder)
            identity[FINGERPRINT] = self.fingerprint()
        return identity

    def fingerprint(self) -> dict[str, Any]:
        """What decides its play beside its weights and options: its other files and its base."""
        base = self.base  # First, since it reports a damaged adapter.
        found: dict[str, Any] = {"setup": setup_digest(locate(self.model), self.adapters)}
        if self.adapters:
            own = locate(base)
            found["base"] = [*weight_digests(own), setup_digest(own)] if own.is_dir() else base
        return found

    @property
    def deterministic(self) -> bool:
        return self.temperature == 0

    @property
    def reply_limit(self) -> int | None:
        return None if self.chooses else self.max_tokens
