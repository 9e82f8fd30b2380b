"""Loads a model's weights, adapters and tokenizer, from a folder or the Hugging Face hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers

from agents.local.devices import chosen_device
from agents.local.model import LanguageModel
from agents.local.options import LocalOptions, adapter_name
from agents.local.vision import VisionModel
from agents.local.weight_names import check_names
from games import InputError
from games.specs import RELOCATED, locate

_VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")


def load_model(settings: LocalOptions, with_adapters: bool = True) -> LanguageModel:
    """Without its adapters, a PEFT folder gives its base network and its own tokenizer."""
    if len(settings.adapters) < len(settings.roles):
        raise InputError(
            f"{settings.model} has {len(settings.adapters)} adapters for its "
            f"{len(settings.roles)} roles; each needs its folder role-N"
        )
    device = chosen_device(settings.device)
    dtype = settings.dtype
    if dtype == "auto":  # bfloat16 is several times slower than float32 on most CPUs.
        dtype = "bfloat16" if device.type == "cuda" else "float32"
    transformers.logging.disable_progress_bar()
    try:
        base = str(RELOCATED.get(settings.base, settings.base))
        processor = _load_processor(base, settings) if settings.images else None
        network = _load_network(base, getattr(torch, dtype), bool(settings.images))
        tokenizer = _load_tokenizer(base)
        if not tokenizer.chat_template and is_image_text_only(network.config):
            tokenizer.chat_template = _processor_template(base)
        if settings.adapters:
            network = _with_adapters(network, settings) if with_adapters else network
            tokenizer = _adapter_tokenizer(locate(settings.model), tokenizer)
    except InputError:
        raise
    except Exception as error:  # The hub, safetensors and each architecture have their own errors.
        cause = " ".join(str(error).split())[:400]
        raise InputError(
            f"the model {settings.model!r} could not be loaded as a folder or from the "
            f"Hugging Face hub: {cause}"
        ) from error
    if tokenizer.eos_token_id is None:
        raise InputError(f"the tokenizer of {settings.model!r} has no end-of-sequence token")
    chat = settings.chat_template and bool(tokenizer.chat_template)
    network = network.to(device).eval().requires_grad_(False)
    if processor:
        return VisionModel(network, processor, settings.template_args)
    model = LanguageModel(network, tokenizer, chat, settings.template_args)
    if settings.invocation and with_adapters:
        model.use_prompt_cache(settings.invocation, settings.prompt_cache_mb)
    return model


def is_image_text_only(config: Any) -> bool:
    """Whether transformers has this family only together with its vision tower, as `mistral3`."""
    return (
        type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        and not config.is_encoder_decoder
    )


def _load_processor(base: str, settings: LocalOptions) -> Any:
    """What turns a vision model's text and pictures into its inputs."""
    config = transformers.AutoConfig.from_pretrained(base, trust_remote_code=False)
    with_vision = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(config), None)
    if with_vision is None or config.is_encoder_decoder:
        raise InputError(
            f"{settings.model!r} is no vision model that can chat, so it cannot take the option "
            "images. HuggingFaceTB/SmolVLM-256M-Instruct is a small one"
        )
    trained = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), with_vision)
    if settings.adapters and trained is not with_vision:
        raise InputError(
            f"the adapter {settings.model!r} belongs on its model without the vision tower, so it "
            "cannot take the option images"
        )
    processor = transformers.AutoProcessor.from_pretrained(base, trust_remote_code=False)
    template = getattr(processor, "chat_template", None)
    if not (template and hasattr(processor, "image_processor")):
        raise InputError(
            f"{settings.model!r} has no image processor with a chat template, which the option "
            "images needs"
        )
    processor.tokenizer.chat_template = template
    return processor


def _load_network(base: str, dtype: torch.dtype, with_vision: bool) -> Any:
    loader: Any = transformers.AutoModelForCausalLM
    with suppress(OSError, ValueError):  # An adapter on the hub has no config of its own.
        if with_vision or is_image_text_only(
            transformers.AutoConfig.from_pretrained(base, trust_remote_code=False)
        ):
            loader = transformers.AutoModelForImageTextToText
    network, report = loader.from_pretrained(
        base, dtype=dtype, trust_remote_code=False, output_loading_info=True
    )
    # Weights of a part that play does not use, such as a value head, may be left over.
    layers = tuple(f"{n}." for n, part in network.named_modules() if type(part) is torch.nn.Linear)
    missing = report["missing_keys"]
    unused = [name for name in report["unexpected_keys"] if missing or name.startswith(layers)]
    check_names(f"the model {base}", missing, unused)
    return network


def _with_adapters(network: Any, settings: LocalOptions) -> Any:
    from agents.local.adapter_loading import with_adapters, with_merged_adapter

    adapters = settings.adapters
    # Merging saves a third of the time, but bfloat16 would round a small update away.
    if network.dtype == torch.float32 and len(adapters) == 1 and not settings.invocation:
        return with_merged_adapter(network, adapters[0])
    named = {adapter_name(number): folder for number, folder in enumerate(adapters)}
    return with_adapters(network, named).get_base_model()


def _load_tokenizer(source: str | Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)


def _adapter_tokenizer(folder: Path, base_tokenizer: Any) -> Any:
    """The tokenizer and chat template of a PEFT folder. What it lacks is the base model's."""
    settings_file, template_file = folder / "tokenizer_config.json", folder / "chat_template.jinja"
    tokenizer, template = base_tokenizer, None
    if settings_file.is_file() and any((folder / name).is_file() for name in _VOCABULARY_FILES):
        tokenizer = _load_tokenizer(folder)
        template = tokenizer.chat_template
    elif template_file.is_file():
        template = template_file.read_text(encoding="utf-8")
    elif settings_file.is_file():
        template = _template_in(settings_file)
    tokenizer.chat_template = template or base_tokenizer.chat_template
    return tokenizer


def _processor_template(base: str) -> str | None:
    """Some image-text models keep their chat template in a file that tokenizers do not read."""
    with suppress(OSError):
        if file := transformers.utils.cached_file(base, "chat_template.json"):
            return _template_in(Path(file))
    return None


def _template_in(file: Path) -> str | None:
    template = json.loads(file.read_text(encoding="utf-8")).get("chat_template")
    if isinstance(template, list):
        return {named["name"]: named["template"] for named in template}.get("default")
    return template
