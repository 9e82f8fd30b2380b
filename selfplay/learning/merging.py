"""Merges the adapters of several checkpoints into one, with peft's `add_weighted_adapter`."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft.tuners.trainable_tokens import TrainableTokensLayer

from agents.local.loading import load_model
from agents.local.settings import LocalModel
from agents.prompts.options import PromptOptions
from arena.store.taught import TAUGHT_BY
from games import InputError
from games.errors import unknown
from selfplay.learning.adapters import lora_config, side_by_side
from selfplay.learning.exporting import check_unused, new_folder
from selfplay.learning.inherited_teachers import MERGE_FILE, settings_of, teachers_of

METHODS = ("cat", "svd", "linear", "ties", "dare_ties")
_SHARED = ("base", "invocation", "mode", "system", "chat_template", "template_args")
_IN_WORDS = {"base": "base model", "invocation": "kind of adapter (the key `adapter`)"}


def merge(
    checkpoints: Sequence[str | Path],
    out: str | Path,
    *,
    method: str = "cat",
    weights: Sequence[float] | None = None,
    density: float = 0.5,
) -> None:
    """Write one adapter that plays as `hf:OUT`. Each checkpoint has the weight 1 unless told.

    `cat` is the exact weighted sum. `density` is the share of values that `ties` and `dare_ties`
    keep.
    """
    out = Path(out).expanduser()
    weights = list(weights or [1.0] * len(checkpoints))
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if isinstance(checkpoints, str) or len(checkpoints) < 2:
        raise InputError("merging takes at least 2 checkpoints")
    if len(weights) != len(checkpoints) or not all(map(math.isfinite, weights)):
        raise InputError(f"give a finite weight for each of the {len(checkpoints)} checkpoints")
    if not 0 < density <= 1:
        raise InputError(f"density must be above 0 and at most 1, not {density}")
    check_unused(out)
    sources = [LocalModel.of_checkpoint(folder) for folder in checkpoints]
    _check_alike(sources)
    _check_summable([source.adapters[0] for source in sources], method)
    teachers = dict.fromkeys(name for source in sources for name in teachers_of(source.model))

    first = sources[0].model_copy(update={"device": "cpu", "dtype": "float32"})
    model = load_model(first, with_adapters=False)
    # peft looks for an adapter's name within the names of weights, so a bare number will not do.
    names = [f"source_{number}_adapter" for number in range(len(sources))]
    adapted = _with_all_adapters(model.network, sources, names)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # `dare_ties` drops values at random.
        try:
            adapted.add_weighted_adapter(names, weights, "default", method, density=density)
        except ValueError as error:
            raise InputError(f"peft cannot merge these adapters: {error}") from error
    _sum_trained_tokens(model.network, names, weights)
    adapted.peft_config["default"].alora_invocation_tokens = list(first.invocation) or None
    made = {"checkpoints": list(map(str, checkpoints)), "method": method, "weights": weights}
    record = json.dumps(made | {"density": density, TAUGHT_BY: list(teachers)}, indent=2)
    with new_folder(out) as draft:
        adapted.save_pretrained(draft, selected_adapters=["default"], save_embedding_layers=False)
        (draft / "README.md").unlink(missing_ok=True)  # An empty model card.
        model.tokenizer.save_pretrained(draft)
        first.remember(draft, with_dtype=any(source.is_fitted for source in sources))
        (draft / MERGE_FILE).write_text(record + "\n", encoding="utf-8")


def _check_alike(sources: Sequence[LocalModel]) -> None:
    if fitted := next((source for source in sources if source.is_fitted), None):
        played = [set(settings_of(source.model).get("games", ())) for source in sources]
        if not played[0] or any(games != played[0] for games in played):
            raise InputError(
                f"{fitted.model} is a table of its own games' prompts, and would spoil the play "
                "in any other. Merge runs that all named the same games, or train with rae."
            )
    for source in sources:
        if len(source.adapters) != 1 or source.roles:
            raise InputError(
                f"{source.model} has no single LoRA adapter. Whole models cannot be merged; of "
                "adapters by role, name one role-N folder."
            )
        for key in (*_SHARED, *PromptOptions.model_fields):
            if getattr(source, key) != getattr(sources[0], key):
                raise InputError(
                    f"{sources[0].model} and {source.model} differ in their "
                    f"{_IN_WORDS.get(key, key)}, so they cannot be merged"
                )


def _check_summable(folders: Sequence[Path], method: str) -> None:
    """peft merges only the LoRA matrices, and takes the other settings from the first adapter."""
    configs = [lora_config(folder) for folder in folders]
    for folder, config in zip(folders, configs, strict=True):
        if config.modules_to_save:
            raise InputError(f"{folder} has whole layers (modules_to_save), which cannot be merged")
        if config.rank_pattern and method not in ("cat", "svd"):
            raise InputError(f"{folder} has several ranks (rank_pattern); merge it by cat or svd")
        if config.trainable_token_indices != configs[0].trainable_token_indices:
            raise InputError(
                f"{folders[0]} and {folder} differ in their trainable_token_indices, so they "
                "cannot be merged"
            )


@torch.no_grad()
def _sum_trained_tokens(network: Any, names: Sequence[str], weights: Sequence[float]) -> None:
    """Each adapter holds its tokens' whole embeddings. Their changes add up, in every method."""
    for layer in network.modules():
        if isinstance(layer, TrainableTokensLayer):
            rows = layer.trainable_tokens_delta
            base = layer.get_base_layer().weight[layer.token_indices["default"]]
            changes = (w * (rows[name] - base) for name, w in zip(names, weights, strict=True))
            rows["default"].copy_(sum(changes, base))


def _with_all_adapters(network: Any, sources: Sequence[LocalModel], names: Sequence[str]) -> Any:
    folders = {name: source.adapters[0] for name, source in zip(names, sources, strict=True)}
    adapted = side_by_side(network, sources[0], folders)
    # peft would silently drop what the first adapter's settings leave out.
    if any(len(part.r) < len(names) for part in network.modules() if hasattr(part, "lora_A")):
        raise InputError(
            "these checkpoints adapt different matrices; train them with the same lora_layers and "
            "lora_modules"
        )
    return adapted
