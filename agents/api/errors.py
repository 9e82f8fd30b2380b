"""Sorts a server's errors by what they call for: a retry, a void match or the end of the run."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from agents.types import ContextOverflow, Filtered, RateLimited, ServerFault
from games import InputError, Stopped

_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|maximum (model )?length|max_model_len"
    r"|(prompt|input) is too long|too many tokens|input token count.{0,40} exceeds",
    re.IGNORECASE,
)
_CONTEXT_LENGTH = re.compile(
    r"(?:maximum context length (?:is|of) |max_model_len=(?:max_total_tokens=)?)(\d{1,12})"
)
# llama.cpp says this when parallel requests fill the cache that they share.
_CACHE_FULL = re.compile(r"context size has been exceeded", re.IGNORECASE)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota")
# Gemini names the quota, and asks for a wait of seconds even if it lasts all day.
_DAILY_QUOTA_ID = re.compile(r"[a-z]PerDay")
_DAILY = re.compile(r"per[ _-]day|daily", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"retryDelay\W{1,9}(\d{1,9}(?:\.\d+)?)s")
_REFUSED_PROMPT = re.compile(r"content[ _](filter|policy)|invalid_prompt|moderation", re.IGNORECASE)
_CUT_OFF = re.compile(r"could not finish the message because max_tokens", re.IGNORECASE)
_PASSING_STATUSES = (408, 409, 425)
GATEWAY_TIMEOUTS = (504, 524)
"""With these statuses a proxy gave up waiting, and the model behind it may have gone on."""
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
    if status in (401, 402) or _OUT_OF_CREDIT.search(said):
        return InputError(f"openai:{model}: {message}")
    if status == 429:
        return _over_quota(model, message, said, wait)
    if status == 413 or _is_overflow(said):
        return ContextOverflow(message)
    if status >= 500 or status in _PASSING_STATUSES or _CACHE_FULL.search(said):
        return ServerFault(message, wait)
    if _REFUSED_PROMPT.search(said):
        return Filtered(message)
    return InputError(f"openai:{model}: {message}")


def error_within(body: Any) -> tuple[int, Any] | None:
    """The status and the error that a response with a success status holds, as OpenRouter's may."""
    choices = body.get("choices") if isinstance(body, dict) else None
    for place in [body, *(choices[:1] if isinstance(choices, list) else [])]:
        error = place.get("error") if isinstance(place, dict) else None
        if isinstance(error, dict) and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
            return int(error["code"]), error
    return None


def no_choices_error(body: str) -> Exception:
    """The error for a response that has a success status but no choices."""
    problem = f"the server sent no choices: {body}"[:LONGEST_QUOTE]
    return ContextOverflow(problem) if _is_overflow(body) else ServerFault(problem)


def context_length(overflow: ContextOverflow) -> int | None:
    """The model's limit in tokens, if the server's message names it."""
    found = _CONTEXT_LENGTH.search(str(overflow))
    return int(found[1]) if found else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    wish = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(wish)
    with suppress(ValueError):
        return parsedate_to_datetime(wish).timestamp() - time.time()
    return None


def _over_quota(model: str, message: str, said: str, wait: float | None) -> Exception:
    if _DAILY_QUOTA_ID.search(said) or (wait is None and _DAILY.search(said)):
        return Stopped(
            f"openai:{model} has used up its quota for the day; {message}. "
            "Run the same command again later to continue."
        )
    if wait is None and (delay := _RETRY_DELAY.search(said)):
        wait = float(delay[1])
    return RateLimited(message, wait)


def _is_overflow(said: str) -> bool:
    return bool(_OVERFLOW.search(said)) and not _CACHE_FULL.search(said)
