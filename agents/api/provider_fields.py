"""The fields of a reply that its provider wants back when a conversation with tools goes on.

Gemini signs a tool call in `extra_content`, DeepSeek wants its `reasoning_content`, and OpenRouter
has `reasoning_details` for both. A provider is sent only the fields that it has used or asked for.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from agents.prompts.messages import NO_REPLY
from agents.replies.thinking import without_channels
from agents.types import Decision, Reply

_SIGNATURE, _REASONING, _DETAILS = "extra_content", "reasoning_content", "reasoning_details"
# Google's documented value for a call that its model did not write.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_DEMANDS = {
    _SIGNATURE: re.compile(r"missing a .?thought_signature"),
    _REASONING: re.compile(r"missing .?reasoning_content|reasoning_content.{0,40} must be passed"),
}


def provider_fields(message: dict[str, Any]) -> str | None:
    """Those of a response's message, as JSON. `Reply.reasoning` has the reasoning's text."""
    signatures = (call.get(_SIGNATURE) for call in message.get("tool_calls") or [])
    fields = {
        _SIGNATURE: next(filter(None, signatures), None),
        _REASONING: isinstance(message.get(_REASONING), str),
        _DETAILS: message.get(_DETAILS),
    }
    present = {name: value for name, value in fields.items() if value}
    return json.dumps(present) if present else None


def demanded_fields(refusal: str) -> set[str]:
    """The fields that a server's refusal misses."""
    return {name for name, demand in _DEMANDS.items() if demand.search(refusal.lower())}


def with_provider_fields(
    sent: Sequence[dict[str, Any]],
    texts: Sequence[str],
    decision: Decision,
    demanded: set[str],
    *,
    past_reasoning: bool,
) -> list[dict[str, Any]]:
    """The messages `sent`, whose contents were `texts`, with each reply's own fields.

    A message that is no whole reply, such as an example or a shortened turn, gets stand-ins.
    Without `past_reasoning`, only the replies at this turn get their reasoning's text.
    """
    replies = list(_latest_first(decision))
    wanted = demanded.union(*map(_fields, replies))
    places = [n for n, message in enumerate(sent) if message["role"] == "assistant"]
    messages = list(sent)
    for age, place in enumerate(reversed(places)):
        is_own = age < len(replies) and _as_sent(replies[age]) == texts[place]
        reply = replies[age] if is_own else Reply()
        fields, message = _fields(reply), dict(sent[place])
        if _REASONING in wanted:
            is_kept = past_reasoning or age < len(decision.refused)
            message[_REASONING] = (reply.reasoning or "") if is_kept else ""
        if _DETAILS in fields:
            message[_DETAILS] = fields[_DETAILS]
        if _SIGNATURE in wanted and "tool_calls" in message:
            signature = {_SIGNATURE: fields.get(_SIGNATURE, _UNSIGNED)}
            message["tool_calls"] = [call | signature for call in message["tool_calls"]]
        messages[place] = message
    return messages


def _latest_first(decision: Decision) -> Iterator[Reply]:
    for attempts in [decision.refused, *(turn.attempts for turn in reversed(decision.earlier))]:
        yield from (attempt.reply for attempt in reversed(attempts))


def _as_sent(reply: Reply) -> str:
    return without_channels(reply.text or "") or NO_REPLY


def _fields(reply: Reply) -> dict[str, Any]:
    return json.loads(reply.provider_fields or "{}")
