"""Reply mode: the model writes freely, and the runner reads its move as it would an API model's."""

import time
from collections.abc import Sequence
from random import Random

from agents.local.generation import Sampler
from agents.local.model import LanguageModel
from agents.local.scoring import Scorer
from agents.local.settings import LocalModel
from agents.prompts import Message, reply_messages
from agents.types import Decision, Reply, Usage


class ReplyingAgent:
    def __init__(self, model: LanguageModel, settings: LocalModel) -> None:
        self.model = model
        self.settings = settings
        self.scorer = Scorer(model.network)
        self.batch_size = settings.batch_size
        # The model's other sampling defaults would make one spec mean different things.
        configured = model.network.generation_config.eos_token_id or []
        configured = [configured] if isinstance(configured, int) else configured
        self._sampler = Sampler(
            model.network,
            settings.temperature,
            settings.max_tokens,
            {model.tokenizer.eos_token_id, *configured},
            self.scorer.attends_freely,
        )

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        conversations = [reply_messages(d, self.settings.system_prompt) for d in decisions]
        return self.write(conversations, [decision.rng for decision in decisions])

    def write(self, conversations: Sequence[list[Message]], rngs: Sequence[Random]) -> list[Reply]:
        started, model = time.perf_counter(), self.model
        prompts = [model.prompt(conversation) for conversation in conversations]
        rows = [model.prompt_tokens(prompt, self.settings.max_tokens) for prompt in prompts]
        written = self._sampler.write(rows, rngs)
        seconds = time.perf_counter() - started
        replies = []
        for prompt, row, own in zip(prompts, rows, written, strict=True):
            ended = own.tokens[-1] in self._sampler.end_tokens
            replies.append(
                Reply(
                    # Special tokens stay: some models mark their thinking with them.
                    text=model.tokenizer.decode(own.tokens[: len(own.tokens) - ended]),
                    prompt=prompt,
                    tokens=tuple(own.tokens),
                    log_probabilities=tuple(round(log_p, 4) for log_p in own.log_probabilities),
                    cut_off=not ended,
                    usage=Usage(len(row), len(own.tokens), 0.0, seconds),
                )
            )
        return replies
