"""Writes a checkpoint as one whole model."""

from pathlib import Path

from agents.local.loading import load_model
from agents.local.settings import LocalModel
from games import InputError
from games.errors import unknown


def export(checkpoint: str | Path, out: str | Path, *, role: str | None = None) -> None:
    """Merge the adapter into its base, in a folder that transformers loads without peft."""
    out = Path(out).expanduser()
    settings = LocalModel.of_checkpoint(checkpoint, device="cpu", dtype="float32")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists and is not an empty folder")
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
    if role is not None:
        if role not in settings.roles:
            raise unknown("role", role, settings.roles)
        adapter = settings.adapters[settings.roles.index(role)]
        settings = settings.model_copy(update={"model": str(adapter), "roles": ()})
    model = load_model(settings)
    model.network.save_pretrained(out)
    model.tokenizer.save_pretrained(out)
    settings.remember(out)
