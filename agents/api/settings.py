"""`openai:MODEL`: any OpenAI-compatible server, and what of the environment is sent to it."""

import os
from urllib.parse import urlsplit

from agents.api.options import ApiOptions, plain_address
from agents.types import Agent
from games import InputError

_OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_KEY = "OPENAI_API_KEY"
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class ApiModel(ApiOptions):
    """The `openai:` kind of agent. Only building one loads the HTTP library."""

    def build(self) -> Agent:
        url = self.base_url or _default_url()
        is_openai = _is_openai(url)
        variable = self.api_key_env or (_OPENAI_KEY if is_openai else None)
        key = key_in(variable) if variable else ""
        if variable and not key:
            raise InputError(f"openai:{self.model} needs its key in the variable {variable}")
        headers = (_openai_headers() if is_openai else {}) | authorization(key)
        from agents.api.client import ApiAgent

        return ApiAgent(self, url, headers, key)


def key_in(variable: str) -> str:
    """The key in an environment variable; empty if it is not set."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the key in {variable} has a character that no key has")
    return key


def authorization(key: str) -> dict[str, str]:
    """Some servers that check no key still want the header."""
    return {"authorization": f"Bearer {key or 'none'}"}


def _default_url() -> str:
    try:
        return plain_address(os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)
    except ValueError as error:
        raise InputError(f"OPENAI_BASE_URL {error}") from None


def _is_openai(url: str) -> bool:
    address = urlsplit(url)
    return address.scheme == "https" and f".{address.hostname}".endswith(".api.openai.com")


def _openai_headers() -> dict[str, str]:
    """The headers that OpenAI's own library takes from the environment."""
    headers = {name: os.environ.get(variable, "") for name, variable in _OPENAI_HEADERS.items()}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, _, value = line.partition(":")
        headers[name.strip().lower()] = value
    text = "".join(name + value.strip() for name, value in headers.items())
    if not (text.isascii() and text.isprintable()):
        raise InputError("an OPENAI_ variable has a character that no header may have")
    return {name: value.strip() for name, value in headers.items() if value.strip()}
