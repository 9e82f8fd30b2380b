"""Whether a reply answers a question rightly. Its last answer counts, and there is no retry."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from agents import parse_move
from agents.replies.thinking import without_thinking
from agents.replies.wording import DECORATION, RETRACTION
from selfplay.evaluation.math_answers import are_equal
from selfplay.evaluation.questions import Question, plain_number

_BOX_OR_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox)\s?\{)|\\.|[{}]")
_BETWEEN_PARTS = re.compile(r"[\s$\\()]*+(?:,|and|or|, ?and|, ?or)[\s$\\()]*+(?:\w ?= ?)?")
_STATED = re.compile(r"\b(?:answer|correct (?:option|choice))[ *]{0,4}(?:is\b:?|:)", re.IGNORECASE)
_LATEX_MARKUP = re.compile(r"\\(?:text\w*|math\w+)|\\[ ,;!()]|[{}$*`]")
_LETTER = re.compile(
    r"(?i:(?:option|choice) )?[(\[]?(?P<letter>[A-Za-z])"
    r"(?:[)\].:,!]|$|\s*\n| [-(\u2013\u2014]| (?:because|since|as|is (?:correct|right))\b)"
)
_OTHER_LETTER = re.compile(r"(?:,|\bor|\band) \(?[A-Z](?:[).]|$)")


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
    """What is boxed last; or None and the text to look in, if no box stands."""
    boxes = _boxes(text)
    if not boxes:
        return None, text
    start, end, content = boxes.pop()
    retraction = RETRACTION.search(text[end:])
    if retraction and _STATED.search(text, end + retraction.start()):
        return None, text[end + retraction.start() :]
    parts = [content]
    while boxes and _BETWEEN_PARTS.fullmatch(text, boxes[-1][1], start):
        start, _, content = boxes.pop()
        parts.insert(0, content)
    return ", ".join(dict.fromkeys(parts)), ""


def _boxes(text: str) -> list[tuple[int, int, str]]:
    """The start, end and content of each box that is closed, and neither empty nor around one."""
    boxes: list[tuple[int, int, str]] = []
    openings: list[re.Match[str]] = []
    for mark in _BOX_OR_BRACE.finditer(text):
        if mark["box"] or mark[0] == "{":
            openings.append(mark)
        elif mark[0] == "}" and openings and (opening := openings.pop())["box"]:
            if boxes and boxes[-1][0] > opening.start():
                continue
            if content := text[opening.end() : mark.start()].strip():
                boxes.append((opening.start(), mark.end(), content))
    return boxes


def _letter(question: Question, boxed: str | None, text: str) -> str | None:
    if boxed is not None:
        return _choice_named(question, boxed)
    for stated in reversed(_STATED.split(text)[1:]):
        if letter := _choice_named(question, stated):
            return letter
    letters = ascii_uppercase[: len(question.choices) or None]
    return parse_move(text, letters) or _choice_named(question, text.strip().rpartition("\n")[2])


def _choice_named(question: Question, answer: str) -> str | None:
    """The letter that `answer` begins with, or that of the one choice that it spells out."""
    bare = _LATEX_MARKUP.sub("", answer).strip(DECORATION)
    spelled = [
        letter
        for letter, choice in zip(ascii_uppercase, question.choices, strict=False)
        if choice and _plain(answer) in (_plain(choice), _plain(f"{letter} {choice}"))
    ]
    # A lone letter is a label even where a choice has it as its text, as a blood group does.
    if len(spelled) == 1 and not re.fullmatch("[A-Z]", bare):
        return spelled[0]
    found = _LETTER.match(bare)
    if found is None or _OTHER_LETTER.match(bare[found.end("letter") :].lstrip(") ")):
        return None
    return found["letter"].upper()


def _plain(answer: str) -> str:
    return " ".join(re.sub(r"\\text\w*\{([^{}]*)\}", r"\1", answer).strip(" \n$.").split())
