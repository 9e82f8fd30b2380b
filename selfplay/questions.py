"""Question files, in the formats of GSM8K, MATH, AQuA-RAT and MMLU, and the grading of answers."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import math_verify

from agents import parse_move
from agents.thinking import without_thinking
from games import InputError

_LARGEST_FILE = 100 << 20
_LETTERED = re.compile(r"^[A-Z]\)\s*")


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    choices: tuple[str, ...]
    answer: str
    """With choices, the letter of the right one."""

    @property
    def prompt(self) -> str:
        listed = (
            f"{letter}) {c}" for letter, c in zip(ascii_uppercase, self.choices, strict=False)
        )
        wanted = "the letter of your answer" if self.choices else "your final answer"
        return "\n".join([self.text, *listed, f"\nReason, then put {wanted} in \\boxed{{}}."])

    def is_answered_by(self, reply: str) -> bool:
        if self.choices:
            return parse_move(reply, ascii_uppercase[: len(self.choices)]) == self.answer
        given = math_verify.parse(without_thinking(reply))
        return math_verify.verify(math_verify.parse(f"${self.answer}$"), given)


def read_questions(path: Path) -> list[Question]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than 100 MiB")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} as UTF-8 text: {error}") from error
    questions, line = [], 1
    try:
        for line, row in (_csv_rows if path.suffix.lower() == ".csv" else _json_rows)(text):  # noqa: B007
            questions.append(_question(json.loads(row) if isinstance(row, str) else row))
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {line}: {getattr(error, 'msg', error)}") from error
    if not questions:
        raise InputError(f"{path} has no questions")
    return questions


def _json_rows(text: str) -> Iterator[tuple[int, Any]]:
    return ((n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip())


def _csv_rows(text: str) -> Iterator[tuple[int, Any]]:
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.DictReader(io.StringIO(text.lstrip()), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(row.values()))


def _question(row: Any) -> Question:
    if not isinstance(row, dict):
        raise ValueError("each line must be one JSON object")
    if any(row.get(None, ())):
        raise ValueError("this row has more cells than the header")
    cells = {
        str(key).strip().lower(): value for key, value in row.items() if value not in (None, "")
    }
    text, answer = (
        cells.get("question", cells.get("problem")),
        cells.get("answer", cells.get("correct")),
    )
    if text is None or answer is None:
        raise ValueError("needs a question (or problem) and an answer (or correct)")
    lettered = [cells[letter] for letter in "abcdefghij" if letter in cells]
    choices = cells.get("choices", cells.get("options", lettered))
    choices = json.loads(choices) if isinstance(choices, str) else choices
    if not isinstance(choices, list) or len(choices) > len(ascii_uppercase):
        raise ValueError("the choices must be a list of at most 26")
    answer = str(answer).rpartition("####")[2].strip()
    if choices:
        letters = list(ascii_uppercase[: len(choices)])
        answer = (
            letters[int(answer)]
            if answer.isdecimal() and int(answer) < len(letters)
            else answer.upper()
        )
        if answer not in letters:
            raise ValueError(f"the answer {answer!r} is no choice's letter, or its number from 0")
    return Question(
        str(text).strip(), tuple(_LETTERED.sub("", str(c).strip()) for c in choices), answer
    )
