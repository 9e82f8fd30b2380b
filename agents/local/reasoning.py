"""Reason mode: the model writes freely up to a limit, and then chooses among the legal moves.

On a turn with talk, its reply is begun for it with the opening of a message. What it writes up to
the message's end is said aloud, and the rest stays private.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import torch

from agents.local.model import LanguageModel
from agents.local.options import LocalOptions
from agents.local.packing import Choice, Tokens
from agents.local.prompting import LocalPrompter
from agents.local.reply_stream import Prompt
from agents.local.replying import ReplyingAgent
from agents.replies.thinking import closing_tags
from agents.types import Decision, Reply

_SAMPLE_MESSAGE = "SampleMessage"
_REMEMBERED_ANSWERS = 20_000
# An answer ends a message as well, since the move may be a secret.
_END_OF_TAGGED_MESSAGE = re.compile(r"</say|<answer|\\boxed", re.IGNORECASE)
_STRING_CONTENT = re.compile(r'(?:[^"\\]|\\.)*+', re.DOTALL)


class ReasoningAgent:
    """A local model that writes a private thought and then samples a legal move."""

    stateless = True

    def __init__(self, model: LanguageModel, settings: LocalOptions) -> None:
        self.model = model
        self.settings = settings
        self.scorer = model.scorer
        self.batch_size = settings.batch_size
        self._writer = ReplyingAgent(model, settings)
        self._prompts = LocalPrompter(model, settings, choosing=False)
        self.prompter = self._prompts.prompter
        self._spell = lru_cache(_REMEMBERED_ANSWERS)(model.template.move_tokens)
        sample = self.prompter.written(None, _SAMPLE_MESSAGE)
        self._message_start, _, self._message_end = sample.partition(_SAMPLE_MESSAGE)

    @property
    def runs_on(self) -> str:
        return self._writer.runs_on

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        if not all(decision.legal_moves for decision in decisions):
            raise ValueError("this turn lists no moves to choose from; use mode=reply")
        prompts = [self.prompt_for(decision) for decision in decisions]
        thoughts = self._writer.write_after(prompts, [decision.rng for decision in decisions])
        choices = [
            self.choice(prompt.text, decision.legal_moves, thought.tokens or ())
            for decision, prompt, thought in zip(decisions, prompts, thoughts, strict=True)
        ]
        with torch.no_grad():
            packs = self.scorer.score([choice for choice in choices if len(choice.moves) > 1])
            scores = {choice: log_p.tolist() for pack in packs for choice, log_p in pack.items()}
        return [
            self._answer(decision, thought, scores.get(choice, [0.0]))
            for decision, thought, choice in zip(decisions, thoughts, choices, strict=True)
        ]

    def forget(self) -> None:
        """Call this when the weights have changed."""
        self._writer.forget()

    def prompt_for(self, decision: Decision) -> Prompt:
        if not decision.talk:
            return self._writer.prompt_for(decision)
        return self._writer.encode(
            self._prompts.text(decision, at_answer=True) + self._message_start
        )

    def choice(self, prompt: str, moves: Sequence[str], thought: Tokens) -> Choice:
        """The moves as they would end a reply that began with the tokens of `thought`."""
        template = self.model.template
        lead_in = self._lead_in(prompt, template.decode(thought))
        spelled = tuple(self._spell(lead_in + self.prompter.written(move)) for move in moves)
        if len(set(spelled)) < len(moves):
            raise ValueError(f"the tokenizer spells two of these moves alike: {list(moves)}")
        kept = thought[:-1] if thought[-1] in template.end_tokens else thought
        room = len(kept) + max(map(len, spelled))
        return Choice(self.model.prompt_tokens(prompt, room) + kept, spelled)

    def _lead_in(self, prompt: str, thought: str) -> str:
        """What comes between a thought and the answer. It ends whatever is still open."""
        in_message = prompt.endswith(self._message_start) and not self._message(thought)[1]
        return closing_tags(thought, prompt) + self._message_end * in_message + "\n"

    def _message(self, text: str) -> tuple[str, bool]:
        """The message with which `text` begins, and whether the model has ended it."""
        if not self.prompter.format.has_fields:
            message, *rest = _END_OF_TAGGED_MESSAGE.split(text, maxsplit=1)
            return message, bool(rest)
        content = _STRING_CONTENT.match(text)
        assert content, "the pattern matches the empty string"
        message = content[0]
        with suppress(ValueError):  # An escape that JSON lacks stays as it was written.
            message = json.loads(f'"{message}"', strict=False).encode(errors="replace").decode()
        return message, text.startswith('"', content.end())

    def _answer(self, decision: Decision, thought: Reply, log_p: Sequence[float]) -> Reply:
        moves, text = decision.legal_moves, thought.text or ""
        scores = torch.tensor(log_p, dtype=torch.float64)
        if self.settings.temperature == 0:
            scores = torch.nn.functional.one_hot(scores.argmax(), len(moves)).double().log()
        policy = dict(zip(moves, scores.softmax(0).tolist(), strict=True))
        (move,) = decision.rng.choices(moves, list(policy.values()))
        message = self._message(text)[0] if decision.talk else None
        answer = self.prompter.written(move) if decision.needs_move else ""
        whole = text + self._lead_in(thought.prompt or "", text) + answer
        return replace(
            thought,
            move=move,
            message=message,
            text=self._message_start + whole if decision.talk else whole,
            probabilities=policy,
            messages=self.prompter.conversation(decision).recorded(),
            cut_off=False,
        )
