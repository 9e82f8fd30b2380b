"""Takes this machine's paths and servers out of what is published."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from arena.standings.game_names import shown_name
from arena.store.redaction import without_keys

_ADDRESS = re.compile(r"\w+://[^\s,]+")
_PATH = re.compile(r"(?<![^:=,\s\"])[^\s:=,\"]*/[^:,\"]*[^\s:,\"]")
_MEMBER = re.compile(r"(?<=\()(hf|openai):[^)\n]+")
"""A panel's member, whose name a run has only in the text of its discussions."""


class PublicNames:
    """Rewrites JSON data, so that each of some names and specs has only the end of any path."""

    def __init__(self, names: Iterable[str], run: Path) -> None:
        private = list(dict.fromkeys(names))
        self._public = {str(run.resolve()): run.resolve().name}
        for name in private:
            public = plain = _shortened(name)
            if public != name:
                number = 1
                while public in (*private, *self._public.values()):
                    number += 1
                    public = f"{plain} ({number})"
                self._public[name] = public
        if len(Path.home().parts) > 1:
            self._public[f"{Path.home()}/"] = "~/"
        longest_first = sorted(self._public, key=len, reverse=True)
        self._private = re.compile("|".join(map(re.escape, longest_first)))
        self._texts: dict[str, str] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        if isinstance(value, str) and value not in self._texts:
            public = self._private.sub(lambda found: self._public[found[0]], value)
            public = _MEMBER.sub(lambda found: _shortened(found[0]), public)
            self._texts[value] = without_keys(public)
        return self._texts[value] if isinstance(value, str) else value


def _shortened(name: str) -> str:
    return _PATH.sub(_last_part, _ADDRESS.sub("…", shown_name(name)))


def _last_part(found: re.Match[str]) -> str:
    """A model's name on a hub has one slash too, and stays."""
    path, before = found[0], found.string[: found.start()]
    is_local = path.startswith(("/", "~", ".")) or before.endswith("py:")
    if before.endswith("hf:"):
        is_local |= path.count("/") > 1 or Path(path).exists()
    return PurePath(path).name if is_local else path
