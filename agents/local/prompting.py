"""A local model's prompts: the prompter's conversation, written by the model's chat template."""

from agents.local.model import LanguageModel
from agents.local.options import LocalOptions
from agents.prompts.messages import Message
from agents.prompts.prompter import Conversation
from agents.types import Decision

_ROOM_FOR_A_MOVE = 32


class LocalPrompter:
    """Fits conversations to what one model's chat template can write."""

    def __init__(self, model: LanguageModel, settings: LocalOptions, choosing: bool) -> None:
        template = model.template
        has_tools = settings.answer == "tool" and template.takes_tools
        self.prompter = settings.prompter(choosing=choosing, has_tools=has_tools)
        self._template, self._choosing = template, choosing
        self._is_chat = settings.history == "chat"
        if self._is_chat:
            template.check_conversation()
        if self._is_chat and model.limit:
            room = model.limit - (settings.reply_limit or 0) - _ROOM_FOR_A_MOVE
            self.prompter.fits = lambda asked: len(template.encode(self._text(asked))) <= room

    def text(self, decision: Decision, at_answer: bool = False) -> str:
        """What the model continues. With `at_answer`, what follows it is not thinking."""
        conversation = self.prompter.conversation(decision)
        if conversation.tools and self._is_chat:
            # Tools stand at a prompt's head, so a change in them would leave nothing shared.
            tools = self.prompter.format.tools(decision, same_every_turn=True)
            conversation = conversation._replace(tools=tools)
        return self._text(conversation, at_answer)

    def _text(self, conversation: Conversation, at_answer: bool = False) -> str:
        messages, tools = conversation
        if not (self.prompter.is_default or self._template.is_chat):
            messages = self._as_plain_text(messages)
        return self._template.prompt(messages, self._choosing or at_answer, tools)

    def _as_plain_text(self, messages: list[Message]) -> list[Message]:
        """One message in which each earlier reply follows its prompt as it was written."""
        cue = "\nAnswer: " if self._choosing else "\nAnswer:"
        parts = [(cue if m["role"] == "assistant" else "\n\n") + m["content"] for m in messages]
        return [{"role": "user", "content": "".join(parts).removeprefix("\n\n")}]
