"""Sorts a server's errors by what they call for: a retry, a void match or the end of the run."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from agents.types import ContextOverflow, Filtered, ServerFault
from games import InputError

_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|maximum (model )?length|max_model_len"
    r"|(prompt|input) is too long|too many tokens|input token count.{0,40} exceeds",
    re.IGNORECASE,
)
# llama.cpp says this when parallel requests fill the cache that they share.
_CACHE_FULL = re.compile(r"context size has been exceeded", re.IGNORECASE)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota")
_REFUSED_PROMPT = re.compile(r"content[ _](filter|policy)|invalid_prompt|moderation", re.IGNORECASE)
_CUT_OFF = re.compile(r"could not finish the message because max_tokens", re.IGNORECASE)
_PASSING_STATUSES = (408, 409, 425, 429)
LONGEST_QUOTE = 500


class CutOff(Exception):
    """The reply reached its length limit, and the server sent an error in its place."""


def status_error(model: str, status: int, said: str, headers: Mapping[str, str]) -> Exception:
    message = f"the server answered {status}: {' '.join(said.split())[:LONGEST_QUOTE]}"
    wait = retry_after(headers)
    if _CUT_OFF.search(said):
        return CutOff(message)
    if status == 402 and wait is not None:  # OpenRouter: the credit is held by other requests.
        return ServerFault(message, wait)
    if status == 413 or (status != 429 and _is_overflow(said)):
        return ContextOverflow(message)
    passing = status in _PASSING_STATUSES and not _OUT_OF_CREDIT.search(said)
    if status >= 500 or passing or _CACHE_FULL.search(said):
        return ServerFault(message, wait)
    if _REFUSED_PROMPT.search(said):
        return Filtered(message)
    return InputError(f"openai:{model}: {message}")


def no_choices_error(body: str) -> Exception:
    """The error for a response that has a success status but no choices."""
    problem = f"the server sent no choices: {body}"[:LONGEST_QUOTE]
    return ContextOverflow(problem) if _is_overflow(body) else ServerFault(problem)


def retry_after(headers: Mapping[str, str]) -> float | None:
    wish = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(wish)
    with suppress(ValueError):
        return parsedate_to_datetime(wish).timestamp() - time.time()
    return None


def _is_overflow(said: str) -> bool:
    return bool(_OVERFLOW.search(said)) and not _CACHE_FULL.search(said)
