"""Puts LoRA adapters on a network, new ones or stored ones, to be trained or merged.

What is saved holds only the adapter, so loading one must leave the base model as it was.
"""

import copy
import re
from collections.abc import Mapping, Sequence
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
from agents.local.architecture import text_decoder
from agents.local.loading import is_image_text_only, load_model
from agents.local.options import LocalOptions, adapter_name
from games import InputError
from selfplay.learning.options import PolicyOptions


def add_adapters(network: Any, options: PolicyOptions, roles: int) -> Any:
    """The peft model, with an adapter for each of `roles`, or with one if there are none."""
    excluded = _excluded_pattern(network, options.lora_layers)
    lora = peft.LoraConfig(
        r=options.lora_rank,
        lora_alpha=options.lora_alpha,
        target_modules=list(options.lora_modules) or "all-linear",
        exclude_modules=excluded,
        task_type="CAUSAL_LM",
    )
    _check_modules(network, options.lora_modules)
    first, *others = _names(roles)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)
        adapted = peft.get_peft_model(network, lora, first)
        # Fused experts are parameters and not modules, so peft's `exclude_modules` misses them.
        targeted = adapted.targeted_parameter_names
        wanted = [name for name in targeted if not (excluded and re.fullmatch(excluded, name))]
        if wanted != targeted:
            lora = copy.deepcopy(adapted.peft_config[first])
            lora.target_modules, lora.target_parameters = set(adapted.targeted_module_names), wanted
            adapted = peft.get_peft_model(adapted.unload(), lora, first)
        for name in others:
            adapted.add_adapter(name, copy.deepcopy(adapted.peft_config[first]))
    return adapted.eval()


def continue_adapters(network: Any, source: LocalOptions, roles: Sequence[str]) -> Any:
    """The peft model, with the adapters of `source`. A single one starts every role's."""
    folders = source.adapters * max(1, len(roles))
    if source.roles:
        if not roles or not set(roles) <= set(source.roles):
            raise InputError(
                f"{source.model} has an adapter for each of {', '.join(source.roles)}. To go on "
                "with them, set adapter_per_role=true and play games that have no other roles; "
                "or name one of its role-N folders as the model."
            )
        folders = [source.adapters[source.roles.index(role)] for role in roles]
    named = dict(zip(_names(len(roles)), folders, strict=True))
    if len(folders) > len(source.adapters):
        return side_by_side(network, source, named).eval()
    return with_loras(network, named).eval()


def _names(roles: int) -> list[str]:
    return [adapter_name(number) for number in range(roles)] or ["default"]


def _check_modules(network: Any, wanted: Sequence[str]) -> None:
    linear = (name for name, part in network.named_modules() if isinstance(part, torch.nn.Linear))
    present = sorted({name.rpartition(".")[2] for name in linear} - {"lm_head"})
    if missing := [name for name in wanted if name not in present]:
        raise InputError(
            f"lora_modules: this model has no {missing[0]}. Name some of {present}, or give [] for "
            "all its linear layers."
        )


def _excluded_pattern(network: Any, lora_layers: int | None) -> str | None:
    """A regular expression for the names of the parts that get no adapter."""
    patterns = []
    depth = network.config.get_text_config().num_hidden_layers
    if lower := range(depth - (lora_layers or depth)):
        patterns.append(rf"\D*\.({'|'.join(map(str, lower))})\..*")
    if is_image_text_only(network.config):
        decoder = text_decoder(network)
        (prefix,) = (name for name, module in network.named_modules() if module is decoder)
        patterns.append(rf"(?!{re.escape(prefix)}\.).*")
    # Llama 4's router is a linear layer that returns a tuple, which peft cannot add to.
    routers = {
        name.rpartition(".")[2]
        for name, module in network.named_modules()
        if isinstance(module, torch.nn.Linear) and type(module).__name__.endswith("Router")
    }
    patterns += [rf".*\.{name}" for name in sorted(routers)]
    return "|".join(patterns) or None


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
