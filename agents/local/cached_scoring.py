"""Scores moves and replies through a prompt cache, so that only adapted tokens are computed."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from agents.local.packing import Choice, Continuation, Item, Pack, Tokens
from agents.local.prompt_cache import PromptCache
from agents.local.scoring import Scorer
from agents.types import ContextOverflow


class CachedScorer(Scorer):
    """A scorer that reads a prompt cache. Its packs name nodes of the cache and hold no tokens."""

    can_join = True

    def __init__(self, network: Any, cache: PromptCache) -> None:
        self.cache = cache
        with cache.without_adapters():
            super().__init__(network)
        cache.clear()

    @property
    def engine(self) -> str:
        return "packed scoring through the prompt cache"

    def next_logits(self, items: Sequence[Continuation]) -> Tensor:
        """For each item, the logits of the token after it. Its keys are kept for that token."""
        found: dict[Continuation, Tensor] = {}
        for pack in self._packs_of(items, lambda item: [item.written]):
            states = self.cache.states(pack.points, keep=True)
            found.update(zip(pack.items, states, strict=True))
        return self.network.get_output_embeddings()(torch.stack([found[item] for item in items]))

    def release(self) -> None:
        self.forget()  # Another role's adapter may write next.

    def forget(self) -> None:
        """Drop the keys that `next_logits` kept, which depend on the adapter."""
        self.cache.kept.clear()

    def _packs(self, items: Sequence[Item]) -> Iterator[Pack[Item]]:
        self.forget()
        return self._packs_of(items, _stems)

    def _packs_of(self, items: Sequence[Item], stems_of: Any) -> Iterator[Pack[Item]]:
        """`stems_of` gives an item's points, each as the tokens that lead there from its prompt."""
        cache, pack, nodes = self.cache, Pack[Item](), set[int]()
        for item in sorted(set(items)):
            stems = stems_of(item)
            size = self._checked_size(item, stems)
            is_full = cache.size + size > cache.capacity
            if pack.items and (is_full or len(nodes) >= self.pack_tokens):
                yield pack
                pack, nodes = Pack(), set()
            if is_full:
                cache.clear()
            pack.items.append(item)
            reached: dict[Tokens, int] = {(): cache.add_prompt(item.prompt)}
            for stem in stems:
                known = stem[:-1] if stem[:-1] in reached else ()
                reached[stem] = cache.extend(reached[known], stem[len(known) :])
                pack.points.append(reached[stem])
                cache.collect(reached[stem], nodes)
        if pack.items:
            yield pack

    def _checked_size(self, item: Choice | Continuation, stems: Sequence[Tokens]) -> int:
        """The most nodes that the item adds to the cache."""
        after = sum(map(len, stems)) if isinstance(item, Choice) else len(item.written)
        size = len(item.prompt) + after
        if size > self.cache.capacity:
            raise ContextOverflow(
                f"{size} tokens exceed the prompt cache's {self.cache.capacity}; "
                "raise prompt_cache_mb"
            )
        if len(item.prompt) + max(map(len, stems), default=0) > self._window:
            raise ContextOverflow(
                f"the prompt cache cannot go beyond the model's window of {self._window} tokens; "
                "train with adapter=lora"
            )
        return size

    def _packs_well(self, pack: Pack[Any]) -> bool:
        return True

    def _packed_states(self, pack: Pack[Any]) -> Tensor:
        return self.cache.states(pack.points)

    def _try_custom_attention(self) -> str | None:
        return self._check_packing()  # The prompt cache has set it already.

    def _probe_prompt(self, beginning: Tokens) -> Tokens:
        return beginning + self.cache.invocation


def _stems(item: Choice | Continuation) -> Sequence[Tokens]:
    if isinstance(item, Choice):
        return item.branching.stems
    return [item.written[:length] for length in range(len(item.written))]
