"""Reads an answer that comes in fields: a JSON object, or a tool call in a model's own spelling."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agents.replies.parsing import read_move
from agents.replies.thinking import outside_thinking, split_notes, split_speech
from agents.replies.wording import RETRACTION
from agents.types import Decision, Reply

TOOL = "play"
"""The name of the one tool."""

_MOVE_KEYS = ("move", "action", "answer")
_KEYS = {*_MOVE_KEYS, "message", "notes"}
_OBJECT_START = re.compile(r'\{\s{0,99}"')
_MOST_OBJECTS = 100
# Qwen3-Coder and GLM write a call's arguments as tags.
_TAGGED_ARGUMENT = re.compile(
    r"<(?:parameter=|arg_key>)(move|message|notes)(?:>|</arg_key>\s{0,9}<arg_value>)"
    r"((?:(?!</?(?:parameter|arg_)).)*+)</(?:parameter|arg_value)>",
    re.DOTALL,
)
# gpt-oss calls a tool on a channel of its own, after its thinking.
_CALL_CHANNEL = re.compile(rf"to=functions\.{TOOL}\b.{{0,60}}?<\|message\|>")


@dataclass(frozen=True, slots=True)
class Answer:
    """The fields of an answer, and the reply's text before and after them."""

    fields: Mapping[str, str]
    """Some of `move`, `message` and `notes`."""
    before: str
    after: str


def call_text(name: str, arguments: Any) -> str:
    """A tool call as text, in the spelling that most open models know."""
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


def find_answer(text: str, prompt: str | None = None) -> Answer | None:
    """The last JSON answer or tool call outside thinking."""
    return [None, *_answers(text, prompt)][-1]


def with_fields(reply: Reply, decision: Decision) -> Reply:
    """`reply` with the move and message that its fields give. The runner still judges them."""
    answer = None if reply.cut_off else find_answer(reply.text or "", reply.prompt)
    if answer is None:
        return reply
    around = f"{answer.before}\n{answer.after}"
    message = answer.fields.get("message", split_speech(around)[0]) if decision.talk else None
    if decision.talk and message is None:
        if split_speech(reply.text or "")[0] is None:
            return reply  # The runner asks for the message.
        message = ""  # The only <say> is inside a field, where it says nothing.
    move = _move(answer, around, decision.legal_moves) if decision.needs_move else None
    return replace(reply, move=move, message=message)


def read_notes(reply: Reply) -> str | None:
    """The notes that a reply leaves, in any format; None if it has none."""
    # In reason mode, the chosen move follows the answer that holds the notes.
    for answer in reversed(_answers(reply.text or "", reply.prompt)):
        if "notes" in answer.fields:
            return answer.fields["notes"]
    return split_notes(outside_thinking(reply.text or "", reply.prompt))[0]


def _answers(text: str, prompt: str | None) -> list[Answer]:
    *thinking, call = _CALL_CHANNEL.split(text)
    visible = call if thinking else outside_thinking(text, prompt)
    visible = split_notes(visible)[1]
    if tags := list(_TAGGED_ARGUMENT.finditer(visible)):
        fields = {tag[1]: tag[2].strip() for tag in tags}
        return [Answer(fields, visible[: tags[0].start()], visible[tags[-1].end() :])]
    return list(_json_answers(visible))


def _move(answer: Answer, around: str, legal: tuple[str, ...]) -> str:
    """Empty if there is none, so that the runner does not look for one in the other fields."""
    if "move" not in answer.fields:
        return read_move(around, legal).move or ""
    move = answer.fields["move"]
    rival = read_move(answer.after, legal).move
    is_doubted = RETRACTION.search(answer.after) or rival not in (None, read_move(move, legal).move)
    return "" if is_doubted else move


def _json_answers(text: str) -> Iterator[Answer]:
    decoder, end = json.JSONDecoder(strict=False), 0
    for start in [found.start() for found in _OBJECT_START.finditer(text)][-_MOST_OBJECTS:]:
        if start < end:
            continue
        try:
            value, stop = decoder.raw_decode(text, start)
            fields = _fields(value)
        except (ValueError, RecursionError):
            continue
        if fields:
            end = stop
            yield Answer(fields, text[:start], text[end:])


def _fields(value: dict[str, Any]) -> dict[str, str]:
    arguments = value.get("arguments", value.get("parameters")) if "name" in value else None
    if isinstance(arguments, dict):
        # A tool of the user's own may call its one argument anything.
        is_other = len(arguments) == 1 and not _KEYS & arguments.keys()
        value = {"move": next(iter(arguments.values()))} if is_other else arguments
    fields: dict[str, str] = {k: _text(value[k]) for k in ("message", "notes") if k in value}
    moves = [_text(value[key]) for key in _MOVE_KEYS if key in value]
    return {"move": moves[0], **fields} if moves else fields


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text.encode(errors="replace").decode().strip()  # JSON can spell a lone surrogate.
