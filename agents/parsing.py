"""Reads a move from free text.

A wrong move corrupts results silently and a needless retry costs a few tokens, so every doubt
ends in None. Each pattern looks a bounded distance ahead, which keeps the time linear.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from agents.thinking import NOT_JUST_MENTIONED, split_speech

_REACH = 400
_EXPLICIT = re.compile(
    rf"""
      <(?P<tag>answer|move|action)>{NOT_JUST_MENTIONED}\s{{0,{_REACH}}}+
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
_LATEX_TEXT = re.compile(r"\\(?:boxed|text|textbf|texttt|mathrm|mathbf)\s?\{([^{}]*)\}")
_DECORATION = " \t\r\n*_`$\"'\u201c\u201d\u2018\u2019"
_STOPS = ".!?\u3002" + _DECORATION
_PAWN_OR_BISHOP = re.compile(r"bx[ac]\d", re.IGNORECASE)
_MOVE_NUMBER = re.compile(r"^\d+\.+\s*(?=[A-Za-z]|0-0)")
_COMMENTARY = re.compile(r"[.;!] | \(| [-\u2013\u2014] |,? because ")
_SENTENCE_END = re.compile(r"[.!;\n]\s")
_LINE_START = re.compile(r"(?:^|[\n:\uff1a])[\s*_`\"']*$")
_COMMITMENT = re.compile(
    r"\b(?:I|I['\u2019]ll|I will|I shall|I(?: am|['\u2019]m) going to|let['\u2019]s"
    r"|(?:play|choose|pick|select|take|go with|go for|castle with|move is|choice is)"
    r"(?: to| at| on| in)?(?: column| cell)?)$",
    re.IGNORECASE,
)
_CONTINUATION = re.compile(r"(?:[ ,.]| and )+\d| (?:the|my|a|in a|whether)\b")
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
    if answers := list(_explicit_answers(text, legal)):
        return _read_explicit(answers, legal)
    whole = _match(text, legal) if len(text) <= _REACH and not text.endswith("?") else None
    return Reading(whole or _move_in_prose(text, legal))


def _explicit_answers(text: str, legal: tuple[str, ...]) -> Iterator[re.Match[str]]:
    position = 0
    while found := _EXPLICIT.search(text, position):
        position = found.end()
        # A move's own name may hold brackets or a label.
        if found["labelled"] and _content(found).strip(_DECORATION) in legal:
            position = found.end("labelled")
        yield found


def _read_explicit(answers: list[re.Match[str]], legal: tuple[str, ...]) -> Reading:
    """The last answer. Brackets have other uses, so they only cast doubt on a firmer one."""
    firm = next((found for found in reversed(answers) if not found["bracketed"]), answers[-1])
    move = _explicit_move(firm, legal)
    later = (_match(_content(found), legal) for found in answers if found.start() > firm.start())
    if any(other not in (None, move) for other in later):
        return Reading(None)
    return Reading(move, _content(firm))


def _content(found: re.Match[str]) -> str:
    groups = found.group("tagged", "boxed", "field", "bare", "labelled", "bracketed")
    return next(group for group in groups if group is not None).strip()


def _explicit_move(found: re.Match[str], legal: tuple[str, ...]) -> str | None:
    answer = _content(found)
    if found["bracketed"] and _DOUBT.search(" ".join(_sentence_around(found, 20))):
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
    bare = _MOVE_NUMBER.sub("", plain.rstrip(_STOPS))
    if exact := next((form for form in (answer, plain, bare) if form in legal), None):
        return exact
    loosenings: tuple[Callable[[str], str], ...] = (_notation, _any_case)
    for loosen in loosenings:
        wanted = loosen(bare)
        if fits := [move for move in legal if wanted and loosen(move) == wanted]:
            return fits[0] if len(fits) == 1 else None
    if len(bare) > 2 and bare[0] + bare[-1] in ("[]", "()", "<>"):
        return _match(bare[1:-1], legal)
    return None


def _notation(move: str) -> str:
    """Without check signs, and with one spelling of castling, promotion, seats and gaps."""
    move = move.rstrip("+#")
    if move in ("0-0", "0-0-0"):
        return move.replace("0", "O")
    move = re.sub(r"(?i)(?<=[18])=(?=[a-z]$)|\bplayers? (?=\d)|\band (?=\d|player)", "", move)
    return re.sub(r"[\s,_]+", " ", move)


def _any_case(move: str) -> str:
    """But for the one letter whose case makes it another piece's move."""
    plain = _notation(move)
    return plain if _PAWN_OR_BISHOP.match(plain) else plain.casefold()


@lru_cache(maxsize=256)
def _mentions(legal: tuple[str, ...]) -> re.Pattern[str]:
    names = "|".join(re.escape(move) for move in sorted(legal, key=len, reverse=True))
    return re.compile(rf"(?<![\w-])(?<!\d[.,])(?:{names})(?![\w=-])", re.IGNORECASE)


def _move_in_prose(text: str, legal: tuple[str, ...]) -> str | None:
    """The only move that is named, if the reply commits to it and casts no doubt on it."""
    spellings, committed = set(), False
    for mention in _mentions(legal).finditer(text):
        before, after = _sentence_around(mention, 80)
        if _CONTINUATION.match(after) or _DOUBT.search(f"{before} {after}"):
            return None
        spellings.add(mention[0])
        alone = _LINE_START.search(before) and not after.partition("\n")[0].strip(_STOPS)
        committed = committed or bool(alone or _COMMITMENT.search(before.rstrip(_DECORATION)))
    moves = {_match(spelling, legal) for spelling in spellings}
    return moves.pop() if committed and len(moves) == 1 else None


def _sentence_around(found: re.Match[str], reach: int) -> tuple[str, str]:
    before = found.string[max(0, found.start() - reach) : found.start()]
    after = found.string[found.end() : found.end() + 80]
    return _SENTENCE_END.split(before)[-1], _SENTENCE_END.split(after)[0]
