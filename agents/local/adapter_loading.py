"""Puts saved PEFT adapters on a network. Each loads whole, or is refused."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peft
import torch

from agents.local.weight_names import check_names
from games import InputError


def with_adapters(network: Any, folders: Mapping[str, Path], trainable: bool = False) -> Any:
    """The peft model, with the adapter of each folder under its name."""
    adapted = None
    for name, folder in folders.items():
        with loading_adapter(folder):
            config = adapter_config(folder)
            config.inference_mode = not trainable
            if adapted is None:
                adapted = peft.get_peft_model(network, config, name)
            else:
                adapted.add_adapter(name, config)
            load_weights(adapted, folder, name)
    return adapted


def with_merged_adapter(network: Any, folder: Path) -> Any:
    """The network, with the adapter added into its weights."""
    embeddings, head = ends = network.get_input_embeddings(), network.get_output_embeddings()
    adapted = with_adapters(network, {"default": folder})
    is_adapted = ends != (network.get_input_embeddings(), network.get_output_embeddings())
    if is_adapted and head is not None and head.weight is embeddings.weight:
        # What is added to one of two tied matrices must not reach the other.
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
        for config in (network.config, network.config.get_text_config()):
            config.tie_word_embeddings = False
    with loading_adapter(folder):
        return adapted.merge_and_unload()


def adapter_config(folder: Path) -> Any:
    with loading_adapter(folder):
        config = peft.PeftConfig.from_pretrained(folder)
    if config.is_prompt_learning:
        raise InputError(f"the adapter {folder} is a learned prompt, which cannot play here")
    # The prompt cache decides where an answer adapter acts, so its layers load as ordinary ones.
    config.alora_invocation_tokens = None
    return config


def load_weights(adapted: Any, folder: Path, name: str) -> None:
    result = adapted.load_adapter(folder, name, torch_device="cpu", strict_adapter_check="ignore")
    check_names(f"the adapter {folder}", result.missing_keys, result.unexpected_keys)


@contextmanager
def loading_adapter(folder: Path) -> Iterator[None]:
    """Within this, peft draws the same numbers each time, and its errors name the folder."""
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # Fast PiSSA changes the base at random.
            yield
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # peft, torch and safetensors each have their own errors.
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"the adapter {folder} could not be loaded: {cause}") from error
