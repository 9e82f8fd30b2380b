"""Reply mode: the model writes freely, and the runner reads its move as it would an API model's."""

import time
from collections.abc import Sequence
from random import Random

import torch
import transformers
from torch import Tensor

from agents.local.model import LanguageModel
from agents.local.settings import LocalModel
from agents.prompts import reply_messages
from agents.types import Decision, Reply, Usage


class ReplyingAgent:
    def __init__(self, model: LanguageModel, settings: LocalModel) -> None:
        self.model = model
        self.settings = settings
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
        started = time.perf_counter()
        model, settings = self.model, self.settings
        prompts = [model.prompt(reply_messages(d, settings.system)) for d in decisions]
        rows = [model.prompt_tokens(prompt, settings.max_tokens) for prompt in prompts]
        written = self._generate(rows, [decision.rng for decision in decisions])
        seconds = time.perf_counter() - started
        replies = []
        for prompt, row, tokens in zip(prompts, rows, written, strict=True):
            end = next((at for at, token in enumerate(tokens) if token in self._end_tokens), None)
            # Special tokens stay: some models mark their thinking with them.
            text = model.tokenizer.decode(tokens[:end])
            usage = Usage(len(row), len(tokens) if end is None else end + 1, 0.0, seconds)
            replies.append(Reply(text=text, prompt=prompt, cut_off=end is None, usage=usage))
        return replies

    @torch.no_grad()
    def _generate(self, rows: Sequence[Sequence[int]], rngs: Sequence[Random]) -> list[list[int]]:
        network, temperature = self.model.network, self.settings.temperature
        width = max(map(len, rows))
        ids = torch.tensor([[-1] * (width - len(r)) + list(r) for r in rows], device=network.device)

        def draw(_: Tensor, logits: Tensor) -> Tensor:
            """Each row samples with its own generator, so its batch does not change its reply."""
            totals = (logits.double() / temperature).softmax(-1).cumsum(-1)
            points = totals.new_tensor([[rng.random()] for rng in rngs]) * totals[:, -1:]
            drawn = torch.searchsorted(totals, points)
            return torch.full_like(logits, -torch.inf).scatter_(1, drawn, 0.0)

        output = network.generate(
            input_ids=ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            logits_processor=transformers.LogitsProcessorList([draw] if temperature else []),
        )
        return output[:, width:].tolist()
