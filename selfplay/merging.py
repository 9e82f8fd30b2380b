"""Writes a checkpoint as one whole model."""

from pathlib import Path

from agents.local.model import adapter_name, load_model
from agents.local.settings import LocalModel
from games import InputError
from games.errors import unknown
from games.specs import validate


def export(checkpoint: str | Path, out: str | Path, *, role: str | None = None) -> None:
    """Merge the adapter into its base, in a folder that transformers loads without peft."""
    out = Path(out).expanduser()
    if not Path(checkpoint).is_dir():
        raise InputError(f"{checkpoint} is not a run or a checkpoint's folder")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists and is not an empty folder")
    options = {"model": str(checkpoint), "device": "cpu", "dtype": "float32"}
    settings = validate(LocalModel, options, str(checkpoint))
    if role is None and settings.roles:
        raise InputError(
            f"this has an adapter for each role; give --role: {', '.join(settings.roles)}"
        )
    if role is not None:
        if role not in settings.roles:
            raise unknown("role", role, settings.roles)
        adapter = Path(settings.model, adapter_name(settings.roles.index(role)))
        settings = settings.model_copy(update={"model": str(adapter), "roles": ()})
    model = load_model(settings)
    model.network.save_pretrained(out)
    model.tokenizer.save_pretrained(out)
    settings.remember(out)
