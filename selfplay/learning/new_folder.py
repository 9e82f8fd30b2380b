"""A folder for a model, which appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from games import InputError, Stopped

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
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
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
