"""Tells the private part of a reply from the part that counts, and finds what is said aloud."""

import re

_THINKING_TAG = re.compile(
    r"[<\u25c1](/?)((?:\w{1,12}:)?(?:think|thinking|thought|reasoning|analysis|scratchpad))"
    r" ?[>\u25b7]|\[(/?)(THINK)\]",
    re.IGNORECASE,
)
# A tag that the reply only talks about, as in "I must use <say> tags", opens nothing.
NOT_JUST_MENTIONED = r"(?!`|\ tags?\b|\ ?(?:and|\.\.\.)\ ?</)"
_SAY_TAG = re.compile(rf"<say>{NOT_JUST_MENTIONED}|<(/)say>", re.IGNORECASE)
_CHANNEL, _FINAL_CHANNEL = "<|channel|>", "<|channel|>final<|message|>"


def without_thinking(reply: str) -> str:
    """Drop closed blocks, all before a lone closing tag and all after an unclosed opening tag."""
    if _CHANNEL in reply:
        _, final, rest = reply.rpartition(_FINAL_CHANNEL)
        reply = rest.partition("<|")[0] if final else ""
    kept: list[str] = []
    start, block = 0, None
    for tag in _THINKING_TAG.finditer(reply):
        closes, name = tag[1] or tag[3], (tag[2] or tag[4]).lower()
        if block is None and closes:
            kept, start = [], tag.end()
        elif block is None:
            kept.append(reply[start : tag.start()])
            block = name
        elif closes and name == block:
            start, block = tag.end(), None
    return "\n".join(kept if block else [*kept, reply[start:]])


def split_speech(reply: str) -> tuple[str | None, str]:
    """The last `<say>` message, None if there is none or it is unclosed; and the other text."""
    visible = without_thinking(reply)
    message, rest, start = None, [], 0
    opening: re.Match[str] | None = None
    for tag in _SAY_TAG.finditer(visible):
        if not tag[1]:
            # Only the nearest opening tag counts: an earlier one may be followed by thinking.
            message, opening = None, tag
        elif opening:
            message = visible[opening.end() : tag.start()].strip()
            rest.append(visible[start : opening.start()])
            start, opening = tag.end(), None
    return message, "\n".join([*rest, visible[start : opening.start() if opening else None]])
