"""`openai:MODEL`: any OpenAI-compatible server, through the official client."""

import os

from agents.api.options import DEFAULT_KEY_VARIABLE, ApiOptions
from agents.types import Agent
from games import InputError


class ApiModel(ApiOptions):
    """The `openai:` kind of agent. Only building one loads the client library."""

    def build(self) -> Agent:
        variable = self.api_key_env or DEFAULT_KEY_VARIABLE
        key = os.environ.get(variable, "").strip()
        # A local server needs no key.
        if not key and (self.api_key_env or not self.base_url):
            raise InputError(f"openai:{self.model} needs its key in the variable {variable}")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"the key in {variable} has a character that no key has")
        from agents.api.client import ApiAgent

        return ApiAgent(self, key)
