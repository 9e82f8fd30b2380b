"""Loads a causal language model, and turns conversations into its tokens."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import torch
import transformers

from agents.local.cached_scoring import CachedScorer
from agents.local.prompt_cache import PromptCache
from agents.local.scoring import Scorer
from agents.local.settings import LocalModel, adapter_name
from agents.local.trie_attention import TRIE_ATTENTION
from agents.prompts import Message
from agents.types import ContextOverflow
from games import InputError
from games.specs import RELOCATED

Tokens = tuple[int, ...]


_REMEMBERED_PROMPTS = 8192


class LanguageModel:
    """A network with its tokenizer, and the scorer that all agents on these weights share."""

    def __init__(self, network: Any, tokenizer: Any, chat: bool) -> None:
        self.network = network
        """The transformers model. LoRA layers, if any, sit inside it."""
        self.tokenizer, self.chat = tokenizer, chat
        self.cache: PromptCache | None = None
        self._limit = getattr(network.config.get_text_config(), "max_position_embeddings", None)
        # In a small game thousands of turns have the same prompt.
        self._render = lru_cache(_REMEMBERED_PROMPTS)(partial(_render, tokenizer, chat))
        self._encode = lru_cache(_REMEMBERED_PROMPTS)(partial(_encode, tokenizer, chat))

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.network)

    def use_prompt_cache(self, invocation: Tokens, megabytes: int) -> None:
        """Call this once the LoRA layers are in place. An answer adapter cannot do without it."""
        usual_attention = self.network.config._attn_implementation
        with suppress(AttributeError, ValueError):  # The architecture is laid out differently.
            self.network.set_attn_implementation(TRIE_ATTENTION)
            cache = PromptCache(self.network, invocation, megabytes)
            scorer = CachedScorer(self.network, cache)
            # The cache ends at a sliding window, which ordinary LoRA need not put up with.
            if scorer.can_pack if invocation else scorer.attends_freely:
                self.cache, self.scorer = cache, scorer
                return
        self.network.set_attn_implementation(usual_attention)
        if invocation:
            raise InputError(
                f"a {self.network.config.model_type} model cannot have an answer adapter, because "
                "its prompts cannot be cached as a trie. Train it with adapter=lora."
            )

    def prompt(self, messages: Sequence[Message]) -> str:
        return self._render(tuple((message["role"], message["content"]) for message in messages))

    def prompt_tokens(self, prompt: str, room: int) -> Tokens:
        """The prompt's tokens, provided that `room` more fit after them."""
        tokens, limit = self._encode(prompt), self._limit
        if limit and len(tokens) + room > limit:
            raise ContextOverflow(
                f"{len(tokens)} prompt tokens and {room} to answer exceed the model's {limit}"
            )
        return tokens

    def prompt_ending(self, size: int) -> Tokens:
        """At most `size` of the tokens that every prompt ends with."""
        one, other = (self._encode(self._render((("user", text),))) for text in ("One.", "two"))
        for length in range(size, 0, -1):
            if one[-length:] == other[-length:]:
                return one[-length:]
        raise InputError("this chat template adds nothing for an answer adapter to act on")

    def move_tokens(self, move: str) -> Tokens:
        """With an end token, so that no move is the beginning of another."""
        spelled = move if self.chat else f" {move}"
        tokens = self.tokenizer(spelled, add_special_tokens=False).input_ids
        return (*tokens, self.tokenizer.eos_token_id)


def _render(tokenizer: Any, chat: bool, turns: tuple[tuple[str, str], ...]) -> str:
    if not chat:
        return "\n\n".join(content for _, content in turns) + "\nAnswer:"
    messages = [{"role": role, "content": content} for role, content in turns]
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)


def _encode(tokenizer: Any, chat: bool, prompt: str) -> Tokens:
    return tuple(tokenizer(prompt, add_special_tokens=not chat, verbose=False).input_ids)


def load_model(settings: LocalModel) -> LanguageModel:
    device = _device(settings.device)
    dtype = settings.dtype
    if dtype == "auto":  # bfloat16 is several times slower than float32 on most CPUs.
        dtype = "bfloat16" if device.type == "cuda" else "float32"
    transformers.logging.disable_progress_bar()
    try:
        network, tokenizer = _load_weights(settings, getattr(torch, dtype))
    except Exception as error:  # The hub, safetensors and each architecture have their own errors.
        cause = " ".join(str(error).split())[:400]
        raise InputError(
            f"the model {settings.model!r} could not be loaded as a folder or from the "
            f"Hugging Face hub: {cause}"
        ) from error
    if tokenizer.eos_token_id is None:
        raise InputError(f"the tokenizer of {settings.model!r} has no end-of-sequence token")
    chat = settings.chat_template and bool(tokenizer.chat_template)
    model = LanguageModel(network.to(device).eval(), tokenizer, chat)
    if settings.invocation:
        model.use_prompt_cache(settings.invocation, settings.prompt_cache_mb)
    return model


def _load_weights(settings: LocalModel, dtype: torch.dtype) -> tuple[Any, Any]:
    base, adapters = str(RELOCATED.get(settings.base, settings.base)), settings.adapters
    network = transformers.AutoModelForCausalLM.from_pretrained(
        base, dtype=dtype, trust_remote_code=False
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(base, trust_remote_code=False)
    if not adapters:
        return network, tokenizer
    import peft

    # The prompt cache decides where an answer adapter acts, so its layers load as ordinary ones.
    config = peft.PeftConfig.from_pretrained(adapters[0])
    config.alora_invocation_tokens = None
    adapted = peft.PeftModel.from_pretrained(network, adapters[0], adapter_name(0), config=config)
    for number, folder in enumerate(adapters[1:], start=1):
        adapted.add_adapter(adapter_name(number), copy.deepcopy(config))
        adapted.load_adapter(folder, adapter_name(number))
    # Merging saves a third of the time, but bfloat16 would round a small update away.
    merge = dtype == torch.float32 and len(adapters) == 1 and not settings.invocation
    return adapted.merge_and_unload() if merge else adapted.get_base_model(), tokenizer


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name!r} is not available: {error}") from error
