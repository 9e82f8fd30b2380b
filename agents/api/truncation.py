"""Finds out whether a server has silently cut a prompt that was too long for its model.

Ollama drops the oldest messages and then tokens, and answers as if nothing had happened. Only its
count of the prompt's tokens shows it, and an estimate of that count is too rough to tell. So the
request is sent again with a few more words at its beginning. If the count does not rise, they were
cut away or had no room.
"""

from typing import Any

_OLLAMA = "fp_ollama"
_SMALLEST_CONTEXT = 256
_PADDING = "one two three four five six seven eight\n"


class TruncationCheck:
    """Says which of one model's prompts need that second request, so that few do."""

    def __init__(self) -> None:
        self._whole = (0, 0)
        """The estimated and the counted tokens of the longest prompt that was found whole."""

    def is_due(self, estimated: int, counted: int, fingerprint: str | None) -> bool:
        longest, its_count = self._whole
        if estimated <= longest and counted * longest >= 0.9 * its_count * estimated:
            return False
        return fingerprint == _OLLAMA or _SMALLEST_CONTEXT <= counted < 0.6 * estimated

    def found_whole(self, estimated: int, counted: int) -> None:
        self._whole = max(self._whole, (estimated, counted))


def padded(request: dict[str, Any]) -> dict[str, Any]:
    """The request for one token, with more words in the message that a server drops first."""
    messages = list(request["messages"])
    first = next(n for n, message in enumerate(messages) if message["role"] != "system")
    content = messages[first]["content"]
    padding = _PADDING if isinstance(content, str) else [{"type": "text", "text": _PADDING}]
    messages[first] = {**messages[first], "content": padding + content}
    others = {key: value for key, value in request.items() if key != "max_completion_tokens"}
    return {**others, "messages": messages, "max_tokens": 1}
