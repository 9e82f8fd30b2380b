"""Reads a move from free text.

A wrong move corrupts results silently and a needless retry costs a few tokens, so every doubt
ends in None. Each pattern looks a bounded distance ahead, which keeps the time linear.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from agents.thinking import split_speech

_REACH = 400
_EXPLICIT = re.compile(
    rf"""
      <(?P<tag>answer|move|action)>\s{{0,{_REACH}}}+
        (?P<tagged>(?:(?!</?(?P=tag)>).){{0,{_REACH}}}+) (?P<closed></(?P=tag)>)?
    | \\boxed\s?\{{ (?P<boxed>(?:[^{{}}]|\{{[^{{}}]{{0,{_REACH}}}+\}}){{0,{_REACH}}}+) \}}
    | ["'](?:final_)?(?:answer|move|action)["']\s{{0,9}}:\s{{0,9}}
        (?:"(?P<field>[^"\n]{{0,{_REACH}}}+)"|(?P<bare>'[^'\n]{{0,{_REACH}}}+'|[\w.-]{{1,40}}))
    | (?:(?:^|(?<=[.!?]\ ))[\ \t>*_#`-]{{0,12}}(?:(?:my|the|best|chosen)\ )?|\b(?:my|final)\ )
        (?:final\ )?(?:answer|move|action|choice|decision)
        (?:[\ *_]{{0,4}}[:\uff1a]|(?<=answer)\ is\b:?) [*_]{{0,4}}\s{{0,20}}
        (?=(?P<labelled>[^\n]{{0,{_REACH}}}))
    | \[(?P<bracketed>[^\[\]\n]{{1,{_REACH}}}+)\]
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|texttt|mathrm|mathbf)\s?\{([^{}]*)\}")
_DECORATION = " \t\r\n*_`$\"'\u201c\u201d\u2018\u2019"
_MOVE_NUMBER = re.compile(r"^\d+\.+\s*(?=[A-Za-z]|0-0)")
_COMMENTARY = re.compile(r"[.;!] | \(| [-\u2013\u2014] |,? because ")
_SENTENCE_END = re.compile(r"[.!;\n]\s|\n")
_DOUBT = re.compile(
    r"n['\u2019]t\b|\?|\b(?:not|no|never|cannot|neither|nor|avoid\w*|instead|rather|without|except"
    r"|against|bad|worse|worst|wrong|mistake|blunder|loses?|risky|refuse|if|unless|or|maybe|could"
    r"|might|they|their|opponent\w*)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Reading:
    move: str | None
    answer: str | None = None
    """The explicit answer that was given, legal or not."""


def parse_move(reply: str, legal_moves: Sequence[str]) -> str | None:
    """The legal move that `reply` commits to, or None."""
    return read_move(reply, tuple(legal_moves)).move


def read_move(reply: str, legal: tuple[str, ...]) -> Reading:
    text = split_speech(reply or "")[1].strip()
    if not legal or not text:
        return Reading(None)
    if len(text) <= _REACH and text.strip(_DECORATION) in legal:
        return Reading(text.strip(_DECORATION))
    if text in legal:
        return Reading(text)
    if found := _last_explicit(text, legal):
        return Reading(_explicit_move(found, legal), _content(found))
    whole = _match(text, legal) if len(text) <= _REACH and not text.endswith("?") else None
    return Reading(whole or _move_in_prose(text, legal))


def _last_explicit(text: str, legal: tuple[str, ...]) -> re.Match[str] | None:
    last, position = None, 0
    while found := _EXPLICIT.search(text, position):
        position = found.end()
        # A move's own name may hold brackets or a label.
        if found["labelled"] and _content(found).strip(_DECORATION) in legal:
            position = found.end("labelled")
        last = found
    return last


def _content(found: re.Match[str]) -> str:
    groups = found.group("tagged", "boxed", "field", "bare", "labelled", "bracketed")
    return next(group for group in groups if group is not None).strip()


def _explicit_move(found: re.Match[str], legal: tuple[str, ...]) -> str | None:
    answer = _content(found)
    if found["bracketed"]:
        before = _SENTENCE_END.split(found.string[max(0, found.start() - 20) : found.start()])[-1]
        if _DOUBT.search(before):
            return None
    move = _match(answer, legal)
    if move is None and found["labelled"]:
        head, *commentary = _COMMENTARY.split(answer, maxsplit=1)
        move = _match(head, legal)
        if commentary and (_mentions(legal).search(commentary[0]) or _DOUBT.search(commentary[0])):
            return None
    if move and found["tag"] and not found["closed"]:
        # Without its closing tag, the answer may be the start of a longer move.
        return None if any(other != move and other.startswith(move) for other in legal) else move
    return move


def _match(answer: str, legal: tuple[str, ...]) -> str | None:
    """The move that `answer` spells: exactly, or else loosely if only one fits."""
    plain = _LATEX_TEXT.sub(r"\1", answer).strip(_DECORATION)
    bare = _MOVE_NUMBER.sub("", plain.rstrip(".!?\u3002" + _DECORATION))
    if exact := next((form for form in (answer, plain, bare) if form in legal), None):
        return exact
    loosenings: tuple[Callable[[str], str], ...] = (_notation, lambda m: _notation(m).casefold())
    for loosen in loosenings:
        wanted = loosen(bare)
        if fits := [move for move in legal if wanted and loosen(move) == wanted]:
            return fits[0] if len(fits) == 1 else None
    if len(bare) > 2 and bare[0] + bare[-1] in ("[]", "()", "<>"):
        return _match(bare[1:-1], legal)
    return None


def _notation(move: str) -> str:
    """Without check signs, and with one spelling of castling, promotion and gaps."""
    move = move.rstrip("+#")
    if move in ("0-0", "0-0-0"):
        return move.replace("0", "O")
    return re.sub(r"[\s,_]+", " ", re.sub(r"(?<=[18])=(?=[A-Za-z]$)", "", move))


@lru_cache(maxsize=256)
def _mentions(legal: tuple[str, ...]) -> re.Pattern[str]:
    names = "|".join(re.escape(move) for move in sorted(legal, key=len, reverse=True))
    return re.compile(rf"(?<![\w-])(?<!\d[.,])(?:{names})(?![\w=-])", re.IGNORECASE)


def _move_in_prose(text: str, legal: tuple[str, ...]) -> str | None:
    """The only move that is named, if nothing in its sentence casts doubt on it."""
    spelling = None
    for mention in _mentions(legal).finditer(text):
        before = _SENTENCE_END.split(text[max(0, mention.start() - 80) : mention.start()])[-1]
        after = _SENTENCE_END.split(text[mention.end() : mention.end() + 80])[0]
        continues = re.match(r"(?:[ ,.]| and )+\d", after)
        if continues or _DOUBT.search(f"{before} {after}"):
            return None
        if spelling not in (None, mention[0]) and (
            _match(mention[0], legal) != _match(spelling or "", legal)
        ):
            return None
        spelling = mention[0]
    return _match(spelling, legal) if spelling else None
