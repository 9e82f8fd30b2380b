"""Puts a report's files into a folder. It replaces only what an earlier report wrote there."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from games import InputError


def write_folder(files: Mapping[str, bytes], folder: Path, kind: str = "report") -> list[str]:
    """Write the files, remove an earlier report's stale ones, and return notes for the user.

    Nothing changes until every new file has been written, and an edit is never lost. A listing
    for each `kind` has a line for each file: its name, and the digest of what was written.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return _replace(files, folder, kind)
    except OSError as error:
        raise InputError(f"cannot write a {kind} to {folder}: {error}") from error


def _replace(files: Mapping[str, bytes], folder: Path, kind: str) -> list[str]:
    listed = _listed(listing := folder / f".{kind}-files")
    new = {name: _digest(content) for name, content in files.items()}
    names = {name for name, _ in listed} | new.keys()
    present = {f.name: _digest(f.read_bytes()) for f in folder.iterdir() if f.name in names}
    changed = {name for name, digest in present.items() if digest != new.get(name)}
    unedited = {name for name in changed if (name, present[name]) in listed}
    # The listing of an earlier release has no digests, so any of its files may have been edited.
    doubtful = {name for name in changed if (name, "") in listed}
    for name in sorted((changed - unedited - doubtful).intersection(new)):
        why = "has been edited" if name in dict(listed) else f"no {kind} has written"
        raise InputError(
            f"a {kind} would overwrite {folder / name}, which {why}; "
            "rename or remove it, or choose another --out"
        )
    notes, staging = [], f".{kind}-staged-"
    for killed in folder.glob(f"{staging}*"):  # It would be handed on with the folder, unseen.
        shutil.rmtree(killed)
    with TemporaryDirectory(prefix=staging, dir=folder) as scratch:
        staged = Path(scratch)
        for name, content in files.items():
            (staged / name).write_bytes(content)
        # While the files change places both kinds are listed, so a stopped command can run again.
        (staged / "both").write_bytes(_listing([*listed, *new.items()]))
        (staged / "new").write_bytes(_listing(new.items()))
        (staged / "both").replace(listing)
        if doubtful:
            kept = Path(mkdtemp(prefix="earlier-report-", dir=folder))
            notes.append(f"The earlier report's files may have been edited, and are now in {kept}.")
            for name in doubtful:
                (folder / name).replace(kept / name)
        for name in files:
            (staged / name).replace(folder / name)
        for name in unedited - new.keys():
            (folder / name).unlink()
        (staged / "new").replace(listing)
    return notes


def _listed(listing: Path) -> set[tuple[str, str]]:
    if not listing.exists():
        return set()
    lines = listing.read_text("utf-8", "replace").splitlines()
    return {(name, digest) for name, _, digest in (line.partition(" ") for line in lines)}


def _listing(entries: Iterable[tuple[str, str]]) -> bytes:
    return "".join(f"{name} {digest}\n" for name, digest in sorted(entries)).encode()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
