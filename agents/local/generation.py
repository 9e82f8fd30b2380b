"""Samples a reply to each of many prompts, and computes nothing twice or in vain.

The beginning that all prompts share is read once, and so is each distinct prompt. A reply that has
ended leaves the batch.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import Any

import torch
from torch import Tensor

from agents.local.cache import make_roomy
from agents.local.packing import Tokens


@dataclass(slots=True)
class Written:
    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Sampler:
    network: Any
    temperature: float
    max_tokens: int
    end_tokens: Collection[int]
    attends_freely: bool
    """Whether every token sees all earlier ones, so that padding may follow a shared beginning."""

    @torch.no_grad()
    def write(self, prompts: Sequence[Tokens], rngs: Sequence[Random]) -> list[Written]:
        distinct = list(dict.fromkeys(prompts))
        ids, cache, cached = self._read_shared_beginning(distinct)
        logits, cache = self._next_logits(ids, cache, cached)
        make_roomy(cache)
        written, rows = [Written() for _ in prompts], list(range(len(prompts)))
        kept = [distinct.index(prompt) for prompt in prompts]
        logits = logits[kept]
        while True:
            tokens, log_probabilities = self._draw(logits, [rngs[row] for row in rows])
            for row, token, log_p in zip(rows, tokens, log_probabilities, strict=True):
                written[row].tokens.append(token)
                written[row].log_probabilities.append(log_p)
            going = [at for at, token in enumerate(tokens) if token not in self.end_tokens]
            if not going or len(written[rows[0]].tokens) == self.max_tokens:
                return written
            rows, kept = [rows[at] for at in going], [kept[at] for at in going]
            if cache is not None and kept != list(range(len(ids))):
                cache.reorder_cache(ids.new_tensor(kept))
            ids = torch.cat([ids[kept], ids.new_tensor([[tokens[at]] for at in going])], dim=1)
            logits, cache = self._next_logits(ids, cache, ids.shape[1] - 1)
            kept = list(range(len(rows)))

    def _read_shared_beginning(self, prompts: Sequence[Tokens]) -> tuple[Tensor, Any, int]:
        """The prompts padded with -1, a cache of the tokens that all share, and their number."""
        columns = enumerate(zip(*prompts, strict=False))
        differing = (at for at, tokens in columns if len(set(tokens)) > 1)
        shared = min([*islice(differing, 1), min(map(len, prompts)) - 1]) * self.attends_freely
        width = max(map(len, prompts))
        padded = [[*row[:shared], *[-1] * (width - len(row)), *row[shared:]] for row in prompts]
        ids = torch.tensor(padded, device=self.network.device)
        if not shared:
            return ids, None, 0
        cache = self.network.base_model(input_ids=ids[:1, :shared], use_cache=True).cache
        cache.batch_repeat_interleave(len(prompts))
        return ids, cache, shared

    def _next_logits(self, ids: Tensor, cache: Any, cached: int) -> tuple[Tensor, Any]:
        present = (ids >= 0).long()
        inputs = self.network.prepare_inputs_for_generation(
            ids.clamp(min=0),
            next_sequence_length=None if cache is None else ids.shape[1] - cached,
            cache=cache,
            attention_mask=present,
            position_ids=(present.cumsum(1) - 1).clamp(min=0),
            is_first_iteration=cache is None,
            use_cache=True,
            logits_to_keep=1,
        )
        output = self.network(**inputs)
        return output.logits[:, -1], output.get("cache")

    def _draw(self, logits: Tensor, rngs: Sequence[Random]) -> tuple[list[int], list[float]]:
        """Each row samples with its own generator, so its batch does not change its reply."""
        if not self.temperature:
            return logits.argmax(-1).tolist(), [0.0] * len(rngs)
        policy = (logits.float() / self.temperature).softmax(-1)
        totals = policy.cumsum(-1, dtype=torch.float64)
        points = totals.new_tensor([[1 - rng.random()] for rng in rngs]) * totals[:, -1:]
        drawn = torch.searchsorted(totals, points)
        return drawn.flatten().tolist(), policy.gather(1, drawn).log().flatten().tolist()
