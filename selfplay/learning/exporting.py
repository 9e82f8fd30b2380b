"""Writes a checkpoint as one whole model, in a folder that appears whole or not at all."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from agents.local.adapter_loading import with_merged_adapter
from agents.local.loading import load_model
from agents.local.processor_files import copy_processor
from agents.local.settings import LocalModel
from games import InputError, Stopped
from games.errors import first_line, unknown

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


_DRAFT = ".unfinished-"


def check_unused(out: Path) -> None:
    """Refuse a folder with anything in it but the draft of a process that was killed."""
    if out.exists() and not (
        out.is_dir() and all(path.name.startswith(_DRAFT) for path in out.iterdir())
    ):
        raise InputError(f"{out} already exists and is not an empty folder")


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """A draft to write into. It becomes `out` at the end, and is removed if writing fails."""
    out = out.resolve()
    home = out if out.is_dir() else out.parent
    try:
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=_DRAFT, dir=home) as scratch:
            draft = Path(scratch, "model")  # Only its owner may read `scratch` itself.
            draft.mkdir()
            yield draft
            check_unused(out)
            if home == out:
                _move_files(draft, out)
            else:
                draft.rename(out)
    except InputError:
        raise
    except Exception as error:  # torch, safetensors and tokenizers each have their own errors.
        cause = first_line(error)
        raise Stopped(
            f"cannot write {out} ({cause}). Nothing of it is left, so the same command can run "
            "again."
        ) from error


def _move_files(draft: Path, out: Path) -> None:
    """An existing folder cannot be replaced: it may be a mount, or the working directory."""
    with ExitStack() as undo:
        for path in list(draft.iterdir()):
            undo.callback(shutil.move, path.rename(out / path.name), path)
        undo.pop_all()
