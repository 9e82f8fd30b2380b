"""Reads JSON from a user or a server, within a depth that all later code can handle."""

import json
from typing import Any

MOST_LEVELS = 100
_TOO_DEEP = f"is nested more than {MOST_LEVELS} levels deep"


def read_json(text: str | bytes) -> Any:
    """The value, or a `ValueError` whose message goes on from the text's name."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError:
        raise ValueError("is not valid JSON") from None
    check_depth(value)
    return value


def json_or_text(value: Any) -> Any:
    """What a text holds if it is JSON within the limit, or else `value` itself."""
    try:
        return read_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MOST_LEVELS + 1):
        nested = [item for item in level if isinstance(item, dict | list | tuple)]
        if not nested:
            return
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(_TOO_DEEP)
