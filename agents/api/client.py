"""Sends a chat completion request for each decision, and reads the reply from the response."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agents.api.connection import MIB, Connection, NoResponse, NotSent
from agents.api.errors import (
    GATEWAY_TIMEOUTS,
    LONGEST_QUOTE,
    CutOff,
    context_length,
    error_within,
    no_choices_error,
    status_error,
)
from agents.api.json_text import read_json
from agents.api.options import ApiOptions
from agents.api.pictures import with_picture
from agents.api.provider_fields import demanded_fields, provider_fields, with_provider_fields
from agents.api.tool_calls import calls_as_text, with_tool_calls
from agents.api.truncation import TruncationCheck, padded
from agents.prompts.pictures import recorded
from agents.prompts.prompter import Conversation
from agents.replies.answers import with_fields
from agents.types import BilledError, ContextOverflow, Decision, Filtered, Reply, ServerFault, Usage
from agents.usage import billed_tokens, reasoning_tokens
from games import InputError

_LARGEST_RESPONSE = 8 * MIB
# Finish reasons. Gemini adds a cause after a colon.
_CUT_OFF = {"length", "max_tokens", "model_length"}
_FILTERED = {"content_filter", "safety", "recitation", "prohibited_content", "sensitive"}
_BROKEN_OFF = {"error", "abort", "aborted", "insufficient_system_resource", "network_error"}
_WANTS_OTHER_LIMIT = re.compile(r"use \W{0,2}max_completion_tokens", re.IGNORECASE)
_TOKENS_A_SECOND = 100
"""What a model without a limit is taken to have written while its lost reply was awaited."""
_SHORTEST_SECRET = 8

_log = logging.getLogger("agents")


class ApiAgent:
    """A model behind an OpenAI-compatible server. The runner tries again after a fault."""

    stateless = True

    def __init__(
        self, settings: ApiOptions, url: str, headers: Mapping[str, str], key: str
    ) -> None:
        self.concurrency = settings.concurrency
        self.rate_channel = (url, settings.model, settings.api_key_env, self.concurrency)
        self.max_retries = settings.max_retries
        self.settings = settings
        self.connection = Connection(url, headers, _LARGEST_RESPONSE)
        self._key = key
        self._prompter = settings.prompter()
        self._options = settings.request_fields()
        self._demanded: set[str] = set()
        """The fields of earlier replies without which the server has refused a request."""
        self._truncation = TruncationCheck()

    async def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return list(await asyncio.gather(*map(self._answer, decisions)))

    async def _answer(self, decision: Decision) -> Reply:
        conversation = self._prompter.conversation(decision)
        png = decision.picture if conversation.has_picture else None
        request = self._request(conversation, decision, png)
        try:
            reply = await self._reply(request, conversation, decision)
        except InputError as refusal:
            self._adapt_to(str(refusal))
            if (adapted := self._request(conversation, decision, png)) == request:
                raise
            reply = await self._reply(adapted, conversation, decision)
        except ContextOverflow as overflow:
            self._check_room_for_prompts(overflow, decision)
            raise
        return replace(reply, picture=recorded(png, decision)) if png else reply

    def _request(
        self, conversation: Conversation, decision: Decision, png: bytes | None
    ) -> dict[str, Any]:
        messages: list[dict[str, Any]] = conversation.messages
        tools = {"tools": conversation.tools} if conversation.tools else {}
        if tools:
            texts = [message["content"] for message in messages]
            # `history_tokens` does not count reasoning, and so could not bound it.
            past = self.settings.history_tokens is None
            messages = with_provider_fields(
                with_tool_calls(messages), texts, decision, self._demanded, past_reasoning=past
            )
        if png:
            messages = with_picture(messages, png)
        return {"model": self.settings.model, "messages": messages, **self._options, **tools}

    def _adapt_to(self, refusal: str) -> None:
        """Word later requests as a server's refusal asks, where that changes nothing of play."""
        self._demanded |= demanded_fields(refusal)
        if _WANTS_OTHER_LIMIT.search(refusal) and (limit := self._options.pop("max_tokens", None)):
            self._options.setdefault("max_completion_tokens", limit)

    def _check_room_for_prompts(self, overflow: ContextOverflow, decision: Decision) -> None:
        """Raise if the limit on replies is at fault, and so would void match after match."""
        limit, length = self.settings.token_limit, context_length(overflow)
        if limit is None or length is None:
            return
        is_first = not (decision.earlier or decision.refused)
        if limit >= length or (is_first and 2 * limit > length):
            raise InputError(
                f"openai:{self.settings.model}: replies of {limit:,} tokens leave the prompt no "
                f"room in a context of {length:,}. Lower max_tokens; {overflow}"
            ) from None

    async def _reply(
        self, request: dict[str, Any], conversation: Conversation, decision: Decision
    ) -> Reply:
        started = time.perf_counter()
        prompt, estimate = conversation.as_text(), conversation.estimated_tokens()
        try:
            body = await self._post(request, estimate, self.settings.token_limit)
        except CutOff:
            usage = self._usage(estimate, self.settings.reply_limit, started)
            return Reply(text="", prompt=prompt, cut_off=True, usage=usage)
        try:
            choice = body["choices"][0]
            message = choice.get("message") or {}
            calls = self._clean(calls_as_text(message))
            text = "\n".join(filter(None, [self._clean(message.get("content")), calls]))
            reasoning = self._clean(message.get("reasoning_content") or message.get("reasoning"))
            fields = self._clean(provider_fields(message)) if conversation.tools else ""
        except (LookupError, TypeError, AttributeError):
            error = no_choices_error(self._clean(str(body)))
            raise _billed(error, self._reported_usage(body, estimate, started)) from None
        usage = replace(
            self._usage(*billed_tokens(body.get("usage"), estimate, text + reasoning), started),
            reasoning_tokens=reasoning_tokens(body.get("usage")),
            model=self._clean(body.get("model")) or None,
            fingerprint=self._clean(body.get("system_fingerprint")) or None,
        )
        cut_off = self._check_finish(choice, usage)
        self._check_limit(request, body.get("usage"), usage)
        counted, _ = billed_tokens(body.get("usage"), 0, "")
        if counted and self._truncation.is_due(estimate, counted, usage.fingerprint):
            usage = await self._check_prompt_was_whole(request, usage)
            self._truncation.found_whole(estimate, counted)
        reply = Reply(
            text=text,
            reasoning=reasoning or None,
            prompt=prompt,
            cut_off=cut_off,
            usage=usage,
            messages=conversation.recorded(),
            provider_fields=fields or None,
        )
        return with_fields(reply, decision) if calls else self._prompter.read(reply, decision)

    def _usage(self, read: int, written: int, started: float) -> Usage:
        cost = self.settings.cost(read, written)
        return Usage(read, written, cost, time.perf_counter() - started)

    def _reported_usage(self, body: Any, estimate: int, started: float) -> Usage | None:
        """What a response without a reply says was used."""
        reported = body.get("usage") if isinstance(body, dict) else None
        return self._usage(*billed_tokens(reported, estimate, ""), started) if reported else None

    def _assumed_usage(self, estimate: int, limit: int | None, started: float) -> Usage:
        """What a request may have used whose response was lost."""
        at_full_speed = int(_TOKENS_A_SECOND * (time.perf_counter() - started))
        written = limit or max(self.settings.reply_limit, at_full_speed)
        return self._usage(estimate, written, started)

    def _check_finish(self, choice: dict[str, Any], usage: Usage) -> bool:
        """Whether the reply is cut off. Raises if the server ended it, and not the model."""
        reason = self._clean(choice.get("finish_reason"))
        kind = reason.partition(":")[0].lower()
        if kind in _BROKEN_OFF:
            cause = self._clean(choice.get("error")) or reason
            raise ServerFault(f"the server broke off: {cause}"[:LONGEST_QUOTE], usage=usage)
        if kind in _CUT_OFF:
            return True
        if kind in _FILTERED or choice.get("message") is None:
            cause = reason if kind in _FILTERED else "a choice without a message"
            raise Filtered(f"the server withheld the reply: {cause}"[:LONGEST_QUOTE], usage)
        return False

    def _check_limit(self, request: dict[str, Any], reported: Any, usage: Usage) -> None:
        """Ollama ignores `max_completion_tokens`. Other servers refuse a request with both."""
        limit = request.get("max_completion_tokens")
        if not isinstance(limit, int) or "max_tokens" in request:
            return
        if not isinstance(reported, dict) or not isinstance(reported.get("completion_tokens"), int):
            return
        if reported["completion_tokens"] > limit:
            problem = f"the server of {self.settings.model} ignores max_completion_tokens"
            if self._options.pop("max_completion_tokens", None):
                self._options["max_tokens"] = limit
                _log.warning("Warning: %s, so the limit now goes as max_tokens.", problem)
            raise ServerFault(problem, usage=usage)

    async def _check_prompt_was_whole(self, request: dict[str, Any], usage: Usage) -> Usage:
        """Raise if the server cut the prompt. Returns `usage` with what it took to find out."""
        counted = usage.input_tokens
        try:
            body = await self._post(padded(request), counted, 1)
        except ServerFault as fault:
            fault.usage = self._sum(usage, fault.usage or Usage())
            raise
        except (ContextOverflow, CutOff, Filtered, InputError):
            return usage  # Ollama refuses nothing that differs so little from what it has answered.
        reported = body.get("usage") if isinstance(body, dict) else None
        again, written = billed_tokens(reported, 0, "")
        usage = self._sum(usage, Usage(again, written))
        if 0 < again <= counted:
            overflow = ContextOverflow(
                f"the server cut the prompt to {counted:,} tokens. Give its model a longer "
                "context; for Ollama, set OLLAMA_CONTEXT_LENGTH"
            )
            raise _billed(overflow, usage)
        return usage

    def _sum(self, usage: Usage, more: Usage) -> Usage:
        read = usage.input_tokens + more.input_tokens
        written = usage.output_tokens + more.output_tokens
        cost = self.settings.cost(read, written)
        return replace(usage, input_tokens=read, output_tokens=written, cost=cost)

    async def _post(self, request: dict[str, Any], estimate: int, limit: int | None) -> Any:
        """The response's JSON. `estimate` and `limit` are the prompt's and the reply's tokens.

        Errors are raised without their causes, which may quote the key.
        """
        url, started = self.connection.url, time.perf_counter()
        try:
            response = await self.connection.send(
                "/chat/completions", request, self.settings.timeout
            )
        except NoResponse as error:
            usage = self._assumed_usage(estimate, limit, started)
            billed = None if isinstance(error, NotSent) else usage
            raise ServerFault(self._clean(f"{url}: {error}"), usage=billed) from None
        assumed = self._assumed_usage(estimate, limit, started)
        if not response.is_success:
            refusal = self._status_error(response.status, response.text, response.headers)
            raise _billed(refusal, assumed if response.status in GATEWAY_TIMEOUTS else None)
        try:
            body = read_json(response.text)
        except ValueError as error:
            raise ServerFault(f"{url}: the response {error}", usage=assumed) from None
        if within := error_within(body):
            status, said = within
            refusal = self._status_error(status, json.dumps(said), response.headers)
            reported = self._reported_usage(body, estimate, started)
            raise _billed(refusal, reported or (assumed if status in GATEWAY_TIMEOUTS else None))
        return body

    def _status_error(self, status: int, said: str, headers: Mapping[str, str]) -> Exception:
        error = status_error(self.settings.model, status, self._clean(said), headers)
        wants_key = status in (401, 403) or "api key" in said.lower()  # Gemini says 400.
        if isinstance(error, InputError) and wants_key and not self._key:
            return InputError(f"{error} No key was sent: name its variable in api_key_env.")
        return error

    def _clean(self, content: Any) -> str:
        """The text of a field, without the key and without lone surrogates."""
        if isinstance(content, list):
            parts = (part for part in content if isinstance(part, dict))
            content = "".join(part.get("text", "") for part in parts if part.get("type") == "text")
        text = str(content or "").encode(errors="replace").decode()
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text


def _billed(error: Exception, usage: Usage | None) -> Exception:
    """`error` with what its request cost, if it is of a kind after which the run goes on."""
    if isinstance(error, BilledError):
        error.usage = usage
    return error
