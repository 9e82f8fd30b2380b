"""A loaded language model: its network, its chat template and its scorer."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from agents.local.architecture import why_no_custom_attention
from agents.local.attention import CUSTOM_ATTENTION
from agents.local.cached_scoring import CachedScorer
from agents.local.chat_template import ChatTemplate
from agents.local.devices import device_in_words, precision
from agents.local.packing import Tokens
from agents.local.prompt_cache import PromptCache
from agents.local.scoring import Scorer
from agents.prompts.messages import Message
from agents.types import ContextOverflow
from games import InputError


class LanguageModel:
    """A network with its chat template, and the scorer that all agents on these weights share."""

    def __init__(
        self, network: Any, tokenizer: Any, chat: bool, template_args: Mapping[str, Any]
    ) -> None:
        self.network = network
        """The transformers model. LoRA layers, if any, sit inside it."""
        self.tokenizer, self._chat = tokenizer, chat
        self.template = self._template_with(template_args)
        self.cache: PromptCache | None = None
        self.limit = getattr(network.config.get_text_config(), "max_position_embeddings", None)
        """The most tokens that it can read, if it says."""
        self._copied_from: LanguageModel | None = None

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.network)

    @property
    def runs_on(self) -> str:
        """Its device, its precision and how it scores, in words."""
        place = f"{device_in_words(self.network.device)} in {precision(self.network)}"
        return f"{place}, with {self.scorer.engine}"

    def with_template_args(self, arguments: Mapping[str, Any]) -> Self:
        """The same weights and scorer, with other arguments for the chat template."""
        if arguments == self.template.arguments:
            return self
        other = copy.copy(self)
        other.template, other.scorer = self._template_with(arguments), self.scorer
        other._copied_from = self  # Keeps the original alive, where later agents look for it.
        return other

    def use_prompt_cache(self, invocation: Tokens, megabytes: int) -> None:
        """Call this once the LoRA layers are in place. An answer adapter cannot do without it."""
        scorer = self._cached_scorer(invocation, megabytes)
        if scorer is not None:
            self.cache, self.scorer = scorer.cache, scorer
        elif invocation:
            raise InputError(
                f"a {self.network.config.model_type} model cannot have an answer adapter, because "
                "its prompts cannot be cached as a trie. Train it with adapter=lora."
            )

    def prompt(self, messages: Sequence[Message], at_answer: bool = False) -> str:
        """The text that the model continues. With `at_answer`, what follows it is not thinking."""
        return self.template.prompt(messages, at_answer)

    def prompt_tokens(self, prompt: str, room: int) -> Tokens:
        """The prompt's tokens, provided that `room` more fit after them."""
        tokens, limit = self._encode(prompt), self.limit
        if limit and len(tokens) + room > limit:
            raise ContextOverflow(
                f"{len(tokens)} prompt tokens and {room} to answer exceed the model's {limit}"
            )
        return tokens

    def prompt_ending(
        self, size: int, system: str | None = None, at_answer: bool = False
    ) -> Tokens:
        """At most `size` of the tokens that every prompt ends with."""
        self.template.check(system)
        return self.template.prompt_ending(size, system, at_answer)

    def _encode(self, prompt: str) -> Tokens:
        return self.template.encode(prompt)

    def _template_with(self, arguments: Mapping[str, Any]) -> ChatTemplate:
        return ChatTemplate(self.tokenizer, self._chat, arguments, self._stops())

    def _stops(self) -> list[int]:
        # The model's other sampling defaults would make one spec mean different things.
        stops = self.network.generation_config.eos_token_id or []
        return [stops] if isinstance(stops, int) else stops

    def _cached_scorer(self, invocation: Tokens, megabytes: int) -> CachedScorer | None:
        """Switch the network to trie attention; or leave it as it was, and return None."""
        if why_no_custom_attention(self.network):
            return None
        with suppress(AttributeError, ValueError):  # The architecture is laid out differently.
            self.network.set_attn_implementation(CUSTOM_ATTENTION)
            scorer = CachedScorer(self.network, PromptCache(self.network, invocation, megabytes))
            # The cache ends at a sliding window, so ordinary LoRA does better without it.
            if scorer.can_pack if invocation else scorer.attends_freely:
                return scorer
        self.network.set_attn_implementation("sdpa")
        return None
