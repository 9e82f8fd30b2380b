"""What a transformers model is made of, which each family names in its own way."""

import math
from typing import Any

from transformers import PreTrainedModel

_PLAIN_LAYERS = {"full_attention", "sliding_attention", "chunked_attention", "moe"}
_WINDOW_SETTINGS = ("sliding_window", "window_size", "attention_chunk_size")


def text_decoder(network: Any) -> Any:
    """The part that turns tokens into last hidden states: no output head, no vision tower.

    `base_model` is the whole network in Llama 4, and `get_decoder` is the head in some families.
    """
    embeddings = network.get_input_embeddings()
    models = (part for part in network.modules() if isinstance(part, PreTrainedModel))
    return [model for model in models if embeddings in model.modules()][-1]


def why_no_custom_attention(network: Any) -> str | None:
    """Why texts cannot share one sequence, in which a token learns of others only by our attention.

    No comparison of outputs could decide this: in bfloat16, rounding hides a missing state.
    """
    config = network.config.get_text_config()
    kinds = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", ())
    if others := sorted(set(kinds) - _PLAIN_LAYERS):
        return f"it has layers of the kind {others[0]}"
    if any(type(part).__name__.endswith("Conv1d") for part in text_decoder(network).modules()):
        return "its layers have convolutions"
    # gpt-oss's sinks, for one, need more than sdpa.
    if network.get_correct_attn_implementation(None) != "sdpa":
        return "sdpa cannot compute its attention"
    if not network._supports_attention_backend:
        return "transformers does not let its attention be replaced"
    return None


def attention_window(network: Any) -> float:
    """How far back every layer sees."""
    config = network.config.get_text_config()
    windows = (getattr(config, setting, None) for setting in _WINDOW_SETTINGS)
    return min(filter(None, windows), default=math.inf)


def shared_pass_limit(network: Any) -> float:
    """From so many tokens on, the length of a pass changes the scores of every text in it.

    Phi's longrope then takes other frequencies, and Llama 4 another temperature of attention.
    """
    config = network.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [
        own["original_max_position_embeddings"]
        for own in (rope, *rope.values())  # Each kind of layer may have its own.
        if isinstance(own, dict) and own.get("rope_type") == "longrope"
    ]
    if getattr(config, "attn_temperature_tuning", False):
        limits.append(config.floor_scale)
    return min(limits, default=math.inf)
