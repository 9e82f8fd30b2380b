"""A local vision model that is sent the seat's picture, in any of the modes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from agents.local.chat_template import ChatTemplate
from agents.local.choosing import ChoosingAgent
from agents.local.model import LanguageModel
from agents.local.packing import Tokens
from agents.local.reasoning import ReasoningAgent
from agents.local.replying import ReplyingAgent
from agents.local.vision_scoring import VisionScorer
from agents.prompts.formats import Tool
from agents.prompts.messages import WITH_PICTURE, Message
from agents.prompts.pictures import recorded
from agents.types import Decision, Reply

_PICTURE = "\ufffc"
"""Unicode's object replacement character. It keeps a picture's place in a message's text."""
_SAMPLE = {"role": "user", "content": "One."}


class VisionTemplate(ChatTemplate):
    """A vision model's chat template, whose messages are lists of texts and pictures."""

    def __init__(self, processor: Any, arguments: Mapping[str, Any], stops: Sequence[int]) -> None:
        super().__init__(processor.tokenizer, True, arguments, stops)
        self._image_token = str(getattr(processor, "image_token", None) or _PICTURE)

    def prompt(
        self, messages: Sequence[Message], at_answer: bool = False, tools: Sequence[Tool] = ()
    ) -> str:
        marked = [
            {**m, "content": _PICTURE * (WITH_PICTURE in m) + self._only_text(m["content"])}
            for m in messages
        ]
        return super().prompt(marked, at_answer, tools)

    def move_tokens(self, move: str) -> Tokens:
        return super().move_tokens(move if move[:1].isspace() else self._gap + move)

    @cached_property
    def _gap(self) -> str:
        """The space that comes before an answer, where a prompt ends like `Assistant:`."""
        before, _ = self._around_answer(None)
        return " " * (before.endswith(" ") and not self.prompt([_SAMPLE]).endswith(" "))

    def _only_text(self, content: str) -> str:
        """A reply that is sent back may spell the token that stands for a picture."""
        return content.replace(_PICTURE, " ").replace(self._image_token, "(image)")

    def _content(self, text: str) -> Any:
        before, picture, after = text.partition(_PICTURE)
        if not picture:
            return [{"type": "text", "text": text}]
        first = [{"type": "text", "text": before}] if before else []
        return [*first, {"type": "image"}, {"type": "text", "text": after}]


class VisionModel(LanguageModel):
    """A network with its vision tower and its processor."""

    def __init__(self, network: Any, processor: Any, template_args: Mapping[str, Any]) -> None:
        self._processor = processor
        self.scorer: VisionScorer = VisionScorer(network, processor)
        super().__init__(network, processor.tokenizer, True, template_args)

    def _encode(self, prompt: str) -> Tokens:
        return self.scorer.encode(prompt)

    def _template_with(self, arguments: Mapping[str, Any]) -> ChatTemplate:
        return VisionTemplate(self._processor, arguments, self._stops())


class VisionAgent:
    """Asks the agent of a mode for one decision at a time, each with its own picture."""

    stateless = True
    batch_size = 1

    def __init__(
        self, model: VisionModel, agent: ChoosingAgent | ReplyingAgent | ReasoningAgent
    ) -> None:
        self.model, self._agent = model, agent

    @property
    def runs_on(self) -> str:
        return self.model.runs_on

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [self._answer(decision) for decision in decisions]

    def _answer(self, decision: Decision) -> Reply:
        has_picture = self._agent.prompter.conversation(decision).has_picture
        png = self.model.scorer.picture = decision.picture if has_picture else None
        self._agent.forget()  # It remembers prompts by their text, which many pictures share.
        (reply,) = self._agent.act([decision])
        # Choose mode does not ask the model for a forced move.
        return replace(reply, picture=recorded(png, decision)) if png and reply.prompt else reply
