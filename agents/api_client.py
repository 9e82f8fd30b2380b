"""One chat completion a decision, and the sorting of whatever goes wrong with it."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from agents.api import ApiModel
from agents.prompts import as_text, estimate_tokens, reply_messages
from agents.types import ContextOverflow, Decision, Reply, ServerFault, Usage
from games import InputError

_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|maximum (model )?length|max_model_len"
    r"|(prompt|input) is too long|too many tokens",
    re.IGNORECASE,
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota")
_REFUSED_PROMPT = re.compile(r"content[ _](filter|policy)|invalid_prompt|moderation", re.IGNORECASE)
_PASSING_STATUSES = (408, 409, 425, 429)
_SHORTEST_SECRET = 8


class ApiAgent:
    def __init__(self, settings: ApiModel, key: str) -> None:
        self.concurrency = settings.concurrency
        self.rate_channel = (
            settings.base_url,
            settings.model,
            settings.api_key_env,
            self.concurrency,
        )
        self.max_retries = settings.max_retries
        self._settings = settings
        self._key = key
        # The runner does the retrying: it knows when a run is stopping.
        self._client = openai.AsyncOpenAI(
            base_url=settings.base_url, api_key=key or "none", max_retries=0, timeout=None
        )

    async def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return list(await asyncio.gather(*map(self._answer, decisions)))

    async def _answer(self, decision: Decision) -> Reply:
        settings, started = self._settings, time.perf_counter()
        messages = reply_messages(decision, settings.system_prompt)
        body = await self._post(
            {"model": settings.model, "messages": messages, **settings.sampling(), **settings.extra}
        )
        try:
            choice = body["choices"][0]
            text = self._clean(choice["message"].get("content"))
            thought = choice["message"].get("reasoning_content") or choice["message"].get(
                "reasoning"
            )
        except (LookupError, TypeError, AttributeError):
            problem = self._clean(f"the server sent no choices: {body}")[:500]
            raise (ContextOverflow if _OVERFLOW.search(problem) else ServerFault)(problem) from None
        if choice.get("finish_reason") == "error":
            raise ServerFault(self._clean(f"the server broke off: {choice.get('error')}")[:500])
        prompt, reasoning, counted = (
            as_text(messages),
            self._clean(thought),
            body.get("usage") or {},
        )
        # A server that counts nothing must not get past a budget.
        read = counted.get("prompt_tokens") or estimate_tokens(prompt)
        written = counted.get("completion_tokens") or estimate_tokens(text + reasoning)
        return Reply(
            text=text,
            reasoning=reasoning or None,
            prompt=prompt,
            cut_off=choice.get("finish_reason") == "length",
            usage=Usage(read, written, settings.cost(read, written), time.perf_counter() - started),
        )

    async def _post(self, request: dict[str, Any]) -> Any:
        """Errors are raised without their causes, which may quote the key."""
        try:
            # A deadline for the whole request; the client's own restarts with every byte.
            async with asyncio.timeout(self._settings.timeout):
                return await self._client.post("/chat/completions", body=request, cast_to=object)
        except TimeoutError:
            raise ServerFault(f"no reply within {self._settings.timeout:g} seconds") from None
        except openai.APIStatusError as error:
            raise self._sorted(error) from None
        except (openai.APIError, ValueError) as error:  # ValueError: the body is not JSON.
            raise ServerFault(self._clean(f"{self._client.base_url}: {error}")) from None

    def _sorted(self, error: openai.APIStatusError) -> Exception:
        status, said = error.status_code, self._clean(error.response.text)
        message = f"the server answered {status}: {' '.join(said.split())[:500]}"
        if status == 413 or (status != 429 and _OVERFLOW.search(said)):
            return ContextOverflow(message)
        if status >= 500 or (status in _PASSING_STATUSES and not _OUT_OF_CREDIT.search(said)):
            return ServerFault(message, _retry_after(error.response.headers))
        if _REFUSED_PROMPT.search(said):
            return RuntimeError(message)
        return InputError(f"openai:{self._settings.model}: {message}")

    def _clean(self, content: Any) -> str:
        """The text of a field, without the key and without half characters."""
        if isinstance(content, list):
            parts = (part for part in content if isinstance(part, dict))
            content = "".join(part.get("text", "") for part in parts if part.get("type") == "text")
        text = str(content or "").encode(errors="replace").decode()
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text


def _retry_after(headers: Mapping[str, str]) -> float | None:
    wish = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(wish)
    with suppress(ValueError):
        return parsedate_to_datetime(wish).timestamp() - time.time()
    return None
