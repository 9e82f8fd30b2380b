"""What passed between the runner and an agent at one turn: its replies, and what it was sent."""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agents import Attempt, Reply
from agents.panels import record
from agents.replies.answers import read_notes
from arena.records import Turn
from arena.viewer.markup import Content, Node, el, flags, label
from arena.viewer.parts import folded, text_block

_FEWEST_NOTES = 8
"""Fewer characters of them may be in a prompt by chance."""


def replies(made: Turn) -> Iterator[Content]:
    for number, attempt in enumerate(made.attempts, start=1):
        yield _refused(number, attempt) if attempt.problem else _written(attempt.reply)


def notes(made: Turn, later: Sequence[Turn]) -> Content:
    """As much of a reply's notes as its seat's next prompt has."""
    asked = next((turn.attempts[0].reply.prompt for turn in later if turn.seat == made.seat), None)
    if not (
        made.played and asked and "notes" in asked.lower() and (left := read_notes(made.reply))
    ):
        return None
    kept = bisect(range(1, len(left) + 1), False, key=lambda length: left[:length] not in asked)
    if kept < min(len(left), _FEWEST_NOTES):
        return None
    cut = f", without their last {len(left) - kept:,} characters" * (kept < len(left))
    return _titled(f"Notes for its later turns{cut}", left[:kept])


def prompt(made: Turn) -> Content:
    """A chat is shown message by message. The prompt of a refused reply stands beside that."""
    if not made.played and made.reply.prompt:
        return None
    member = record.played_by(made.reply.reasoning)
    whose = f" of {member}, whose reply stands for the panel's" if member else ""
    *earlier, latest = made.reply.messages or [{}]
    own = sum(message.get("role") == "assistant" for message in earlier)
    if own < len(made.attempts):  # Its own messages, if any, are this turn's refused attempts.
        return _titled(f"Prompt{whose}", made.prompt)
    return [
        folded(f"Chat history: {len(earlier)} earlier messages", map(_message, earlier)),
        _titled(f"Latest message{whose}", str(latest.get("content", ""))),
        folded("The whole prompt, as it was sent", text_block(made.prompt)),
    ]


def _message(message: Mapping[str, Any]) -> Node:
    role = str(message.get("role"))
    content = text_block(str(message.get("content", "")))
    return el(f".message{flags(own=role == 'assistant')}", el("small.muted", label(role)), content)


def _refused(number: int, attempt: Attempt) -> Node:
    sent = attempt.reply.prompt
    return el(
        ".failed",
        el("b", f"Attempt {number} was refused: "),
        attempt.problem,
        _written(attempt.reply),
        sent and folded("Its prompt", text_block(sent)),
    )


def _written(reply: Reply) -> Iterator[Content]:
    for title, text in record.read(reply.reasoning) or [("Reasoning", reply.reasoning or "")]:
        yield _titled(title, text)
    # Only reason mode both samples tokens and knows each move's probability.
    thought = reply.tokens and reply.probabilities
    yield _titled("Thought, and the move that was then drawn" if thought else "Reply", reply.text)


def _titled(title: str, text: str | None) -> Content:
    return [el("h4", title), text_block(text)] if text else None
