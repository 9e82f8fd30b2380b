"""Question files, in the formats of GSM8K, MATH, AQuA-RAT and MMLU."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from games import InputError
from selfplay.evaluation.question_tables import ANSWER_FIELDS, TEXT_FIELDS, Table, field_name

_LARGEST_FILE = 100 << 20
_LETTERED = re.compile(r"^[A-Z]\)\s*")
_CHOICE_FIELD = re.compile(r"(?:(?:option|choice|answer)[ _-]?|op)([a-z]|1?\d)|([a-j])")
# pandas writes an empty cell as NaN.
_JSON_CONSTANTS = {"NaN": None, "Infinity": "\\infty", "-Infinity": "-\\infty"}
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")
_THOUSANDS_GAP = re.compile(r"(?<=\d)(?:\s|\\,|\{,\})(?=\d{3}(?!\d))")
_SPREADSHEET_ERROR = re.compile(r"#[^a-z\s#]{3,}[!?]|#N/[AD]|#NV|Err:\d{3}|#{5,}")
_PLACEHOLDER = re.compile(r"(?i:n/a)|NA|NaN|nan|NULL|<NA>|\\N|TBD|TODO|[-?\u2013\u2014]+")
_AMOUNT = r"[$\u20ac\u00a3]? ?\d[\d. ]*[%\u20ac]?"
_MAYBE_NEGATIVE = re.compile(rf"\$? ?\( ?{_AMOUNT} ?\)|{_AMOUNT}-")


@dataclass(frozen=True, slots=True)
class Question:
    """A question and its right answer."""

    text: str
    choices: tuple[str, ...]
    """An empty one is not shown, and the others keep their letters."""
    answer: str
    """With choices, the letter of the right one."""

    @property
    def is_lettered(self) -> bool:
        """Whether the answer is a choice's letter, even if the text itself lists the choices."""
        label = rf"(?<!\w){re.escape(self.answer)}[).:]"
        return bool(self.choices or (_is_letter(self.answer) and re.search(label, self.text)))

    @property
    def prompt(self) -> str:
        lettered = zip(ascii_uppercase, self.choices, strict=False)
        listed = (f"{letter}) {choice}" for letter, choice in lettered if choice)
        wanted = "the letter of your answer" if self.choices else "your final answer"
        return "\n".join([self.text, *listed, f"\nReason, then put {wanted} in \\boxed{{}}."])


def plain_number(answer: str) -> str:
    """A number in plain digits. In LaTeX a gap is a product, and `e` is Euler's number."""
    number = _THOUSANDS_GAP.sub("", answer).replace("\u2212", "-")
    return f"{Decimal(number):f}" if _NUMBER.fullmatch(number) else answer


class _JsonLines:
    """The objects of a JSON Lines text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.line = 1

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for line, written in enumerate(self._text.split("\n"), start=1):
            self.line = line
            if written.strip():
                try:
                    row = json.loads(written, parse_constant=_JSON_CONSTANTS.get)
                except json.JSONDecodeError as error:
                    raise ValueError(f"each line must be one JSON object ({error.msg})") from None
                if not isinstance(row, dict):
                    raise ValueError("each line must be one JSON object")
                yield {field_name(name): value for name, value in row.items()}


def check_answers_questions(model: str, is_fitted: bool, has_roles: bool) -> None:
    if is_fitted:
        raise InputError(
            f"{model} is a table of its games' prompts, as the recipe rae_table trains, so "
            "its answers to questions would mean nothing. The recipe rae trains a language model."
        )
    if has_roles:
        raise InputError("a checkpoint with an adapter for each role has none for questions")


def read_questions(path: Path) -> list[Question]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than 100 MiB")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} as UTF-8 text: {error}") from error
    rows = Table(text) if path.suffix.lower() in (".csv", ".tsv") else _JsonLines(text)
    try:
        questions = [_question(row) for row in rows] if text.strip() else []
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {rows.line}: {error}") from error
    except RecursionError:
        raise InputError(f"{path}, line {rows.line}: its JSON is nested too deeply") from None
    if not questions:
        raise InputError(f"{path} has no questions")
    return questions


def _question(row: dict[str, Any]) -> Question:
    cells = {name: value for name, value in row.items() if _as_text(value)}
    text, given = (
        next((cells[name] for name in names if name in cells), None)
        for names in (TEXT_FIELDS, ANSWER_FIELDS)
    )
    if text is None or given is None:
        raise ValueError("needs a question (or problem) and an answer (or correct)")
    if isinstance(given, dict) or (isinstance(given, list) and str in map(type, given)):
        raise ValueError("the answer must be one text or number")
    answer = plain_number(str(given).rpartition("####")[2].strip())
    if not answer:
        raise ValueError("no answer follows ####")
    choices, numbered = _choices(row)
    if error := next(
        filter(_SPREADSHEET_ERROR.fullmatch, map(_as_text, (text, given, *choices))), None
    ):
        raise ValueError(
            f"{error} is a spreadsheet's error; if it is meant, write \\text{{{error}}}"
        )
    if choices:
        if not _is_position(given, row.get("choices")):
            _check_no_other_choice(answer, choices)
        return Question(_as_text(text), choices, _right_letter(answer, choices, numbered))
    _check_open_answer(answer)
    unread = [name for name in cells if name not in (*TEXT_FIELDS, *ANSWER_FIELDS)]
    may_hold_choices = len(unread) > 1 or any(isinstance(cells[n], list | dict) for n in unread)
    if answer in tuple("ABCDE") and may_hold_choices and not re.search(rf"\b{answer}\b", str(text)):
        raise ValueError(
            f"the answer is the letter {answer}, but no choices were found among "
            f"{', '.join(unread)}; name them choices, or A, B and so on"
        )
    return Question(_as_text(text), (), answer)


def _check_open_answer(answer: str) -> None:
    if _PLACEHOLDER.fullmatch(answer):
        raise ValueError(
            f"{answer!r} stands for a missing answer; if it is meant, write \\text{{{answer}}}"
        )
    if _MAYBE_NEGATIVE.fullmatch(answer):
        raise ValueError(
            f"the answer {answer!r} may be negative, as in accounts; write the number alone, "
            "after a minus sign if it has one"
        )


def _is_position(answer: Any, choices: Any) -> bool:
    """Whether JSON's types tell an answer from the choices' texts, as they do in MMLU."""
    has_texts = isinstance(choices, list) and all(isinstance(each, str | None) for each in choices)
    return has_texts and not isinstance(answer, str)


def _check_no_other_choice(answer: str, choices: tuple[str, ...]) -> None:
    if not (number := answer.removesuffix(".0")).isdecimal():
        return
    for place, choice in enumerate(choices):
        if re.fullmatch(rf"\$?{number}(?:[.,]0+)?(?: ?%| \D+)?", choice) and place != int(number):
            raise ValueError(
                f"the answer {number} may be a position or the text of choice "
                f"{ascii_uppercase[place]}; give its letter"
            )


def _choices(row: dict[str, Any]) -> tuple[tuple[str, ...], bool]:
    """The choices, and whether they came from columns that are numbered from 1."""
    listed = next((row[name] for name in ("choices", "options") if _as_text(row.get(name))), None)
    numbered = False
    if listed is None:
        listed, numbered = _choice_columns(row)
    elif isinstance(listed, str):
        try:
            listed = json.loads(listed)
        except ValueError:
            raise ValueError(
                f'the choices {listed[:80]!r} are no JSON list, such as ["Rome", "Oslo"]'
            ) from None
    if not isinstance(listed, list) or len(listed) > len(ascii_uppercase):
        raise ValueError("the choices must be a list of at most 26")
    if any(isinstance(choice, dict) for choice in listed):
        raise ValueError("each choice must be a text or a number")
    choices = [_LETTERED.sub("", _as_text(choice)) for choice in listed]
    while choices and not choices[-1]:
        choices.pop()
    return tuple(choices), numbered


def _choice_columns(row: dict[str, Any]) -> tuple[list[Any], bool]:
    matches = filter(None, map(_CHOICE_FIELD.fullmatch, row))
    columns = {found[1] or found[2]: row[found[0]] for found in matches}
    numbered = "1" in columns and "0" not in columns
    if "0" in columns or numbered:
        labels = [str(numbered + place) for place in range(len(ascii_uppercase))]
    else:
        labels = list(ascii_uppercase.lower())
    return [columns.get(label) for label in labels], numbered


def _right_letter(answer: str, choices: tuple[str, ...], numbered: bool) -> str:
    answer = answer.removesuffix(".0")
    letter = answer.strip("().").upper()
    if answer.isdecimal() and numbered:
        raise ValueError(f"the answer {answer} may count the choices from 0 or 1; give its letter")
    if answer.isdecimal() and int(answer) < len(choices):
        letter = ascii_uppercase[int(answer)]
    if not _is_letter(letter) or letter not in ascii_uppercase[: len(choices)]:
        raise ValueError(f"the answer {answer!r} is no choice's letter, or its number from 0")
    if not choices[ascii_uppercase.index(letter)]:
        raise ValueError(f"the answer is choice {letter}, which is empty")
    return letter


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text in ascii_uppercase


def _as_text(value: Any) -> str:
    return "" if value is None else str(value).strip()
