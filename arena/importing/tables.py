"""Tables of results, as CSV or JSON, whose columns the user names."""

import csv
import json
import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from string import ascii_lowercase
from typing import Annotated, Any, Self, TextIO

from pydantic import BeforeValidator, model_validator

from arena.importing.results import Result, with_moves, without_moves
from arena.importing.source import Source, as_object, name_of
from arena.records import Match
from games.errors import unknown
from games.specs import Options

_SCORES = {"first_wins": 1.0, "second_wins": 0.0, "draw": 0.5, "void": None}

Row = Sequence[str]


def _plain(text: object) -> str:
    return " ".join(str(text).replace("\u200b", "").split()).casefold()


def _listed(given: Any) -> list[str]:
    return list(map(_plain, given.split(",") if isinstance(given, str) else given))


Listed = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Columns(Options):
    """How to read a table. Its keys are the flags of `arena import`."""

    players: Listed = ()
    result: str | None = None
    first_wins: Listed = ()
    second_wins: Listed = ()
    draw: Listed = ()
    void: Listed = ()
    game_column: str | None = None
    game: str | None = None
    moves: Listed = ()
    match: Listed = ()

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        values = [value for key in _SCORES for value in set(getattr(self, key))]
        if (self.players or self.result or values or self.moves) and not (
            len(set(self.players)) == len(self.players) == 2 and self.result and values
        ):
            raise ValueError("a table needs --players with two columns, --result and its values")
        if twice := [value for value in values if values.count(value) > 1]:
            raise ValueError(f"the result {twice[0]!r} is given two meanings")
        if self.game and self.game_column:
            raise ValueError("give either --game or --game-column")
        if len(self.moves) > 2 or (len(self.moves) == 2 and not self.match):
            raise ValueError("--moves takes one column, or with --match a row's and a column's")
        return self


class Table(Source):
    """A row for each match, or for each move if `match` names the columns that its rows share."""

    def __init__(self, path: Path, seed: int, columns: Columns, is_json: bool) -> None:
        super().__init__(path, seed)
        self._columns, self._is_json, self._game = columns, is_json, columns.game or "imported"
        self._scores = {v: score for key, score in _SCORES.items() for v in getattr(columns, key)}

    def read(self, file: TextIO) -> Iterator[Match]:
        columns = self._columns
        if not columns.players:
            for number, record in enumerate(self._records(file)):
                yield without_moves(self._scored(record), number, self.seed)
            return
        named = [*columns.players, _plain(columns.result)]
        named += [_plain(columns.game_column)] if columns.game_column else []
        wanted = [*named, *columns.match, *columns.moves]
        rows = self._json_rows(file, wanted) if self._is_json else self._csv_rows(file, wanted)
        shared = itemgetter(slice(len(named) + len(columns.match)))
        grouped = (list(own) for _, own in groupby(rows, shared))
        seen = set()
        for number, own in enumerate(grouped if columns.match else ([row] for row in rows)):
            if columns.match:
                if (key := tuple(shared(own[0])[len(named) :])) in seen:
                    raise ValueError(
                        f"the rows of match {', '.join(key)} lie apart, or differ in their "
                        "players or result"
                    )
                seen.add(key)
            result = self._result(own[0])
            if moves := self._moves(own):
                yield with_moves(result, number, self.seed, moves, bool(columns.match))
            else:
                yield without_moves(result, number, self.seed)

    def _result(self, row: Row) -> Result:
        if (value := row[2]) not in self._scores and (value := _plain(value)) not in self._scores:
            raise ValueError(
                f"the result {row[2][:40]!r} is none of those given. Add it to --first-wins, "
                "--second-wins, --draw or --void"
            )
        players = name_of(row[0], "a player's name"), name_of(row[1], "a player's name")
        game = row[3] if self._columns.game_column else self._game
        return Result(name_of(game, "a game's name"), players, self._scores[value])

    def _moves(self, rows: Sequence[Row]) -> list[str]:
        if len(self._columns.moves) == 2:
            return [_square(*row[-2:]) for row in rows]
        if self._columns.moves and not self._columns.match:
            return rows[0][-1].replace(",", " ").split()
        return [row[-1].strip() for row in rows if self._columns.moves]

    def _scored(self, record: dict[str, Any]) -> Result:
        """From a record in which each player's name is a key, and its score the value."""
        scores = {key: value for key, value in record.items() if type(value) in (int, float)}
        if (
            len(scores) != 2
            or min(scores.values()) < 0
            or not math.isclose(sum(scores.values()), 1)
        ):
            raise ValueError(
                "without --players and --result, a match must have just two numbers, which are "
                "its players' scores and add up to 1"
            )
        first, second = (name_of(name, "a player's name") for name in scores)
        column = self._columns.game_column
        game = _cells(record, [_plain(column)])[0] if column else self._game
        score = float(next(iter(scores.values())))
        return Result(name_of(game, "a game's name"), (first, second), score)

    def _records(self, file: TextIO) -> Iterator[dict[str, Any]]:
        is_list = file.read(4096).lstrip().startswith("[")
        file.seek(0)
        if not is_list:
            yield from self.json_lines(file)
            return
        self.place = "as JSON"
        for number, record in enumerate(json.load(file), start=1):
            self.place = f"match {number}"
            yield as_object(record)

    def _json_rows(self, file: TextIO, wanted: list[str]) -> Iterator[Row]:
        return (_cells(record, wanted) for record in self._records(file))

    def _csv_rows(self, file: TextIO, wanted: list[str]) -> Iterator[Row]:
        # The header is the first line with any of the columns: a title may stand above it.
        for above, line in enumerate(file, start=1):
            splits = {
                mark: list(map(_plain, next(csv.reader([line], delimiter=mark), [])))
                for mark in ",;\t|"
            }
            mark = max(splits, key=lambda mark: len(set(wanted) & set(splits[mark])))
            if (found := set(wanted) & set(splits[mark])) or above > 20:
                break
        else:
            found = set()
        if not found:
            raise ValueError(f"no header with the columns {', '.join(wanted)} was found")
        self.place, header = f"line {above}", splits[mark]
        pick = itemgetter(*_places(header, wanted))
        rows = csv.reader(file, delimiter=mark, skipinitialspace=True, strict=True)
        for row in rows:
            self.place = f"line {above + rows.line_num}"
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise ValueError(f"it has more cells than the header; quote any with {mark!r}")
            if "".join(row).strip():
                yield pick(row + [""] * (len(header) - len(row)))


def _places(header: list[str], wanted: list[str]) -> list[int]:
    for name in wanted:
        if name not in header:
            raise ValueError(str(unknown("column", name, header)))
        if header.count(name) > 1:
            raise ValueError(f"two columns are named {name!r}")
    return list(map(header.index, wanted))


def _cells(record: dict[str, Any], wanted: list[str]) -> list[str]:
    values = list(record.values())
    return [_text(values[at]) for at in _places(list(map(_plain, record)), wanted)]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, float):  # pandas writes the whole numbers of a column with gaps as 1.0.
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _square(row: str, column: str) -> str:
    """`b3`, for row 3 and column 2."""
    letters = {str(number): letter for number, letter in enumerate(ascii_lowercase, start=1)}
    return letters.get(column.strip(), f"{column} ") + row.strip()
