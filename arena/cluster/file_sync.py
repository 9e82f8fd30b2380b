"""Copies the user's files to workers through Ray's object store, with no shared file system."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from games.specs import RELOCATED, locate

_OUR_PACKAGES = {"agents", "arena", "games", "ratings", "selfplay"}
_MODEL_FILES = {".bin", ".jinja", ".json", ".model", ".safetensors", ".tiktoken", ".txt"}


@dataclass(frozen=True, slots=True)
class _PackedPath:
    """A file or folder of the user's, with all that it needs, in Ray's object store."""

    name: str
    """The file among `files` that the user's path means; empty if it means the folder."""
    files: dict[str, Any]
    """By relative path, Ray's reference to each file's bytes."""


@dataclass(slots=True)
class FileBundle:
    """The user's files that workers need.

    Workers on the driver's machine get no copies, only its working folder and import path.
    """

    same_machine: bool
    folder: str = field(default_factory=os.getcwd)
    search_path: list[str] = field(default_factory=lambda: list(map(os.path.abspath, sys.path)))
    packed: dict[str, _PackedPath] = field(default_factory=dict)

    def pack(self, paths: Iterable[str]) -> "FileBundle":
        """Hold these paths and no others. One that was packed before is not read again."""
        if not self.same_machine:
            self.packed = {path: self.packed.get(path) or _pack(locate(path)) for path in paths}
        return self


class FileReceiver:
    """Writes a `FileBundle` to temporary folders on a worker, and points its paths there."""

    def __init__(self) -> None:
        self._folders: dict[str, TemporaryDirectory[str]] = {}

    def unpack(self, bundle: FileBundle) -> None:
        if bundle.same_machine:
            os.chdir(bundle.folder)
            sys.path += [path for path in bundle.search_path if path not in sys.path]
        for path in self._folders.keys() - bundle.packed.keys():
            self._discard(path)
        for path in bundle.packed.keys() - self._folders.keys():
            self._folders[path] = TemporaryDirectory(prefix="arena-worker-")
            folder = Path(self._folders[path].name)
            sent = bundle.packed[path]
            for name, content in sent.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(ray.get(content))
            RELOCATED[path] = folder / sent.name

    def close(self) -> None:
        for path in list(self._folders):
            self._discard(path)

    def _discard(self, path: str) -> None:
        RELOCATED.pop(path, None)
        self._folders.pop(path).cleanup()


def _pack(path: Path) -> _PackedPath:
    path = path.resolve()
    if path.is_dir():
        root, name = path, ""
        files = [file for file in path.rglob("*") if file.suffix in _MODEL_FILES]
    else:
        root, name = path.parent, path.name
        files = [path, *_imported_from(root)]
    contents = {str(file.relative_to(root)): ray.put(file.read_bytes()) for file in files}
    return _PackedPath(name, contents)


def _imported_from(folder: Path) -> Iterator[Path]:
    """The modules and packages that this process has found beside a user's file."""
    for name, module in list(sys.modules.items()):
        place = folder.joinpath(*name.split("."))
        file = vars(module).get("__file__")
        ours = name.partition(".")[0] in _OUR_PACKAGES
        if not ours and file in (f"{place}.py", str(place / "__init__.py")):
            yield Path(file)
