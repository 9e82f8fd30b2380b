"""Loads LoRA adapters that will be saved again, as checkpoints or as their merge.

What is saved holds only the adapter, so loading one must leave the base model as it was.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import peft
import torch

from agents.local.adapter_loading import (
    adapter_config,
    load_weights,
    loading_adapter,
    with_adapters,
)
from agents.local.loading import load_model
from agents.local.options import LocalOptions
from games import InputError

_TAKEN_FROM_BASE = ("pissa", "olora")
"""These begin as a part of the base's matrices, which each load takes out of them again."""
_BFLOAT16_ROUNDING = 2**-7


def lora_config(folder: Path) -> Any:
    config = adapter_config(folder)
    if not isinstance(config, peft.LoraConfig):
        raise InputError(f"{folder} is not a LoRA adapter, so it can only be played or exported")
    return config


def with_loras(network: Any, folders: Mapping[str, Path]) -> Any:
    """The peft model, with the adapter of each folder under its name."""
    for folder in folders.values():
        lora_config(folder)
    # peft saves these beside an adapter that acts on them, and loads them over the base's.
    ends = network.get_input_embeddings().weight, network.get_output_embeddings().weight
    before = {weight: weight.detach().clone() for weight in ends}
    adapted = with_adapters(network, folders, trainable=True)
    if not all(
        torch.allclose(*pair, rtol=_BFLOAT16_ROUNDING, atol=1e-7) for pair in before.items()
    ):
        raise InputError(
            "this adapter replaces its base model's embeddings, so it cannot be trained further "
            "or merged. `selfplay export` makes a whole model of it, which can be trained."
        )
    return adapted


def side_by_side(network: Any, source: LocalOptions, folders: Mapping[str, Path]) -> Any:
    """As `with_loras`, where each adapter acts as it would alone. `source` names their base."""
    with TemporaryDirectory() as scratch:
        plain = {
            folder: _as_plain_lora(source, folder, Path(scratch, str(number)))
            for number, folder in enumerate(dict.fromkeys(folders.values()))
        }
        return with_loras(network, {name: plain[folder] for name, folder in folders.items()})


def _as_plain_lora(source: LocalOptions, folder: Path, scratch: Path) -> Path:
    """The folder of an equal adapter that leaves its base alone. PiSSA's has twice the rank."""
    config = lora_config(folder)
    start = config.init_lora_weights
    obstacles = {
        "LoftQ": start == "loftq",
        "KaSA": config.kasa_config,
        "layer_replication": config.layer_replication,
        f"bias={config.bias}": config.bias != "none",
    }
    if obstacle := next(filter(obstacles.get, obstacles), None):
        raise InputError(
            f"{folder} changes its base model ({obstacle}), so it cannot share it with other "
            "adapters, in a merge or by role"
        )
    if not str(start).lower().startswith(_TAKEN_FROM_BASE):
        return folder
    exact = source.model_copy(update={"device": "cpu", "dtype": "float32"})
    network = load_model(exact, with_adapters=False).network
    with loading_adapter(folder):
        adapted = peft.get_peft_model(network, config)
        if hasattr(network.get_output_embeddings(), "base_layer"):
            raise InputError(
                f"{folder} changes its base model's output layer ({start}), so it cannot share "
                "that model with other adapters, in a merge or by role"
            )
        config.init_lora_weights = True
        adapted.save_pretrained(scratch / "start", save_embedding_layers=False)
        config.init_lora_weights = start
        load_weights(adapted, folder, "default")
        adapted.save_pretrained(
            scratch,
            save_embedding_layers=False,
            path_initial_model_for_weight_conversion=str(scratch / "start"),
        )
    return scratch
