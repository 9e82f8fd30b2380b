"""Marks the specs in a run's records that could run code, read a file or contact a server."""

import re
from typing import Any

from arena.store.redaction import PROSE
from games.registry import is_plain
from games.specs import StoredSpec

_NOT_BUILT_IN = re.compile(r"([^=]*=)?\s*(py|pettingzoo|textarena|openspiel|openai|panel|hf):")


def marked(value: Any) -> Any:
    """JSON data in which each such spec is a `StoredSpec`, so that nothing loads it unasked."""
    if isinstance(value, dict):
        return {marked(k): item if k in PROSE else marked(item) for k, item in value.items()}
    if isinstance(value, list):
        return [marked(item) for item in value]
    if isinstance(value, str) and _NOT_BUILT_IN.match(value) and not is_plain(value):
        return StoredSpec(value)
    return value
