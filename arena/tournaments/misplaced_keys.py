"""Finds a run's key that stands below `[[agents]]`, where TOML gives it to an agent."""

import re
from collections.abc import Container
from pathlib import Path

from games import InputError

_FIRST_TABLE = re.compile(r"""^[ \t]*\[\[\s*["']?agents\b""", re.MULTILINE)
_KEY = re.compile(r"""^[ \t]*["']?([\w-]+)["']?[ \t]*=[ \t]*\+?([\d_]{0,20})""", re.MULTILINE)
_BEYOND_ANY_REPLY = 200_000


def check_placement(path: Path, text: str, run_keys: Container[str]) -> None:
    """Refuse a file that may have meant one of `run_keys` for the run, and gives it to an agent.

    A model has a `max_tokens` of its own. That one is in doubt only if it is too large for a
    reply, or if it ends the file and no agent above has as much.
    """
    if not (first_table := _FIRST_TABLE.search(text)):
        return
    lines = list(_KEY.finditer(text, first_table.start()))
    most_tokens = 0
    for line in lines:
        key = line[1]
        if key not in run_keys:
            continue
        if key == "max_tokens":
            tokens = int(line[2].replace("_", "") or _BEYOND_ANY_REPLY)
            stands_out = line is lines[-1] and tokens > most_tokens
            most_tokens = max(most_tokens, tokens)
            if tokens < _BEYOND_ANY_REPLY and not stands_out:
                continue
        number = text.count("\n", 0, line.start()) + 1
        raise InputError(
            f"{path}, line {number}: {key} stands below [[agents]], so it would be an agent's "
            "option and not the run's. For the run, move it above the first [[agents]]. For the "
            f'agent, write it in its spec: spec = "...,{key}=VALUE".'
        )
