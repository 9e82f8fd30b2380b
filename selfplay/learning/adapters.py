"""Puts LoRA adapters on a network to be trained: new ones, or those of a checkpoint."""

import copy
import re
from collections.abc import Sequence
from typing import Any

import peft
import torch

from agents.local.architecture import text_decoder
from agents.local.loading import is_image_text_only
from agents.local.options import LocalOptions, adapter_name
from games import InputError
from selfplay.learning.options import PolicyOptions
from selfplay.learning.saved_adapters import side_by_side, with_loras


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
