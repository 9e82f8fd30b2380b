"""Takes keys and passwords out of what a run stores and shows.

A secret is known by its option's name, or by its place in a URL. A credential leaves only `HIDDEN`
behind, so it can be changed and cannot be guessed. An option such as `token` or `cache_key` may
also decide how an agent plays, so it leaves a digest, by which a change is noticed.
"""

import hashlib
import json
import re
from collections.abc import Container
from typing import Any

from agents.panels.settings import split_members
from games import InputError
from games.specs import split_spec

HIDDEN = "[secret-removed]"
PROSE = ("system", "context", "prompt", "carried", "description", "rules")
"""The keys of texts that are written to be read, and are stored as they are."""

_CREDENTIAL = re.compile(
    r"passw(or)?d|passphrase|(^|_)pwd?$|credential|authorization|bearer|cookie"
    r"|(api|access|auth|client|private|secret)_?(key|token|secret)"
)
_MAYBE_SECRET = re.compile(r"keys?(?![a-z])|secret|auth(?!or)|token_?\d*$|(^|_)(pass|login|sig)$")
_NO_SECRET = re.compile(r"_(env|file|path)$|(^|_)(bos|eos|pad|unk|stop)_token$")
_NAME = re.compile(r"[\w-]+")
_MARK = re.compile(r"\[secret-removed(-[0-9a-f]{8})?\]")
_SPEC = re.compile(r"([^=]*=)?\s*(py|pettingzoo|openai|panel|hf):")
_URL = re.compile(r"[\w+]+://\S+")
_LOGIN = re.compile(r"(?<=://)[^/\s\"']+(?=@)|(?<=\bBearer )[\w.~+/=-]+")
_ASSIGNMENT = re.compile(r"(?<![\w/.-])([\w-]+)(?:[\"']\s*:|=|: )\s*")
_VALUE = re.compile(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'|\[[^]]*]|\{[^}]*}|[^\s&;,"'}\]]+""")
_LOOKS_RANDOM = re.compile(r"[^\s,]{20}|(?=.*\d)(?=.*[A-Za-z]).{7}")


def without_secrets(value: Any, keep: Container[str] = ()) -> Any:
    """JSON data without its secrets, be they under a key, in a spec or in a URL.

    Texts in `keep` stay as they are. Applying this twice changes nothing more.
    """
    if isinstance(value, dict):
        return {without_secrets(k, keep): _option(str(k), v, keep) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(item, keep) for item in value]
    if not isinstance(value, str) or value in keep:
        return value
    return _spec(value) if _SPEC.match(value) else _text(value)


def without_keys(text: str) -> str:
    """Prose without what is surely a credential. A game's "secret: 7" stays."""
    return _text(text, only=HIDDEN)


def lacks_a_secret(value: Any) -> bool:
    """Whether a secret has been taken out of some JSON data, which is then not fit to use."""
    return _MARK.search(json.dumps(value)) is not None


def credential_in(game: str) -> str | None:
    """The option of a game's spec that holds a credential, and not just a secret of the game."""
    for name, value in split_spec(game)[1].items():
        hidden = _option(name, value)
        if hidden != value and (HIDDEN in hidden or _LOOKS_RANDOM.match(value)):
            return name
    return None


def _option(name: str, value: Any, keep: Container[str] = ()) -> Any:
    if name in PROSE and not _URL.fullmatch(str(value)):
        return value
    return _mark(name, value) or without_secrets(value, keep)


def _mark(name: str, value: Any) -> str | None:
    """What stands in place of an option's value; None if its name does not make it a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    if not _NAME.fullmatch(name) or _NO_SECRET.search(words):
        return None
    if not value or str(value).lower() in ("true", "false"):
        return None
    if _CREDENTIAL.search(words):
        return HIDDEN
    if not _MAYBE_SECRET.search(words) or isinstance(value, float):
        return None
    text = str(value)
    if words.endswith("_key") and re.fullmatch(r"[a-z_]{1,7}", text):  # As in `sort_key=length`.
        return None
    if _MARK.fullmatch(text):
        return text
    return f"[secret-removed-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}]"


def _spec(spec: str) -> str:
    try:
        head, options = split_spec(spec)
        members = split_members(options["members"]) if "panel:" in head else []
    except (InputError, KeyError):
        return _text(spec)
    hidden = {name: _option(name, value) for name, value in options.items()}
    if members:
        shown = without_secrets(members)
        hidden["members"] = options["members"] if shown == members else f"[{'; '.join(shown)}]"
    if hidden == options:
        return spec
    quoted = {name for name, value in options.items() if f'{name}="{value}"' in spec}
    pairs = (f'{k}="{v}"' if k in quoted else f"{k}={v}" for k, v in hidden.items())
    return ",".join([head, *pairs])


def _text(text: str, only: str | None = None) -> str:
    """Any other text, such as a URL, a connection string, JSON or an error's message."""
    text, kept, done = _LOGIN.sub(HIDDEN, text), [], 0
    for assignment in _ASSIGNMENT.finditer(text):
        if assignment.start() < done or not (value := _VALUE.match(text, assignment.end())):
            continue
        quote = value[0][0] if value[0][0] in "\"'" else ""
        if (mark := _mark(assignment[1], value[0].strip(quote))) and only in (None, mark):
            kept += [text[done : value.start()], quote, mark, quote]
            done = value.end()
    return "".join([*kept, text[done:]])
