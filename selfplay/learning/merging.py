"""Writes a checkpoint as one whole model."""

import re
from pathlib import Path

from agents.local.adapter_loading import with_merged_adapter
from agents.local.loading import load_model
from agents.local.processor_files import copy_processor
from agents.local.settings import LocalModel
from games import InputError
from games.errors import unknown
from selfplay.learning.new_folder import check_unused, new_folder

_CARD = "README.md"
_LIBRARY = re.compile(rb"^library_name: peft\b", re.MULTILINE)


def export(checkpoint: str | Path, out: str | Path, *, role: str | None = None) -> None:
    """Merge the adapter into its base, in a folder that transformers loads without peft."""
    out = Path(out).expanduser()
    stored = LocalModel.of_checkpoint(checkpoint)
    settings = stored.model_copy(update={"device": "cpu", "dtype": "float32"})
    check_unused(out)
    if settings.invocation:
        raise InputError(
            f"{checkpoint} has an answer adapter, which acts on the answer alone and so cannot be "
            f"merged. Use it as it is: it plays as hf:{checkpoint}, and peft loads "
            f"{settings.adapters[0]}. For a model that merges, train with --set adapter=lora."
        )
    if role is None and settings.roles:
        raise InputError(
            f"this has an adapter for each role; give --role: {', '.join(settings.roles)}"
        )
    if role is not None and role not in settings.roles:
        raise unknown("role", role, settings.roles)
    model = load_model(settings, with_adapters=False)
    network = model.network
    if settings.adapters:
        number = 0 if role is None else settings.roles.index(role)
        network = with_merged_adapter(network, settings.adapters[number])
    with new_folder(out) as draft:
        network.save_pretrained(draft)
        copy_processor(network, draft)
        model.tokenizer.save_pretrained(draft)
        # What a whitened adapter adds is no less sensitive to rounding once it is merged.
        stored.model_copy(update={"roles": ()}).remember(draft, with_dtype=stored.is_fitted)
        if (card := Path(stored.model, _CARD)).is_file():
            text = _LIBRARY.sub(b"library_name: transformers", card.read_bytes(), count=1)
            (draft / _CARD).write_bytes(text)
