"""The HTTP routes of one vLLM server."""

from collections.abc import Mapping, Sequence
from typing import Any

from agents import ServerFault
from agents.api.connection import MIB, Connection, NoResponse
from agents.api.errors import LONGEST_QUOTE
from agents.api.json_text import json_or_text, read_json
from agents.api.settings import authorization, key_in
from agents.local.generation import Written
from arena.safe_text import printable
from games import InputError

KEY_VARIABLE = "VLLM_API_KEY"
"""The server reads its key from the same variable."""

_WORK_TIMEOUT = 1800
"""In seconds. A long reply may queue behind many others, and whole weights load slowly."""
_QUERY_TIMEOUT = 120
_LARGEST_RESPONSE = 32 * MIB
"""Room for the log-probabilities of some 300,000 tokens."""
_PASSING_STATUSES = (408, 429)
# For each of these that a request leaves out, vLLM takes the model's generation_config.json.
_PLAIN_SAMPLING = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "watermarking": False,
    "ignore_eos": True,  # Only the request's own stop tokens end a reply.
}


class Refused(InputError):
    """A server that is up has answered with an error, so asking again cannot help."""

    def __init__(self, url: str, path: str, status: int, said: str) -> None:
        advice = f" Give its key in {KEY_VARIABLE}." if status in (401, 403) else ""
        super().__init__(f"the server at {url} answered {path} with {status}: {said}{advice}")
        self.status, self.said = status, said


class Client:
    """Sends requests to a server. A failure that may pass is a `ServerFault`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._key = key_in(KEY_VARIABLE)
        self._connection = Connection(url.rstrip("/"), authorization(self._key), _LARGEST_RESPONSE)

    async def get(self, path: str) -> Any:
        return await self._send(path, None)

    async def post(self, path: str, **body: Any) -> Any:
        return await self._send(path, body)

    async def models(self) -> dict[str, str]:
        """Where each model's weights came from, by its name. The base model is the first."""
        listing = await self.get("/v1/models")
        try:
            return {card["id"]: card["root"] for card in listing["data"]}
        except (LookupError, TypeError):
            raise self._not_vllm("/v1/models", listing) from None

    async def sample(
        self, model: str, prompt: Sequence[int], options: Mapping[str, Any]
    ) -> Written:
        """One reply. `options` are fields of the request, and include `max_tokens`."""
        choice = await self._complete(model, prompt, options)
        try:
            written = Written(choice["token_ids"], choice["logprobs"]["token_logprobs"])
            is_whole = 0 < len(written.tokens) == len(written.log_probabilities)
        except (LookupError, TypeError):
            is_whole = False
        if not is_whole:
            raise self._not_vllm("/v1/completions", choice)
        if choice["finish_reason"] == "length" and len(written.tokens) < options["max_tokens"]:
            raise InputError(
                f"the server at {self.url} cut a reply off after {len(written.tokens)} tokens, "
                f"and max_tokens is {options['max_tokens']}. Start it with --generation-config vllm"
            )
        return written

    async def score(
        self, model: str, tokens: Sequence[int], options: Mapping[str, Any]
    ) -> tuple[list[float], bool]:
        """The log-probability of each token but the first.

        Also whether the server reports a sampled token's log-probability after temperature.
        """
        # With one token left to draw from, its processed log-probability is 0 and its raw one less.
        options = {**options, "max_tokens": 1, "top_k": 1, "prompt_logprobs": 0}
        choice = await self._complete(model, tokens, options)
        try:
            places = zip(tokens[1:], choice["prompt_logprobs"][1:], strict=True)
            scores = [float(place[str(token)]["logprob"]) for token, place in places]
            return scores, choice["logprobs"]["token_logprobs"] == [0]
        except (LookupError, TypeError, ValueError):
            raise self._not_vllm("/v1/completions", choice) from None

    async def close(self) -> None:
        await self._connection.close()

    async def _complete(
        self, model: str, prompt: Sequence[int], options: Mapping[str, Any]
    ) -> dict[str, Any]:
        request = {"model": model, "prompt": list(prompt), "logprobs": 0, "return_token_ids": True}
        body = await self.post("/v1/completions", **request, **{**_PLAIN_SAMPLING, **options})
        try:
            (choice,) = body["choices"]
            reason = choice["finish_reason"]
            if reason not in ("stop", "length"):
                raise ServerFault(f"{self.url} broke a reply off: {self._quote(reason)}")
            if body["model"] == model and choice["prompt_token_ids"] == request["prompt"]:
                return choice
        except (LookupError, TypeError, ValueError):
            pass
        raise self._not_vllm("/v1/completions", body)

    async def _send(self, path: str, body: dict[str, Any] | None) -> Any:
        """Errors are raised without their causes, which may quote the key."""
        seconds = _QUERY_TIMEOUT if body is None else _WORK_TIMEOUT
        try:
            response = await self._connection.send(path, body, seconds)
        except NoResponse as error:
            raise ServerFault(f"{self.url} does not answer: {self._quote(error)}") from None
        if response.is_success:
            is_json = "json" in response.headers.get("content-type", "")
            try:
                return read_json(response.text) if is_json and response.text else response.text
            except ValueError as error:
                raise ServerFault(f"{self.url}: the response to {path} {error}") from None
        status, said = response.status, self._quote(_message(response.text))
        if status == 500 and path not in ("/health", "/v1/completions"):
            # vLLM says 500 both when its engine has died and when it cannot use some weights.
            await self.get("/health")
        elif status >= 500 or status in _PASSING_STATUSES:
            raise ServerFault(f"{self.url} answered {status}: {said}")
        raise Refused(self.url, path, status, said)

    def _not_vllm(self, path: str, body: object) -> InputError:
        return InputError(
            f"the server at {self.url} does not answer {path} as vLLM 0.32 does, with the model "
            f"and the token ids that were asked for. It sent: {self._quote(body)}"
        )

    def _quote(self, said: object) -> str:
        text = str(said).replace(self._key, "[key]") if self._key else str(said)
        return printable(" ".join(text.split())[:LONGEST_QUOTE])


def _message(text: str) -> object:
    """What the body of an error says."""
    detail = json_or_text(text)
    for key in ("error", "message"):
        detail = detail.get(key, detail) if isinstance(detail, dict) else detail
    return detail
