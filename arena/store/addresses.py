"""Whether two identities or settings are the same. A server's address is no part of either."""

import re
from typing import Any

from agents.settings import FINGERPRINT

ADDRESS = "base_url"
_IN_A_SPEC = re.compile(rf',\s*{ADDRESS}\s*=\s*"?https?://(\[[^\]]*\])?[^,;"\]]*"?')


def without_addresses(value: Any) -> Any:
    """JSON data without the addresses in it, be they keys of an identity or options of a spec."""
    if isinstance(value, dict):
        kept = ((key, item) for key, item in value.items() if key != ADDRESS)
        return {without_addresses(key): without_addresses(item) for key, item in kept}
    if isinstance(value, list):
        return [without_addresses(item) for item in value]
    return _IN_A_SPEC.sub("", value) if isinstance(value, str) else value


def are_same(one: Any, other: Any) -> bool:
    """Whether some JSON data is equal, but for the fingerprints that only one side has."""
    if isinstance(one, dict) and isinstance(other, dict):
        keys = one.keys() & other.keys()
        same_keys = (one.keys() ^ other.keys()) <= {FINGERPRINT}
        return same_keys and all(are_same(one[key], other[key]) for key in keys)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(are_same, one, other))
    return bool(one == other)


def differing_keys(one: dict[str, Any], other: dict[str, Any]) -> set[str]:
    """The keys in which two identities or settings are not the same."""
    one, other = without_addresses([one, other])
    return {
        key
        for key in one.keys() | other.keys()
        if not are_same(*({key: own[key]} if key in own else {} for own in (one, other)))
    }
