"""Reply mode: the model writes freely, and the runner reads its move as it would an API model's."""

import time
from collections.abc import Sequence
from random import Random

from agents.local.generation import Sampler
from agents.local.model import LanguageModel
from agents.local.options import LocalOptions
from agents.local.packing import Tokens
from agents.prompts.messages import Message, reply_messages
from agents.types import Decision, Reply, Usage


class ReplyingAgent:
    """A local model that writes its replies."""

    def __init__(self, model: LanguageModel, settings: LocalOptions) -> None:
        self.model = model
        self.settings = settings
        self.scorer = model.scorer
        self.batch_size = settings.batch_size
        ends = model.template.end_tokens
        self._sampler = Sampler(model.scorer, settings.temperature, settings.max_tokens, ends)

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        conversations = [reply_messages(d, self.settings.system_prompt) for d in decisions]
        return self.write(conversations, [decision.rng for decision in decisions])

    def write(self, conversations: Sequence[list[Message]], rngs: Sequence[Random]) -> list[Reply]:
        started, model = time.perf_counter(), self.model
        prompts = [model.template.prompt(conversation) for conversation in conversations]
        rows = [model.prompt_tokens(prompt, self.settings.max_tokens) for prompt in prompts]
        written = self._sampler.write(rows, rngs)
        seconds = time.perf_counter() - started
        replies: dict[tuple[str, Tokens], Reply] = {}
        keys = [(prompt, tuple(own.tokens)) for prompt, own in zip(prompts, written, strict=True)]
        for (prompt, tokens), row, own in zip(keys, rows, written, strict=True):
            if (prompt, tokens) not in replies:
                ended = tokens[-1] in self._sampler.end_tokens
                replies[prompt, tokens] = Reply(
                    text=model.template.decode(tokens),
                    prompt=prompt,
                    tokens=tokens,
                    log_probabilities=tuple(round(log_p, 4) for log_p in own.log_probabilities),
                    cut_off=not ended,
                    usage=Usage(len(row), len(tokens), 0.0, seconds),
                )
        return [replies[key] for key in keys]
