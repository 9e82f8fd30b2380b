"""Puts new LoRA adapters on a network."""

import copy
import re
from typing import Any

import peft
import torch

from agents.local.architecture import text_decoder
from agents.local.loading import is_image_text_only
from agents.local.options import adapter_name
from selfplay.recipe import Recipe


def add_adapters(network: Any, recipe: Recipe, roles: int) -> Any:
    """The peft model, with an adapter for each of `roles`, or with one if there are none."""
    excluded = _excluded_pattern(network, recipe.lora_layers)
    lora = peft.LoraConfig(
        r=recipe.lora_rank,
        lora_alpha=recipe.lora_alpha,
        target_modules=list(recipe.lora_modules) or "all-linear",
        exclude_modules=excluded,
        task_type="CAUSAL_LM",
    )
    first, *others = [adapter_name(number) for number in range(roles)] or ["default"]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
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
