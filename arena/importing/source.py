"""What the readers of all formats share."""

import json
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from csv import Error as CsvError
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from arena.records import Match
from games import InputError

_LONGEST_NAME = 200


class Source(ABC):
    """A file of matches, which can be read again and again. A reader raises `ValueError`."""

    paired = False
    """Whether each deal was played from every seat."""

    def __init__(self, path: Path, seed: int = 0) -> None:
        """`seed` is for matches that have none. It tells this file's from those of others."""
        self.path, self.seed = path, seed
        self.place = "line 1"
        """Where the reader is, for an error's message."""

    @abstractmethod
    def read(self, file: TextIO) -> Iterator[Match]: ...

    def agents(self) -> list[str]:
        """Those that must be entered in this order."""
        return []

    def is_rated(self, match: Match) -> bool:
        return True

    def matches(self) -> Iterator[Match]:
        with self.opened() as file:
            yield from self.read(file)

    @contextmanager
    def opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeError as error:
            raise InputError(f"{self.path} is not UTF-8 text; save it as UTF-8") from error
        except (ValueError, CsvError, RecursionError) as error:
            raise InputError(f"{self.path}, {self.place}: {error}") from error

    def json_lines(self, file: TextIO) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(file, start=1):
            self.place = f"line {number}"
            if line.strip():
                yield as_object(json.loads(line))


def as_object(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise ValueError("each match must be one JSON object")
    return record


@lru_cache(maxsize=4096)
def name_of(text: str, what: str) -> str:
    """A name, without the differences that nobody can see."""
    name = " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise ValueError(f"{what} must have 1 to {_LONGEST_NAME} characters")
    return name
