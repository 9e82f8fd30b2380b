"""Reads the TOML that users write."""

import re
import tomllib
from pathlib import Path
from typing import Any

from games import InputError
from games.specs import check_nesting, too_deep

_LARGEST_FILE = 1 << 20
# tomllib takes quadratic time and memory for the parts of a dotted key.
_ENDLESS_KEY = re.compile(r"""(\.[ \t]*([\w-]+|"(\\.|[^"\\\n])*"|'[^'\n]*')[ \t]*){100}""")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(toml_text(path), str(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def toml_text(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than 1 MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 (at line {line}); save it as UTF-8") from error


def parse_toml(text: str, where: str) -> dict[str, Any]:
    """`tomllib.loads`, which raises an `InputError` for what is nested too deeply."""
    if _ENDLESS_KEY.search(text):
        raise too_deep(where)
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep(where) from None
    check_nesting(values, where)
    return values
