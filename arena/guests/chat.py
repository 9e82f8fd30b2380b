"""Our prompts and our reading of replies, for a model that someone else runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agents import Decision, Reply
from agents.prompts.messages import Message, as_text
from agents.prompts.options import PromptOptions
from agents.prompts.prompter import Prompter
from games import InputError, Stopped
from games.specs import validate

Respond = Callable[[list[list[Message]]], Sequence[str | Reply]]
"""From a batch of chats to the reply to each."""


class Chat:
    """Words a decision as chat messages, and reads what was written in return."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are an agent's: `system`, `prompt`, `answer`, `history`, `history_tokens`."""
        own = {key: value for key, value in options.items() if key != "system"}
        checked, system = (
            validate(PromptOptions, own, "the prompt's options"),
            options.get("system"),
        )
        if checked.experience or checked.answer == "tool":
            raise InputError("experience and answer=tool need an hf: or openai: agent")
        self._prompter = Prompter(checked, system)
        self.identity = checked.model_dump(mode="json", exclude_defaults=True) | {"kind": "guest"}
        self.identity |= {"system": system} if system else {}

    def messages(self, decision: Decision) -> list[Message]:
        return self._prompter.conversation(decision).messages

    def read(self, written: str | Reply, decision: Decision) -> Reply:
        reply = Reply(text=written) if isinstance(written, str) else written
        reply = self._prompter.read(reply, decision)
        return replace(reply, prompt=reply.prompt or as_text(reply.messages or ()))


class ChatAgent:
    """An agent from a function of chats."""

    def __init__(self, respond: Respond, chat: Chat) -> None:
        self.respond, self.chat = respond, chat

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        try:
            written = self.write(list(map(self.chat.messages, decisions)), decisions)
            return [self.chat.read(*pair) for pair in zip(written, decisions, strict=True)]
        except Exception as error:  # The runner would void these matches, and hide the fault.
            raise Stopped(f"the function that replies failed: {error!r}") from error

    def write(
        self, chats: list[list[Message]], decisions: Sequence[Decision]
    ) -> Sequence[str | Reply]:
        return self.respond(chats)
