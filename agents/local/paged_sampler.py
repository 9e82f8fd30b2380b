"""Sampling by transformers' continuous batching: paged attention, and on a GPU, CUDA graphs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import ContinuousBatchingConfig, GenerationConfig

from agents.local.cached_scoring import CachedScorer
from agents.local.generation import Draft, Sampler, Written
from games import InputError

_PAGE_TOKENS = 256


class PagedSampler(Sampler):
    """A sampler for `engine=paged`. One seed serves a whole batch, so a reply depends on it."""

    engine = "by transformers' continuous batching"

    def advance(self, drafts: Sequence[Draft]) -> None:
        """Write all of the drafts to their ends."""
        network, prompts = self.scorer.network, [list(draft.prompt) for draft in drafts]
        is_plain = self.scorer.can_pack and self.scorer.pass_limit == math.inf
        if isinstance(self.scorer, CachedScorer) or not is_plain:
            raise InputError(
                "engine=paged needs a model with plain attention, and neither an answer adapter "
                "nor a prompt cache"
            )
        pages = sum((len(prompt) + self.max_tokens) // _PAGE_TOKENS + 1 for prompt in prompts)
        batching = ContinuousBatchingConfig(
            page_size=_PAGE_TOKENS,
            # Without a number it would take nearly all memory, which learning needs afterwards.
            num_blocks=2 * pages,
            max_batch_tokens=self.scorer.pack_tokens,
            max_requests_per_batch=len(prompts),
            return_logprobs=True,
            seed=sum(draft.rng.getrandbits(32) for draft in drafts),
        )
        devices = [network.device] if network.device.type == "cuda" else []
        with (
            _plain_attention(self.scorer.decoder.config),
            _same_precision(network),
            torch.random.fork_rng(devices),
        ):
            outputs = network.generate_batch(prompts, self._sampling(), batching).values()
        failures = [output.error for output in outputs if output.error]
        if failures or len(outputs) < len(drafts):
            raise RuntimeError(f"continuous batching failed: {[*failures, 'it stopped early'][0]}")
        for draft, output in zip(drafts, outputs, strict=True):
            draft.written = Written(output.generated_tokens, self._log_probabilities(output))
            draft.ended = True

    def _sampling(self) -> Any:
        limits = {"temperature": self.temperature, "top_p": self.top_p, "top_k": self.top_k or 0}
        return GenerationConfig(
            max_new_tokens=self.max_tokens,
            eos_token_id=sorted(self.end_tokens),
            **({"do_sample": True, **limits} if self.temperature else {"do_sample": False}),
        )

    def _log_probabilities(self, output: Any) -> list[float]:
        """None after `top_p` or `top_k`: they would be among the tokens that those leave."""
        if not self.temperature:
            return [0.0] * len(output.generated_tokens)
        return output.logprobs if self.top_p == 1 and not self.top_k else []


@contextmanager
def _plain_attention(config: Any) -> Iterator[None]:
    """transformers pages only the kinds of attention that it knows."""
    ours, config._attn_implementation = config._attn_implementation, "sdpa"
    try:
        yield
    finally:
        config._attn_implementation = ours


@contextmanager
def _same_precision(network: Any) -> Iterator[None]:
    """transformers samples in a thread of its own, which autocast does not reach. So this casts."""
    kind = network.device.type
    kept = {w: w.data for w in network.parameters()} if torch.is_autocast_enabled(kind) else {}
    try:
        for weight in kept:
            weight.data = weight.data.to(torch.get_autocast_dtype(kind))
        yield
    finally:
        for weight, data in kept.items():
            weight.data = data
