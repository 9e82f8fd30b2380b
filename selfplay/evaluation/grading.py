"""Whether a reply answers a question rightly. Its last answer counts, and there is no retry."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from agents import parse_move
from agents.replies.boxes import box_pattern
from agents.replies.thinking import without_thinking
from agents.replies.wording import DECORATION, RETRACTION
from selfplay.evaluation.math_answers import are_equal
from selfplay.evaluation.questions import Question, plain_number

_BOX = re.compile(box_pattern(), re.DOTALL)
_BETWEEN_PARTS = re.compile(r"(?:[\s$\\()\[\]*,;/&]|\b(?:and|or|q?quad|text)\b|[{}])*+(?:\w ?= ?)?")
_STATED = re.compile(r"\b(?:answer|correct (?:option|choice))[ *]{0,4}(?:is\b:?|:)", re.IGNORECASE)
_A_NUMBER, _BETWEEN_NUMBERS = r"-?\d+(?:[.,/]\d+)*+", r",? (?:or|and) |[,;] "
_NUMBERS = re.compile(rf"{_A_NUMBER}(?:(?:{_BETWEEN_NUMBERS}){_A_NUMBER})++(?=[.!]? *(?:\n|$)|\. )")
_LATEX_MARKUP = re.compile(r"\\(?:text\w*|math\w+)|\\[ ,;!()]|[{}$*`]")
_LETTER = re.compile(
    r"(?i:(?:option|choice) )?[(\[]?(?P<letter>[A-Za-z])"
    r"(?:[)\].:,!]|$|\s*\n| [-(\u2013\u2014]| (?:because|since|as|is (?:correct|right))\b)"
)
_FIRST_LETTER = re.compile(r"(?i:(?:both|either|options?|choices?) )*[(\[]?([A-Za-z])\b[)\]]?")
_JOINER = r"[ ,;/&+|()\[\]\\]|(?i:\b(?:and|or|also|maybe|perhaps|possibly|option|choice|q?quad)\b)"
_NEXT_LETTER = re.compile(
    rf"(?:{_JOINER})*+([A-Za-z])"
    r"(?= ?(?:[,;/&+|:!)\]\n]|\.(?!\w)|$)| (?:and|or|are|both|too|is also)\b)"
)
_ONLY_LETTERS = re.compile(rf"(?:(?:{_JOINER}|[-.\n])*+[A-Z]\b)++[\s.)\]]*")
_LABEL = re.compile(r"(?<![\w(])\(?([A-Z])\)")
_SEVERAL = "several"
"""What an answer names that has more than one letter. It is never right."""


def grade(questions: Sequence[Question], replies: Sequence[str]) -> list[bool]:
    right, to_compare = {}, {}
    for number, (question, reply) in enumerate(zip(questions, replies, strict=True)):
        text = without_thinking(reply)
        boxed, rest = _last_answer(text)
        if question.is_lettered:
            right[number] = _letter(question, boxed, rest) == question.answer
        elif boxed and _plain(boxed) == _plain(question.answer):
            right[number] = True
        else:
            given = rest if boxed is None else f"\\boxed{{{plain_number(boxed)}}}"
            to_compare[number] = (question.answer, given)
    right.update(zip(to_compare, are_equal(list(to_compare.values())), strict=True))
    return [right[number] for number in range(len(questions))]


def _last_answer(text: str) -> tuple[str | None, str]:
    """What is boxed or listed last; or else None, and the text to look in."""
    boxes = [(*box.span(), own) for box in _BOX.finditer(text) if (own := box["boxed"].strip())]
    if not boxes:
        return _listed_numbers(text), text
    start, end, content = boxes.pop()
    retraction = RETRACTION.search(text[end:])
    if retraction and _STATED.search(text, end + retraction.start()):
        rest = text[end + retraction.start() :]
        return _listed_numbers(rest), rest
    parts = [content]
    while boxes and _BETWEEN_PARTS.fullmatch(text, boxes[-1][1], start):
        start, _, content = boxes.pop()
        parts.insert(0, content)
    return ", ".join(dict.fromkeys(parts)), ""


def _listed_numbers(text: str) -> str | None:
    """Those that the last statement lists as its answer. math-verify would take one of them."""
    *before, stated = _STATED.split(text)
    listed = _NUMBERS.match(re.sub(r"[$*]", "", stated).lstrip()) if before else None
    return listed and ", ".join(dict.fromkeys(re.split(_BETWEEN_NUMBERS, listed[0])))


def _letter(question: Question, boxed: str | None, text: str) -> str | None:
    if boxed is not None:
        return _choice_named(question, boxed, is_boxed=True)
    for stated in reversed(_STATED.split(text)[1:]):
        if letter := _choice_named(question, stated):
            return letter
    last = _choice_named(question, text.strip().rpartition("\n")[2])
    return last if last == _SEVERAL else parse_move(text, _letters(question)) or last


def _choice_named(question: Question, answer: str, is_boxed: bool = False) -> str | None:
    """The letter that `answer` begins with, or that of the one choice that it spells out."""
    bare = _bare(answer)
    spelled = [
        letter
        for letter, choice in zip(ascii_uppercase, question.choices, strict=False)
        if choice and _plain(answer) in (_plain(choice), _plain(f"{letter} {choice}"))
    ]
    # A lone letter is a label even where a choice has it as its text, as a blood group does.
    if len(spelled) == 1 and not re.fullmatch("[A-Z]", bare):
        return spelled[0]
    if _names_several(question, bare, is_boxed):
        return _SEVERAL
    found = _LETTER.match(bare)
    return found["letter"].upper() if found else None


def _names_several(question: Question, answer: str, is_boxed: bool) -> bool:
    """Whether it begins with a list of letters, each perhaps with its choice's text."""
    if (first := _FIRST_LETTER.match(answer)) is None:
        return False
    letter, rest = first[1].upper(), answer[first.end() :]
    own_text = _bare(dict(zip(ascii_uppercase, question.choices, strict=False)).get(letter, ""))
    if own_text and (own := re.match(rf"[ .:(-]*{re.escape(own_text)}(?!\w)", rest)):
        rest = rest[own.end() :]
    named = _LABEL.findall(rest) if is_boxed else []
    if _ONLY_LETTERS.fullmatch(rest):
        named += re.findall(r"\b[A-Z]\b", rest)
    while following := _NEXT_LETTER.match(rest):
        named.append(following[1].upper())
        rest = rest[following.end() :]
    return any(other != letter and other in _letters(question) for other in named)


def _letters(question: Question) -> str:
    return ascii_uppercase[: len(question.choices) or None]


def _bare(answer: str) -> str:
    return _LATEX_MARKUP.sub("", answer).strip(DECORATION)


def _plain(answer: str) -> str:
    return " ".join(re.sub(r"\\text\w*\{([^{}]*)\}", r"\1", answer).strip(" \n$.").split())
