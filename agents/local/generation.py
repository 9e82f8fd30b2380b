"""Samples a reply to each of many prompts, a token at a time.

Replies with the same prompt and the same tokens so far share one row of the batch. A reply that
has ended leaves the batch, and a new one can take its place before the others end.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol, cast

import torch
from torch import Tensor
from transformers import TopKLogitsWarper, TopPLogitsWarper

from agents.local.cached_scoring import CachedScorer
from agents.local.options import PROMPT_CACHE_MB
from agents.local.packing import Continuation, Tokens
from agents.local.padded_batch import PaddedBatch
from agents.local.row_batch import RowBatch, why_no_rows
from agents.local.scoring import Scorer
from agents.local.vision_scoring import VisionScorer


@dataclass(slots=True)
class Written:
    """The tokens of one reply, and the log-probability that each was drawn with."""

    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)


@dataclass(slots=True)
class Draft:
    """A reply that is being written. It has its own generator, so its batch does not change it."""

    prompt: Tokens
    rng: Random
    written: Written = field(default_factory=Written)
    ended: bool = False


class Batch(Protocol):
    """The texts that are being continued, and the keys and values that are kept for them."""

    can_join: bool
    """Whether a new prompt may come while others are under way."""

    def next_logits(self, texts: Sequence[Continuation]) -> Tensor:
        """Each text is a new prompt, or a text of the last call with one more token."""

    def release(self) -> None:
        """Free the memory of the texts under way. What later prompts may share can stay."""

    def forget(self) -> None:
        """Drop all that was computed with weights that may change."""


@dataclass(slots=True)
class Sampler:
    """Writes replies with the network of `scorer`, in the fastest batch that the network allows."""

    scorer: Scorer
    temperature: float
    max_tokens: int
    end_tokens: Collection[int]
    top_p: float = 1.0
    top_k: int | None = None
    most_saved: int = 0
    """How many ended texts keep their keys and values, for later turns that begin with them."""
    saved_megabytes: int = PROMPT_CACHE_MB
    _batch: Batch | None = field(default=None, init=False)

    @property
    def engine(self) -> str:
        """How it writes, in words."""
        if isinstance(self.scorer, CachedScorer | VisionScorer):
            return "in the same way"
        reason = why_no_rows(self.scorer)
        return f"in padded batches, since {reason}" if reason else "in rows that keep their place"

    def write(self, prompts: Sequence[Tokens], rngs: Sequence[Random]) -> list[Written]:
        drafts = [Draft(prompt, rng) for prompt, rng in zip(prompts, rngs, strict=True)]
        while unfinished := [draft for draft in drafts if not draft.ended]:
            self.advance(unfinished)
        self.release()
        return [draft.written for draft in drafts]

    @torch.no_grad()
    def advance(self, drafts: Sequence[Draft]) -> None:
        """Write on until some draft ends. The next call may bring new ones beside the rest."""
        batch = self._batch = self._batch or self._new_batch()
        if max(len(d.prompt) for d in drafts) + self.max_tokens >= self.scorer.pass_limit:
            drafts = [draft for draft in drafts if draft.prompt == drafts[0].prompt]
        is_enough = any if batch.can_join else all
        try:
            while not is_enough(draft.ended for draft in drafts):
                self._add_a_token(batch, [draft for draft in drafts if not draft.ended])
        except BaseException:
            self.forget()  # The pass may be half done, or its cache may have filled the memory.
            raise

    def release(self) -> None:
        """Call this when no draft is under way."""
        if self._batch:
            self._batch.release()

    def forget(self) -> None:
        """Call this when the weights have changed."""
        if self._batch:
            self._batch.forget()

    def _new_batch(self) -> Batch:
        self.scorer.prepare_for_replies()
        if isinstance(self.scorer, CachedScorer | VisionScorer):
            return self.scorer
        if not why_no_rows(self.scorer):
            return RowBatch(self.scorer, self.most_saved, self.saved_megabytes)
        return PaddedBatch(self.scorer)

    def _add_a_token(self, batch: Batch, drafts: Sequence[Draft]) -> None:
        by_text = defaultdict(list)
        for draft in drafts:
            by_text[Continuation(draft.prompt, tuple(draft.written.tokens))].append(draft)
        groups = list(by_text.values())
        tokens, log_ps = self._draw(batch.next_logits(list(by_text)), groups)
        for group, own_tokens, own_log_ps in zip(groups, tokens, log_ps, strict=True):
            for draft, token, log_p in zip(group, own_tokens, own_log_ps, strict=False):
                written = draft.written
                written.tokens.append(token)
                written.log_probabilities.append(log_p)
                draft.ended = token in self.end_tokens or len(written.tokens) >= self.max_tokens

    def _draw(
        self, logits: Tensor, groups: Sequence[Sequence[Draft]]
    ) -> tuple[list[list[int]], list[list[float]]]:
        """For each row of logits, a token and its log-probability for each draft, then padding."""
        width = max(map(len, groups))
        if not self.temperature:
            best = logits.argmax(1, keepdim=True).expand(-1, width)
            return best.tolist(), [[0.0] * width] * len(groups)
        policy = logits if self.temperature == 1 else logits.float() / self.temperature
        policy = policy.softmax(1, dtype=torch.float32)
        totals = self._likeliest(policy).cumsum(1, dtype=torch.float64)
        shares = [[1 - d.rng.random() for d in own] + [1] * (width - len(own)) for own in groups]
        drawn = torch.searchsorted(totals, totals.new_tensor(shares) * totals[:, -1:])
        return drawn.tolist(), policy.gather(1, drawn).log().tolist()

    def _likeliest(self, policy: Tensor) -> Tensor:
        """`policy` with zeros for the tokens that `top_k` and then `top_p` rule out."""
        if self.top_p == 1 and not self.top_k:
            return policy
        scores, no_prompt = policy.log(), cast(Any, None)
        if self.top_k:
            scores = TopKLogitsWarper(self.top_k)(no_prompt, cast(Any, scores))
        if self.top_p < 1:
            scores = TopPLogitsWarper(self.top_p)(no_prompt, cast(Any, scores))
        return policy * scores.isfinite()
