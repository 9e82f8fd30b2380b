"""The `HEAD,option=value` notation in which games and agents are written."""

import hashlib
import importlib.util
import json
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from games.errors import InputError, unknown

_OPTION_START = re.compile(r"\s*[A-Za-z_][\w-]*\s*=")

RELOCATED: dict[str, Path] = {}
"""On a worker of a cluster: its copies of the user's files, by the paths that the user wrote."""


class Options(BaseModel):
    """Settings that are checked once and never change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


OptionsT = TypeVar("OptionsT", bound=Options)


def split_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split at each comma that starts an `option=` outside brackets and double quotes."""
    parts, start, depth, quoted = [], 0, 0, False
    for index, character in enumerate(spec):
        if character == '"':
            quoted = not quoted
        elif not quoted:
            depth += (character in "([{") - (character in ")]}" and depth > 0)
            if character == "," and not depth and _OPTION_START.match(spec, index + 1):
                parts.append(spec[start:index])
                start = index + 1
    head, *pairs = [*parts, spec[start:]]
    if quoted or depth:
        raise InputError(f"{head.partition(',')[0]}: a quote or a bracket is never closed")
    options: dict[str, str] = {}
    for pair in pairs:
        key, _, value = (piece.strip() for piece in pair.partition("="))
        if key in options:
            raise InputError(f"{head}: option {key!r} is given twice")
        options[key] = value[1:-1] if re.fullmatch(r'"[^"]*"', value) else value
    return head.strip(), options


def validate(model: type[OptionsT], values: Mapping[str, Any], where: str) -> OptionsT:
    """Build `model`, or raise an `InputError` that names the first wrong key."""
    for key in values:
        if key not in model.model_fields and model.model_config.get("extra") == "forbid":
            raise InputError(
                f"{where}: {unknown('option', key, model.model_fields)}",
            )
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{where}: {key + ': ' if key else ''}{problem}") from None


def literal(value: Any) -> Any:
    """An option's value as JSON reads it, or as the text that it is."""
    try:
        return json.loads(value)
    except (TypeError, ValueError):
        return value


def locate(path: str) -> Path:
    """Where a file or folder that the user named lies in this process."""
    return RELOCATED.get(path) or Path(path).expanduser()


def python_file(reference: str) -> str:
    """The `FILE` of `FILE:NAME`."""
    return reference.rpartition(":")[0]


def load_object(reference: str) -> Any:
    """The object that `FILE:NAME` points to. This runs the file."""
    file, _, name = reference.rpartition(":")
    if not file or not name:
        raise InputError(f"py:{reference} must be written py:FILE:NAME")
    path = locate(file).resolve()
    if not path.is_file():
        raise InputError(f"py:{reference}: there is no file {file}")
    members = _run_file(path, file_digest(path))
    if name not in members:
        defined = (key for key, value in members.items() if callable(value))
        raise InputError(f"{file}: {unknown('name', name, defined)}")
    return members[name]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@cache
def _run_file(path: Path, digest: str) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(f"user_file_{digest}", path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path.name} is not a Python file")
    sys.path.append(str(path.parent))  # For the modules beside it; last, so it shadows nothing.
    # Dataclasses and pickle look a class's module up by name.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path.name} failed to load: {type(error).__name__}: {error}") from error
    return vars(module)
