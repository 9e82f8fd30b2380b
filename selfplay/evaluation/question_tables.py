"""The rows of a question file that a spreadsheet or a data set's makers saved as CSV."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

TEXT_FIELDS, ANSWER_FIELDS = ("question", "problem"), ("answer", "correct")

_DELIMITERS = ",;\t"
_MOST_TITLE_ROWS = 10
_MMLU_HEADER = ["question", "a", "b", "c", "d", "answer"]
_WITH_COMMA = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:[. \u00a0\u202f]\d{3})+),\d+(?:[eE][-+]?\d+| ?%)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


class Table:
    """A CSV text, whose rows it gives by the names of their columns."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.line = 1
        """Where the row that was read last begins."""
        self._delimiter = ","

    def __iter__(self) -> Iterator[dict[str, str]]:
        self._delimiter, header, header_line = self._find_header()
        for line, cells in self._rows(self._delimiter):
            self.line = line
            if line <= header_line or [*map(field_name, cells)] == header:
                continue
            if any(cells[len(header) :]):
                raise ValueError("this row has more cells than the header")
            row = dict(zip(header, cells, strict=False))
            yield row | {name: self._number(row[name]) for name in ANSWER_FIELDS if name in row}

    def _rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(self._text), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1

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

    @cached_property
    def _has_decimal_commas(self) -> bool:
        cells = (cell for _, row in self._rows(self._delimiter) for cell in row)
        return any(map(_WITH_COMMA.fullmatch, cells))


def field_name(written: str) -> str:
    return written.strip().lower()


def _is_mmlu_row(cells: list[str]) -> bool:
    last = "".join(cells[len(_MMLU_HEADER) - 1 :])
    return last.upper() in ("A", "B", "C", "D") and cells[len(_MMLU_HEADER) - 1] == last
