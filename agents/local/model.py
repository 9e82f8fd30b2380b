"""Loads a causal language model, and turns conversations into its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from agents.local.settings import LocalModel, adapter_name
from agents.prompts import Message
from agents.types import ContextOverflow
from games import InputError
from games.specs import RELOCATED

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class LanguageModel:
    network: Any
    """The transformers model. LoRA layers, if any, sit inside it."""
    tokenizer: Any
    chat: bool

    def prompt(self, messages: Sequence[Message]) -> str:
        if not self.chat:
            return "\n\n".join(message["content"] for message in messages) + "\nAnswer:"
        return self.tokenizer.apply_chat_template(
            list(messages), tokenize=False, add_generation_prompt=True
        )

    def prompt_tokens(self, prompt: str, room: int) -> Tokens:
        """The prompt's tokens, provided that `room` more fit after them."""
        tokens = self.tokenizer(prompt, add_special_tokens=not self.chat, verbose=False).input_ids
        limit = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        if limit and len(tokens) + room > limit:
            raise ContextOverflow(
                f"{len(tokens)} prompt tokens and {room} to answer exceed the model's {limit}"
            )
        return tuple(tokens)

    def move_tokens(self, move: str) -> Tokens:
        """With an end token, so that no move is the beginning of another."""
        spelled = move if self.chat else f" {move}"
        tokens = self.tokenizer(spelled, add_special_tokens=False).input_ids
        return (*tokens, self.tokenizer.eos_token_id)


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
    return LanguageModel(network.to(device).eval(), tokenizer, chat)


def _load_weights(settings: LocalModel, dtype: torch.dtype) -> tuple[Any, Any]:
    base, adapters = str(RELOCATED.get(settings.base, settings.base)), settings.adapters
    network = transformers.AutoModelForCausalLM.from_pretrained(
        base, dtype=dtype, trust_remote_code=False
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(base, trust_remote_code=False)
    if not adapters:
        return network, tokenizer
    import peft

    adapted = peft.PeftModel.from_pretrained(network, adapters[0], adapter_name(0))
    for number, folder in enumerate(adapters[1:], start=1):
        adapted.load_adapter(folder, adapter_name(number))
    # Merging saves a third of the time, but bfloat16 would round a small update away.
    merge = dtype == torch.float32 and len(adapters) == 1
    return adapted.merge_and_unload() if merge else adapted.get_base_model(), tokenizer


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name!r} is not available: {error}") from error
