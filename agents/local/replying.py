"""Reply mode: the model writes freely, and the runner reads its move as it would an API model's."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from random import Random

from agents.local.generation import Sampler, Written
from agents.local.model import LanguageModel
from agents.local.options import LocalOptions
from agents.local.paged_sampler import PagedSampler
from agents.local.prompting import LocalPrompter
from agents.local.reply_stream import Precision, Prompt, ReplyStream
from agents.prompts.messages import Message
from agents.types import Decision, Reply, Usage

_SEATS_SAVED = 2
"""In self-play, another seat's turn comes between two of a seat's own."""
_REMEMBERED_REPLIES = 1024


class ReplyingAgent:
    """A local model that writes its replies."""

    stateless = True

    def __init__(self, model: LanguageModel, settings: LocalOptions) -> None:
        self.model = model
        self.settings = settings
        self.scorer = model.scorer
        self.batch_size = settings.batch_size
        self._prompts = LocalPrompter(model, settings, choosing=False)
        self.prompter = self._prompts.prompter
        self._sampler = self._new_sampler()
        # In a small game, many replies are equal.
        self._decode = lru_cache(_REMEMBERED_REPLIES)(model.template.decode)

    @property
    def runs_on(self) -> str:
        return f"{self.model.runs_on}. It writes {self._sampler.engine}"

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        prompts = [self.prompt_for(decision) for decision in decisions]
        replies = self.write_after(prompts, [decision.rng for decision in decisions])
        return list(map(self.prompter.read, replies, decisions))

    def reply_stream(self, precision: Precision = nullcontext) -> ReplyStream:
        """What the runner asks in the place of `act`, so that no match waits for another's."""
        return ReplyStream(self._new_sampler(), self.prompt_for, self.reply_to, precision)

    def forget(self) -> None:
        """Call this when the weights have changed."""
        self._sampler.forget()

    def write(self, conversations: Sequence[list[Message]], rngs: Sequence[Random]) -> list[Reply]:
        texts = map(self.model.template.prompt, conversations)
        return self.write_after([self.encode(text) for text in texts], rngs)

    def write_after(self, prompts: Sequence[Prompt], rngs: Sequence[Random]) -> list[Reply]:
        started = time.perf_counter()
        written = self._sampler.write([prompt.tokens for prompt in prompts], rngs)
        seconds = time.perf_counter() - started
        return [self._reply(*pair, seconds) for pair in zip(prompts, written, strict=True)]

    def prompt_for(self, decision: Decision) -> Prompt:
        return self.encode(self._prompts.text(decision))

    def encode(self, text: str) -> Prompt:
        return Prompt(text, self.model.prompt_tokens(text, self.settings.max_tokens))

    def reply_to(
        self, decision: Decision, prompt: Prompt, written: Written, seconds: float
    ) -> Reply:
        """The reply that some tokens make, whichever engine sampled them."""
        return self.prompter.read(self._reply(prompt, written, seconds), decision)

    def _reply(self, prompt: Prompt, written: Written, seconds: float) -> Reply:
        tokens = tuple(written.tokens)
        return Reply(
            text=self._decode(tokens),
            prompt=prompt.text,
            tokens=tokens,
            log_probabilities=tuple(round(log_p, 4) for log_p in written.log_probabilities),
            cut_off=tokens[-1] not in self.model.template.end_tokens,
            usage=Usage(len(prompt.tokens), len(tokens), 0.0, seconds),
        )

    def _new_sampler(self) -> Sampler:
        settings = self.settings
        return (PagedSampler if settings.engine == "paged" else Sampler)(
            self.scorer,
            settings.temperature,
            settings.max_tokens,
            self.model.template.end_tokens,
            settings.top_p,
            settings.top_k,
            most_saved=_SEATS_SAVED * settings.batch_size if settings.history == "chat" else 0,
            saved_megabytes=settings.prompt_cache_mb,
        )
