"""The options of an `openai:` agent."""

import json
import os
import re
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from agents.api.json_text import check_depth, read_json
from agents.settings import ModelSettings

_ASSUMED_REPLY_TOKENS = 1000
_TEMPLATE_FIELD = "chat_template_kwargs"
_LIMITS = ("max_completion_tokens", "max_tokens")
_SAMPLING = {"temperature", "top_p", "max_tokens", "max_completion_tokens", "reasoning_effort"}


def plain_address(url: str) -> str:
    """A server's address without a final slash, or a `ValueError` that does not quote it."""
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
        raise ValueError("must start with http:// or https:// and a host")
    if address.username or address.password or address.query:
        raise ValueError("is stored with the run, so it takes no login or query; use api_key_env")
    return url.rstrip("/")


class ApiOptions(ModelSettings):
    """Which server and model to ask, how to sample, and what tokens cost."""

    operational = frozenset(
        {"api_key_env", "price_in", "price_out", "timeout", "concurrency", "max_retries"}
    )

    base_url: str | None = None
    api_key_env: str | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    reasoning_effort: str | None = None
    extra: dict[str, Any] = Field(default_factory=dict)
    price_in: float | None = Field(None, ge=0)
    price_out: float | None = Field(None, ge=0)
    timeout: float = Field(300, gt=0)
    concurrency: int = Field(8, ge=1, le=1000)
    max_retries: int = Field(8, ge=0)

    _plain_address = field_validator("base_url")(plain_address)

    @field_validator("extra", mode="before")
    @classmethod
    def _can_be_sent(cls, given: Any) -> Any:
        fields = read_json(given) if isinstance(given, str) else given
        check_depth(fields)
        try:
            json.dumps(fields, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("has a value that JSON lacks, such as NaN or a date") from None
        return fields

    @field_validator("api_key_env")
    @classmethod
    def _is_variable_name(cls, name: str) -> str:
        if name not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", name):
            raise ValueError("must be the name of an environment variable, not the key itself")
        return name

    @model_validator(mode="after")
    def _is_consistent(self) -> "ApiOptions":
        if (self.price_in is None) != (self.price_out is None):
            raise ValueError("give both price_in and price_out, or neither")
        if taken := {"messages", "model", "stream"} & self.extra.keys():
            raise ValueError(f"extra may not set {taken.pop()}")
        if self.answer == "tool" and "tools" in self.extra:
            raise ValueError("give answer=tool or tools in extra, not both")
        if self.template_args and _TEMPLATE_FIELD in self.extra:
            raise ValueError(f"give template_args or {_TEMPLATE_FIELD} in extra, not both")
        return self

    def request_fields(self) -> dict[str, Any]:
        """What each request holds besides the model and the messages."""
        sampling = self.model_dump(include=_SAMPLING, exclude_none=True)
        template = {_TEMPLATE_FIELD: self.template_args} if self.template_args else {}
        return {**sampling, **template, **self.extra}

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        if self.price_in is None or self.price_out is None:
            return None
        return (input_tokens * self.price_in + output_tokens * self.price_out) / 1e6

    @property
    def deterministic(self) -> bool:
        return self.temperature == 0

    @property
    def is_async(self) -> bool:
        return True

    @property
    def reply_limit(self) -> int:
        return self.token_limit or _ASSUMED_REPLY_TOKENS

    @property
    def token_limit(self) -> int | None:
        """The limit that requests set on a reply, also through `extra`."""
        limits = (self.extra.get(name, getattr(self, name)) for name in _LIMITS)
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)
