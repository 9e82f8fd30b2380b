"""Reads a move from free text.

A wrong move corrupts results silently and a needless retry costs a few tokens, so every doubt
ends in None. Each pattern looks a bounded distance ahead, which keeps the time linear.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from agents.replies.boxes import box_pattern, without_text_commands
from agents.replies.thinking import NOT_JUST_MENTIONED, split_speech
from agents.replies.wording import DECORATION, DOUBT, RETRACTION, Mention

_REACH = 400
_EXPLICIT = re.compile(
    rf"""
      <(?P<tag>answer|move|action)>{NOT_JUST_MENTIONED}\s{{0,{_REACH}}}+
        (?P<tagged>(?:(?!</?(?P=tag)>).){{0,{_REACH}}}+) (?P<closed></(?P=tag)>)?
    | {box_pattern(_REACH)}
    | ["'](?:final_)?(?:answer|move|action)["']\s{{0,9}}:\s{{0,9}}
        (?:"(?P<field>[^"\n]{{0,{_REACH}}}+)"|(?P<bare>'[^'\n]{{0,{_REACH}}}+'|[\w.-]{{1,40}}))
    | (?:(?:^|(?<=[.!?]\ ))[\ \t>*_#`-]{{0,12}}(?:(?:my|the)\ )?|\b(?:my|final)\ )
        (?:(?:final|best|chosen|correct)\ )?(?:answer|move|action|choice|decision)
        (?:[\ *_]{{0,4}}[:\uff1a]|(?<=answer)\ is\b:?) [*_]{{0,4}}\s{{0,20}}
        (?=(?P<labelled>[^\n]{{0,{_REACH}}}))
    | (?<![a-z0-9_\]])\[(?P<bracketed>[^\[\]\n]{{1,{_REACH}}}+)\]
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_STOPS = ".!?\u3002" + DECORATION
_PAWN_OR_BISHOP = re.compile(r"bx[ac]\d", re.IGNORECASE)
_MOVE_NUMBER = re.compile(r"^\d+\.+\s*(?=[A-Za-z]|0-0)")
_COMMENTARY = re.compile(r"[.;!] | \(| [-\u2013\u2014] |,? because ")
_LIST_GAP = re.compile(r"\W*+(?:(?:and|or|\d+)\W++)?")


@dataclass(frozen=True, slots=True)
class Reading:
    """What a reply was read as."""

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
    if len(text) <= _REACH and text.strip(DECORATION) in legal:
        return Reading(text.strip(DECORATION))
    if text in legal:
        return Reading(text)
    found = list(_explicit_answers(text, legal))
    if answer := _last_answer(found):
        return _read_explicit(answer, found, legal)
    whole = _match(text, legal) if len(text) <= _REACH and not text.endswith("?") else None
    return Reading(whole or _move_in_prose(text, legal))


def _explicit_answers(text: str, legal: tuple[str, ...]) -> Iterator[re.Match[str]]:
    position = 0
    while found := _EXPLICIT.search(text, position):
        position = found.end()
        # A move's own name may hold brackets or a label.
        if found["labelled"] and _content(found).strip(DECORATION) in legal:
            position = found.end("labelled")
        yield found


def _last_answer(found: list[re.Match[str]]) -> re.Match[str] | None:
    """Brackets also quote and list moves, so they count last, and only where they are played."""
    if firm := [answer for answer in found if not answer["bracketed"]]:
        return firm[-1]
    for place, bracket in reversed(list(enumerate(found))):
        if place and _are_listed(found[place - 1], bracket):
            return None
        mention, ends_reply = Mention.at(bracket), bracket.end() == len(bracket.string)
        if mention.is_played or (ends_reply and mention.is_appended):
            return bracket
    return None


def _are_listed(first: re.Match[str], second: re.Match[str]) -> bool:
    adjacent = _LIST_GAP.fullmatch(first.string, first.end(), second.start())
    return bool(adjacent) and _content(first) != _content(second)


def _read_explicit(
    answer: re.Match[str], found: list[re.Match[str]], legal: tuple[str, ...]
) -> Reading:
    """The move in `answer`, unless what follows takes it back or puts another forward."""
    move = _explicit_move(answer, legal)
    rest = answer.string[max(answer.end(), answer.end("labelled")) :]
    rivals = {_content(later) for later in found if later.start() > answer.start()}
    if move is not None:
        rivals |= {m[0] for m in _mentions(legal).finditer(rest) if Mention.at(m).is_preferred}
        if RETRACTION.search(rest):
            return Reading(None)
    if any(_match(rival, legal) not in (None, move) for rival in rivals):
        return Reading(None)
    return Reading(move, _content(answer))


def _content(found: re.Match[str]) -> str:
    groups = found.group("tagged", "boxed", "field", "bare", "labelled", "bracketed")
    return next(group for group in groups if group is not None).strip()


def _explicit_move(found: re.Match[str], legal: tuple[str, ...]) -> str | None:
    answer = _content(found)
    if found["bracketed"] and Mention.at(found).is_doubted:
        return None
    move = _match(answer, legal)
    if move is None and found["labelled"]:
        head, *commentary = _COMMENTARY.split(answer, maxsplit=1)
        move = _match(head, legal)
        objections = (_mentions(legal), DOUBT, RETRACTION)
        if commentary and any(pattern.search(commentary[0]) for pattern in objections):
            return None
    if move and found["tag"] and not found["closed"]:
        # Without its closing tag, the answer may be the start of a longer move.
        return None if any(other != move and other.startswith(move) for other in legal) else move
    return move


def _match(answer: str, legal: tuple[str, ...]) -> str | None:
    """The move that `answer` spells: exactly, or else loosely if only one fits."""
    plain = without_text_commands(answer).strip(DECORATION)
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
    """Finds the moves' names as whole words, but not as an index such as `board[2]`."""
    names = "|".join(re.escape(move) for move in sorted(legal, key=len, reverse=True))
    return re.compile(rf"(?<![\w-])(?<!\d[.,])(?<![a-z\]]\[)(?:{names})(?![\w=-])", re.IGNORECASE)


def _move_in_prose(text: str, legal: tuple[str, ...]) -> str | None:
    """The only move that is named, if the reply commits to it and casts no doubt on it."""
    spellings, played_until = set(), None
    for found in _mentions(legal).finditer(text):
        mention = Mention.at(found)
        if mention.is_doubted:
            return None
        spellings.add(found[0])
        if mention.is_played:
            played_until = found.end()
    if played_until is None or RETRACTION.search(text[played_until:]):
        return None
    moves = {_match(spelling, legal) for spelling in spellings}
    return moves.pop() if len(moves) == 1 else None
