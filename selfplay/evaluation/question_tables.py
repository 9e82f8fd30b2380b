"""The rows of a question file that a spreadsheet or a data set's makers saved as CSV."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

TEXT_FIELDS, ANSWER_FIELDS = ("question", "problem"), ("answer", "correct")

_DELIMITERS = ",;\t"
_MOST_TITLE_ROWS = 10
_MMLU_HEADER = ["question", "a", "b", "c", "d", "answer"]
_WITH_COMMA = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:[. \u00a0\u202f]\d{3})+),\d+(?:[eE][-+]?\d+| ?%)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_GROUPED = re.compile(r"\$?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_QUOTED = r' *"(?:[^"]|"")*+" *'
_SUMMARY = re.compile(
    r"(?:(?:grand |sub-?)?totals?|sum|average|mean|count|summe|gesamt|totale|somme|suma)\b"
    r"(?: \(.*\))?:?",
    re.IGNORECASE,
)


class Table:
    """A CSV text, whose rows it gives by the names of their columns."""

    def __init__(self, text: str) -> None:
        self._lines = list(io.StringIO(text))
        self._misquoted_lines: dict[str, set[int]] = {}
        self.line = 1
        """Where the row that was read last begins."""
        self._delimiter = ","

    def __iter__(self) -> Iterator[dict[str, str]]:
        self._delimiter, header, header_line = self._find_header()
        for line, cells in self._rows(self._delimiter):
            if line <= header_line or [*map(field_name, cells)] == header:
                continue
            self.line = line
            if self._delimiter != "\t" and line in self._misquoted(self._delimiter):
                raise ValueError(
                    'a cell that begins with " does not end with it, or seems to hold the rows '
                    'after it. Put the whole cell in quotes and write "" for each " in it, or '
                    "use JSON Lines"
                )
            if any(cells[len(header) :]):
                raise ValueError("this row has more cells than the header")
            row = dict(zip(header, cells, strict=False))
            answers = {name: self._number(row[name]) for name in ANSWER_FIELDS if name in row}
            for text in (row.get(name, "") for name in TEXT_FIELDS):
                if _SUMMARY.fullmatch(text) and not any(
                    map(str.isalpha, "".join(answers.values()))
                ):
                    raise ValueError(f"{text!r} sums up other rows and is no question; remove it")
            yield row | answers

    def _rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        # Spreadsheets quote the cells between tabs, but to most programs a quote there is text.
        has_quoting = delimiter != "\t" or not self._misquoted(delimiter)
        for lines, row in self._records(delimiter, has_quoting):
            if any(cells := [cell.strip() for cell in row]):
                yield lines.start + 1, cells

    def _records(self, delimiter: str, has_quoting: bool) -> Iterator[tuple[slice, list[str]]]:
        """Each row's lines and cells."""
        quoting: Any = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
        reader = csv.reader(
            self._lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting
        )
        start = 0
        try:
            for row in reader:
                yield slice(start, reader.line_num), row
                start = reader.line_num
        except csv.Error as error:
            self.line = start + 1
            raise ValueError(f"{error}; is a quote left open?") from error

    def _misquoted(self, delimiter: str) -> set[int]:
        """The first lines of the rows whose quotes the `csv` module would silently misread."""
        if delimiter not in self._misquoted_lines:
            self._misquoted_lines[delimiter] = {
                lines.start + 1
                for lines, row in self._records(delimiter, has_quoting=True)
                if not _is_one_row("".join(self._lines[lines]), len(row), delimiter)
            }
        return self._misquoted_lines[delimiter]

    def _find_header(self) -> tuple[str, list[str], int]:
        for delimiter in _DELIMITERS:
            first_rows = list(islice(self._rows(delimiter), _MOST_TITLE_ROWS))
            for line, cells in first_rows:
                names = [*map(field_name, cells)]
                if set(names) & set(TEXT_FIELDS) and set(names) & set(ANSWER_FIELDS):
                    if repeated := [name for name in names if name and names.count(name) > 1]:
                        self.line = line
                        raise ValueError(f"two columns are named {repeated[0]!r}")
                    return delimiter, names, line
            if first_rows and all(_is_mmlu_row(cells) for _, cells in first_rows):
                return delimiter, _MMLU_HEADER, 0
        raise ValueError(
            "needs a header with a question (or problem) and an answer (or correct), or else "
            "MMLU's six columns: a question, four choices and a letter"
        )

    def _number(self, cell: str) -> str:
        """With a decimal point, where the delimiter shows that a comma stands for one."""
        if cell.startswith("(") and cell.endswith(")") and self._is_amount(cell[1:-1]):
            raise ValueError(
                f"the answer {cell!r} may be a pair or a negative number; write a space after the "
                "comma, or a minus sign"
            )
        if self._delimiter == ",":
            if _WITH_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell):
                raise ValueError(
                    f"the answer {cell!r} may be one number or two; write a decimal point, or a "
                    "space after the comma"
                )
            return cell
        if _THOUSANDS.fullmatch(cell) and ("," in cell or self._has_decimal_commas):
            raise ValueError(
                f"the answer {cell!r} may be a decimal or in the thousands; add a 0 to a decimal, "
                "or write thousands without a separator"
            )
        return re.sub(r"[.\s]", "", cell).replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell

    def _is_amount(self, text: str) -> bool:
        """Whether a text with a comma would be one number in this table."""
        has_decimal_commas = self._delimiter == ";" or (
            self._delimiter == "\t" and self._has_decimal_commas
        )
        return bool(
            _GROUPED.fullmatch(text) or (has_decimal_commas and _WITH_COMMA.fullmatch(text))
        )

    @cached_property
    def _has_decimal_commas(self) -> bool:
        cells = (cell for _, row in self._rows(self._delimiter) for cell in row)
        return any(map(_WITH_COMMA.fullmatch, cells))


def field_name(written: str) -> str:
    return written.strip().lower()


def _is_one_row(written: str, width: int, delimiter: str) -> bool:
    """Whether its quotes enclose whole cells, and its lines would not each pass for a row."""
    cell = f'(?:{_QUOTED}|(?! *")[^{delimiter}\n]*)'
    if not re.fullmatch(f"{cell}(?:{delimiter}{cell})*+\n?", written):
        return False
    rows = [line.split(delimiter) for line in written.split("\n") if line.strip()]
    if len(rows) < 2 or any(len(row) != width for row in rows):
        return True
    # Prose has commas and semicolons too, but before a space or within brackets.
    *ends, last = (row[-1] for row in rows)
    return delimiter != "\t" and any(
        (end.startswith(" ") and not last.startswith(" "))
        or sum(map(end.count, "([{")) != sum(map(end.count, ")]}"))
        for end in ends
    )


def _is_mmlu_row(cells: list[str]) -> bool:
    last = "".join(cells[len(_MMLU_HEADER) - 1 :])
    return last.upper() in ("A", "B", "C", "D") and cells[len(_MMLU_HEADER) - 1] == last
