"""The `HEAD,option=value` notation in which games and agents are written."""

import hashlib
import importlib.util
import json
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from games.errors import InputError, unknown

_OPTION_START = re.compile(r"\s*[A-Za-z_][\w-]*\s*=")
_DEEPEST_NESTING = 50

RELOCATED: dict[str, Path] = {}
"""On a worker of a cluster: its copies of the user's files, by the paths that the user wrote."""


class Options(BaseModel):
    """Settings that are checked once and never change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """As JSON data."""
        return cls.model_construct().model_dump(mode="json")


OptionsT = TypeVar("OptionsT", bound=Options)


class StoredSpec(str):
    """A spec that was read from a run, and could run code, read a file or contact a server.

    A run may come from someone else. Whatever loads a game, an agent or a part refuses such a
    spec until it is `trusted`, so a command that forgets to ask the user cannot use it.
    """

    trusted = False

    def removeprefix(self, prefix: str, /) -> "StoredSpec":
        """The `FILE:NAME` of a `py:FILE:NAME` is no more trusted than the whole."""
        rest = StoredSpec(super().removeprefix(prefix))
        rest.trusted = self.trusted
        return rest


def refuse_untrusted(value: Any) -> None:
    """Raise if `value` is a stored spec that the user has not trusted, or holds one."""
    for spec in stored_specs_in(value):
        if not spec.trusted:
            raise InputError(
                f"{json.dumps(spec)} comes from a stored run, and may run code, read files or "
                "contact a server. If you trust it, name it yourself."
            )


def stored_specs_in(value: Any) -> list[StoredSpec]:
    return [item for item in _contents(value, "a value") if isinstance(item, StoredSpec)]


def check_nesting(value: Any, where: str) -> None:
    """Refuse lists and tables that are so deep that code which recurses would fail on them."""
    for _ in _contents(value, where):
        pass


def too_deep(where: str) -> InputError:
    return InputError(f"{where} is nested more than {_DEEPEST_NESTING} levels deep")


def _contents(value: Any, where: str, depth: int = 0) -> Iterator[Any]:
    """All that lists and tables hold, keys included."""
    if not isinstance(value, dict | list | tuple):
        yield value
    elif depth >= _DEEPEST_NESTING:
        raise too_deep(where)
    else:
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _contents(item, where, depth + 1)


def split_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split at each comma that starts an `option=` outside brackets and double quotes."""
    parts, start, depth, quoted = [], 0, 0, False
    for index, character in enumerate(spec):
        if character == '"':
            quoted = not quoted
        elif not quoted:
            depth += (character in "([{") - (character in ")]}" and depth > 0)
            if depth > _DEEPEST_NESTING:
                raise too_deep(f"{spec.partition(',')[0][:80]}: an option")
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
    for key, value in values.items():
        check_nesting(value, f"{where}: {key}")
        refuse_untrusted(value)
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
        parsed = json.loads(value)
    except (TypeError, ValueError):
        return value
    except RecursionError:
        raise too_deep("an option's value") from None
    check_nesting(parsed, "an option's value")
    return parsed


def locate(path: str) -> Path:
    """Where a file or folder that the user named lies in this process."""
    return RELOCATED.get(path) or Path(path).expanduser()


def python_file(reference: str) -> str:
    """The `FILE` of `FILE:NAME`."""
    return reference.rpartition(":")[0]


def load_object(reference: str) -> Any:
    """The object that `FILE:NAME` points to. This runs the file."""
    refuse_untrusted(reference)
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
    if spec is None:
        raise InputError(f"{path.name} is not a Python file")
    sys.path.append(str(path.parent))  # For the modules beside it; last, so it shadows nothing.
    # Dataclasses and pickle look a class's module up by name.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        # Python's cached bytecode would miss an edit of equal length within a second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise InputError(f"{path.name} failed to load: {type(error).__name__}: {error}") from error
    return vars(module)
