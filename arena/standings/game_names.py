"""A game's spec is its name, and in a run of an earlier release it may hold a credential."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from arena.store.redaction import credential_in, without_secrets
from games import InputError


@cache
def shown_name(spec: str) -> str:
    with suppress(InputError):  # Someone else's run may have any text as a spec.
        if not credential_in(spec):
            return spec
    return without_secrets(spec)


def with_shown_names(value: Any, specs: Iterable[str]) -> Any:
    """JSON data, or a text, in which each of these games has its `shown_name`."""
    # The longest first, since one spec may begin another.
    secret = sorted((spec for spec in specs if shown_name(spec) != spec), key=len, reverse=True)
    if not secret:
        return value
    if isinstance(value, dict):
        return {with_shown_names(k, secret): with_shown_names(v, secret) for k, v in value.items()}
    if isinstance(value, list):
        return [with_shown_names(item, secret) for item in value]
    for spec in secret if isinstance(value, str) else ():
        value = value.replace(spec, shown_name(spec))
    return value
