"""Reply mode: the model writes freely, and the runner reads its move as it would an API model's."""

import time
from collections.abc import Sequence
from itertools import islice
from random import Random
from typing import Any

import torch
import transformers
from torch import Tensor

from agents.local.model import LanguageModel, Tokens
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
        configured = model.network.generation_config.eos_token_id or []
        configured = [configured] if isinstance(configured, int) else configured
        self._end_tokens = sorted({model.tokenizer.eos_token_id, *configured})
        # The model's own sampling defaults would make the spec mean different things.
        model.network.generation_config = transformers.GenerationConfig(
            do_sample=False,
            max_new_tokens=settings.max_tokens,
            eos_token_id=self._end_tokens,
            pad_token_id=self._end_tokens[0],
        )

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        conversations = [reply_messages(d, self.settings.system) for d in decisions]
        return self.write(conversations, [decision.rng for decision in decisions])

    def write(self, conversations: Sequence[list[Message]], rngs: Sequence[Random]) -> list[Reply]:
        started, model = time.perf_counter(), self.model
        prompts = [model.prompt(conversation) for conversation in conversations]
        rows = [model.prompt_tokens(prompt, self.settings.max_tokens) for prompt in prompts]
        written = self._generate(rows, rngs)
        seconds = time.perf_counter() - started
        replies = []
        for prompt, row, tokens in zip(prompts, rows, written, strict=True):
            end = next((at for at, token in enumerate(tokens) if token in self._end_tokens), None)
            sampled = tuple(tokens if end is None else tokens[: end + 1])
            replies.append(
                Reply(
                    # Special tokens stay: some models mark their thinking with them.
                    text=model.tokenizer.decode(tokens[:end]),
                    prompt=prompt,
                    tokens=sampled,
                    cut_off=end is None,
                    usage=Usage(len(row), len(sampled), 0.0, seconds),
                )
            )
        return replies

    @torch.no_grad()
    def _generate(self, rows: Sequence[Tokens], rngs: Sequence[Random]) -> list[list[int]]:
        network, temperature = self.model.network, self.settings.temperature
        ids, cache = self._read_prompts(rows)

        def draw(_: Tensor, logits: Tensor) -> Tensor:
            """Each row samples with its own generator, so its batch does not change its reply."""
            totals = (logits.double() / temperature).softmax(-1).cumsum(-1)
            points = totals.new_tensor([[rng.random()] for rng in rngs]) * totals[:, -1:]
            drawn = torch.searchsorted(totals, points)
            return torch.full_like(logits, -torch.inf).scatter_(1, drawn, 0.0)

        output = network.generate(
            input_ids=ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            **({"cache": cache} if cache else {}),
            logits_processor=transformers.LogitsProcessorList([draw] if temperature else []),
        )
        return output[:, ids.shape[1] :].tolist()

    def _read_prompts(self, rows: Sequence[Tokens]) -> tuple[Tensor, Any]:
        """The rows padded with -1, and if possible a cache of all but their last tokens.

        The beginning that all rows share is computed once, and so is each distinct row. The padding
        then follows that beginning, which only a model that attends to all earlier tokens allows.
        """
        network, distinct = self.model.network, list(dict.fromkeys(rows))
        differing = (
            at for at, tokens in enumerate(zip(*rows, strict=False)) if len(set(tokens)) > 1
        )
        shared = min([*islice(differing, 1), min(map(len, rows)) - 2]) * self.scorer.attends_freely
        shared, width = max(0, shared), max(map(len, rows))
        padded = [[*row[:shared], *[-1] * (width - len(row)), *row[shared:]] for row in distinct]
        ids = torch.tensor(padded, device=network.device)
        copies = ids.new_tensor([distinct.index(row) for row in rows])
        if not shared:
            return ids[copies], None
        cache = network.base_model(input_ids=ids[:1, :shared], use_cache=True).cache
        cache.batch_repeat_interleave(len(distinct))
        present = (ids[:, :-1] >= 0).long()
        network.base_model(
            input_ids=ids[:, shared:-1].clamp(min=0),
            attention_mask=present,
            position_ids=present.cumsum(1)[:, shared:] - 1,
            cache=cache,
        )
        cache.batch_select_indices(copies)
        return ids[copies], cache
