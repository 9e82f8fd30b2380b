"""Generation in padded rows with transformers' own cache, which suits every architecture."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from agents.local.packing import Continuation, Tokens, shared_length
from agents.local.scoring import Scorer


class PaddedBatch:
    """Texts as the rows of a padded batch. The beginning that all share is read once."""

    can_join = False

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.forget()

    def release(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._cache: Any = None
        self._rows: dict[Continuation, int] = {}

    def next_logits(self, texts: Sequence[Continuation]) -> Tensor:
        is_new = not texts[0].written
        logits = self._start([text.prompt for text in texts]) if is_new else self._grow(texts)
        self._rows = {text: row for row, text in enumerate(texts)}
        return logits

    def _start(self, prompts: Sequence[Tokens]) -> Tensor:
        self.forget()
        # Padding may follow a shared beginning only where every token sees all earlier ones.
        shared = shared_length([row[:-1] for row in prompts]) * self._scorer.attends_freely
        width = max(map(len, prompts))
        padded = [[*row[:shared], *[-1] * (width - len(row)), *row[shared:]] for row in prompts]
        self._ids = torch.tensor(padded, device=self._scorer.network.device)
        if shared:
            beginning = self._ids[:1, :shared]
            self._cache = self._scorer.decoder(input_ids=beginning, use_cache=True).cache
            self._cache.batch_repeat_interleave(len(prompts))
        return self._forward(shared)

    def _grow(self, texts: Sequence[Continuation]) -> Tensor:
        ids, kept = self._ids, [self._rows[text.without_last_token()] for text in texts]
        if self._cache is not None and kept != list(range(len(ids))):
            self._cache.reorder_cache(ids.new_tensor(kept))
        self._ids = torch.cat([ids[kept], ids.new_tensor([t.written[-1:] for t in texts])], dim=1)
        return self._forward(ids.shape[1])

    def _forward(self, cached: int) -> Tensor:
        network, ids, cache = self._scorer.network, self._ids, self._cache
        present = (ids >= 0).long()
        inputs = network.prepare_inputs_for_generation(
            ids.clamp(min=0),
            next_sequence_length=None if cache is None else ids.shape[1] - cached,
            cache=cache,
            attention_mask=present,
            position_ids=(present.cumsum(1) - 1).clamp(min=0),
            is_first_iteration=cache is None,
            use_cache=True,
            logits_to_keep=1,
        )
        output = network(**inputs)
        self._cache = output.get("cache")
        return output.logits[:, -1]
