"""Turns a decision into what a model is sent. It keeps no state, so a resumed match asks alike."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from agents.prompts import template
from agents.prompts.formats import AnswerFormat, Tool
from agents.prompts.history import Kept, shorten
from agents.prompts.messages import (
    CHARACTERS_PER_TOKEN,
    NO_REPLY,
    WITH_PICTURE,
    Message,
    as_text,
    estimate_tokens,
    move_list,
    opening,
    task,
)
from agents.prompts.options import PromptOptions
from agents.prompts.pictures import (
    ASSUMED_TOKENS,
    LEFT_OUT,
    Images,
    turn_has_picture,
    without_positions,
)
from agents.prompts.template import Rendered
from agents.replies.answers import read_notes, with_fields
from agents.replies.thinking import opened_thinking, without_channels
from agents.types import Attempt, Decision, Reply
from games import InputError

_REMEMBERED_PROMPTS = 4096
_BEYOND_THE_TEXT = ("game", "seat", "role", "view", "earlier")


class Conversation(NamedTuple):
    """The messages of one request, and the tools that go with them."""

    messages: list[Message]
    tools: list[Tool]

    def recorded(self) -> tuple[Message, ...]:
        """For the record, with any tools as a first message."""
        tools = [{"role": "tools", "content": json.dumps(self.tools)}] if self.tools else []
        return (*tools, *self.messages)

    def as_text(self) -> str:
        return as_text(self.recorded())

    @property
    def has_picture(self) -> bool:
        return any(WITH_PICTURE in message for message in self.messages)

    def estimated_tokens(self) -> int:
        return estimate_tokens(self.as_text()) + ASSUMED_TOKENS * self.has_picture


class Prompter:
    """Writes a model's prompts and reads its answers, as some `PromptOptions` say."""

    def __init__(
        self,
        options: PromptOptions,
        system: str | None = None,
        *,
        choosing: bool = False,
        has_tools: bool = True,
        images: Images = False,
    ) -> None:
        """With `choosing`, the model's reply is one of the legal moves and nothing else."""
        self.format = AnswerFormat(
            options.answer, options.history == "notes", has_tools and not choosing
        )
        chosen = (options.prompt, options.answer, options.history, images)
        self.is_default = chosen == (None, "tag", "none", False)
        self.is_plain = not images and options.history == "none" and _is_plain(options)
        """Whether a first attempt's prompt depends on little but the turn's text and moves."""
        self._rendered: dict[tuple[object, ...], Rendered] = {}
        self._options, self._system, self._choosing = options, system, choosing
        self._images = images
        self.fits: Callable[[Conversation], bool] = lambda _: True
        """Whether the model can read a conversation. If not, earlier turns are shortened."""

    def conversation(self, decision: Decision) -> Conversation:
        if not (decision.legal_moves or decision.free_text):  # A request that is no turn of a game.
            return Conversation(opening(self._system, decision.text), [])
        with_picture = bool(self._images) and turn_has_picture(decision)
        if self._images == "only":
            decision = without_positions(decision, with_picture)
        system = [{"role": "system", "content": self._system}] if self._system else []
        limit = self._options.history_tokens
        while True:
            past = self._past(decision, limit) if self._options.history == "chat" else []
            messages = system + past + self._asking(decision, not past, with_picture)
            conversation = Conversation(_alternating(messages), self.format.tools(decision))
            if not past or self.fits(conversation):
                return conversation
            # A power of two, so that the next turns get the same limit and begin alike.
            limit = (1 << (min(_tokens(past), limit or _tokens(past)) - 1).bit_length()) // 2

    def read(self, reply: Reply, decision: Decision) -> Reply:
        """`reply` with its prompt's messages, and the fields of a format that the runner skips."""
        if reply.messages is None:
            reply = replace(reply, messages=self.conversation(decision).recorded())
        is_turn = decision.legal_moves or decision.free_text
        return with_fields(reply, decision) if is_turn and self.format.has_fields else reply

    def written(
        self, move: str | None, message: str | None = None, notes: str | None = None
    ) -> str:
        """The shortest reply that does this, for examples and for shortened history."""
        if self._choosing:
            return self.format.choice(move or "")
        return self.format.write(move, message, notes)

    def check(self, decision: Decision) -> None:
        """Raise an `InputError` if the template fails on this turn."""
        self._render(decision, first=True)
        if self._options.history == "chat" and decision.earlier:
            self._render(decision, first=False)

    def _past(self, decision: Decision, limit: int | None) -> list[Message]:
        """The seat's earlier turns as messages, as far as the limit allows."""
        turns = [
            _earlier_decision(decision, number)
            for number, turn in enumerate(decision.earlier)
            if not self._choosing or len(turn.legal_moves) > 1  # Else the model was not asked.
        ]
        kept = [Kept.ALL] * len(turns)
        if limit is not None:
            versions = ([self._turn(decision, t, level, False) for level in Kept] for t in turns)
            kept = shorten([list(map(_tokens, version)) for version in versions], limit)
        messages: list[Message] = []
        for turn, level in zip(turns, kept, strict=True):
            messages += self._turn(decision, turn, level, first=not messages)
        return messages

    def _turn(self, present: Decision, past: Decision, kept: Kept, first: bool) -> list[Message]:
        if kept == Kept.NOTHING:
            return []
        played = present.earlier[len(past.earlier)]
        answer = self.written(played.move, played.message)
        if kept == Kept.ALL:
            asked = self._asking(past, first)
            answer = self._sent_back(played.attempts[-1].reply) or answer
        elif kept == Kept.NO_THINKING:
            asked = self._asking(replace(past, refused=()), first)
        elif first:  # This message holds the rules too.
            asked = self._asking(replace(past, refused=(), text=LEFT_OUT), first)
        else:
            asked = [{"role": "user", "content": LEFT_OUT}]
        return [*asked, {"role": "assistant", "content": answer}]

    def _asking(self, decision: Decision, first: bool, with_picture: bool = False) -> list[Message]:
        """A turn's request, then each refused attempt and what was wrong with it."""
        rendered = self._render(decision, first)
        messages = [*(rendered.opening if first else []), _user(rendered.request)]
        if with_picture:
            messages[-1][WITH_PICTURE] = "true"
        for attempt in decision.refused:
            again = task(decision, self.format) if rendered.retry is None else rendered.retry
            written = self._sent_back(attempt.reply) or NO_REPLY
            messages.append({"role": "assistant", "content": written})
            messages.append(_user(f"{self.format.reworded(attempt.problem or '')}\n{again}"))
        return messages

    def _sent_back(self, reply: Reply) -> str:
        """A reply as the model is shown it later."""
        text, prompt = reply.text or "", reply.prompt or ""
        if text and self._options.history == "chat" and (opened := opened_thinking(prompt)):
            text = prompt[prompt.rindex(opened) :] + text  # The chat template began this reply.
        return without_channels(text)

    def _render(self, decision: Decision, first: bool) -> Rendered:
        notes = self._notes(decision) if self.format.notes else ""
        if self._options.prompt is None:
            return Rendered([], self._default_request(decision, first, notes))
        source = self._options.prompt.text_for(decision.text)
        if not self.is_plain:
            return self._render_template(source, decision, first, notes)
        # In a small game thousands of turns have the same prompt, and Jinja is slow.
        key = decision.rules, decision.text, decision.legal_moves, decision.talk, decision.free_text
        if key not in self._rendered:
            if len(self._rendered) > _REMEMBERED_PROMPTS:
                self._rendered.clear()
            self._rendered[key] = self._render_template(source, decision, first, notes)
        return self._rendered[key]

    def _render_template(
        self, source: str, decision: Decision, first: bool, notes: str
    ) -> Rendered:
        own = ("game", "rules", "seat", "role", "text", "view", "legal_moves", "talk", "needs_move")
        variables = {name: getattr(decision, name) for name in own} | {
            "free_text": decision.free_text or "",
            "mode": "choose" if self._choosing else "reply",
            "first": first,
            "earlier": [
                {"text": turn.text, "move": turn.move or "", "message": turn.message or ""}
                for turn in decision.earlier
            ],
            "notes": notes,
            "move_list": move_list(decision),
            "instructions": self._instructions(decision),
            "answer": lambda move, message=None, notes=None: self.written(move, message, notes),
        }
        try:
            return template.render(source, variables)
        except InputError as error:
            raise InputError(f"the prompt template fails: {error}") from None

    def _default_request(self, decision: Decision, first: bool, notes: str) -> str:
        """What templates/default.jinja writes, without the time that Jinja takes."""
        parts = [decision.rules] if first else []
        if self._choosing:
            parts += [f"{self._instructions(decision)} {move_list(decision)}", decision.text]
        else:
            kept = [f"Your notes:\n{notes}"] if notes else []
            parts += [*kept, decision.text, task(decision, self.format)]
        return "\n\n".join(parts)

    def _instructions(self, decision: Decision) -> str:
        if self._choosing:
            return self.format.choice_instructions()
        return self.format.instructions(decision)

    def _notes(self, decision: Decision) -> str:
        """The notes of the latest played reply that left any."""
        left = (read_notes(turn.attempts[-1].reply) for turn in reversed(decision.earlier))
        notes = next((notes for notes in left if notes is not None), "")
        limit = self._options.history_tokens
        return notes[: int(limit * CHARACTERS_PER_TOKEN)] if limit else notes


def _is_plain(options: PromptOptions) -> bool:
    return not (options.prompt and template.uses(options.prompt.text, *_BEYOND_THE_TEXT))


def _earlier_decision(decision: Decision, number: int) -> Decision:
    """One of the seat's earlier turns, as it was at its last attempt."""
    turn = decision.earlier[number]
    refused: tuple[Attempt, ...] = turn.attempts[:-1]
    return replace(
        decision,
        text=turn.text,
        legal_moves=turn.legal_moves,
        view=turn.view,
        talk=turn.talk,
        free_text=turn.free_text,
        refused=refused,
        earlier=decision.earlier[:number],
    )


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """With neighbours of one role joined, since many chat templates refuse them."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1]["role"] == message["role"]:
            joined[-1] = {**message, "content": f"{joined[-1]['content']}\n\n{message['content']}"}
        else:
            joined.append(message)
    return joined


def _user(content: str) -> Message:
    return {"role": "user", "content": content}


def _tokens(messages: Sequence[Message]) -> int:
    return sum(estimate_tokens(message["content"]) for message in messages)
