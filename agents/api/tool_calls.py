"""Tool calls between the API's fields and the text in which the record keeps them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agents.api.json_text import json_or_text
from agents.prompts.messages import Message
from agents.replies.answers import TOOL, call_text

_CALL = re.compile(r"<tool_call>\n(\{.*\})\n</tool_call>")


def calls_as_text(message: dict[str, Any]) -> str:
    """The tool calls of a response's message; empty if it has none."""
    calls = message.get("tool_calls") or []
    return "\n".join(_as_text(call["function"]) for call in calls if "function" in call)


def _as_text(function: dict[str, Any]) -> str:
    name, arguments = function.get("name") or TOOL, json_or_text(function.get("arguments"))
    if isinstance(arguments, str):  # Not JSON. Quoting it would hide which part is notes.
        return f"<tool_call>\n{name} {arguments}\n</tool_call>"
    return call_text(name, arguments)


def with_tool_calls(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The conversation with its calls as calls. The message after one is that call's result.

    Strict servers want a result for every call, no user message straight after a result, and ids
    of nine letters and digits.
    """
    sent: list[dict[str, Any]] = []
    for number, message in enumerate(messages):
        if sent and (calls := sent[-1].get("tool_calls")):
            result = {"role": "tool", "tool_call_id": calls[0]["id"]}
            sent.append({**message, **result})
        elif message["role"] == "assistant" and (arguments := _arguments(message["content"])):
            function = {"name": TOOL, "arguments": json.dumps(arguments, ensure_ascii=False)}
            call = {"id": f"call{number:05}", "type": "function", "function": function}
            said = _CALL.sub("", message["content"]).strip()
            sent.append({"role": "assistant", "content": said, "tool_calls": [call]})
        else:
            sent.append(message)
    return sent


def _arguments(text: str) -> dict[str, Any] | None:
    """Those of the last call, which is the one that counted. A malformed call stays text."""
    call = json_or_text([None, *_CALL.findall(text)][-1])
    arguments = call.get("arguments") if isinstance(call, dict) else None
    return arguments if isinstance(arguments, dict) else None
