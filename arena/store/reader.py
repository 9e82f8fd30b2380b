"""Reads a run. It executes nothing from it and changes none of its records."""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from arena.records import Fault, Match, Outcome
from arena.store.encoding import Effort, branching_from, table_from, turns_from
from arena.store.redaction import without_secrets
from arena.store.schema import DATABASE, check_whole, format_version
from arena.store.selection import Selection
from arena.store.stored_specs import marked
from games import GameInfo, InputError

_Parameters = Sequence[object] | Mapping[str, object]

_SCHEDULE_ORDER = "ORDER BY game, deal, lineup, rotation, rollout, id"
_WHOLE_MATCHES = """
    SELECT game, deal, seed, lineup, rotation, rollout, outcome, fault, offender, returns, roles,
        sides, transcript
    FROM matches CROSS JOIN transcripts USING (id)"""


class Summary(NamedTuple):
    """A match without its turns: cheap enough to read by the million."""

    id: str
    game: str
    deal: int
    seed: int
    table: tuple[str, ...]
    rotation: int
    rollout: int
    step: int | None
    rated: bool
    outcome: Outcome
    offender: int | None
    returns: tuple[float, ...]
    roles: tuple[str, ...]
    sides: tuple[str | None, ...]
    efforts: tuple[Effort, ...]
    line: str

    @property
    def seats(self) -> tuple[str, ...]:
        return self.table[self.rotation :] + self.table[: self.rotation]


def open_run(folder: str | Path) -> "Run":
    """Open a run for reading, whether or not it is still being written."""
    folder = Path(folder).expanduser()
    if folder.name == DATABASE:
        folder = folder.parent
    if not (folder / DATABASE).is_file():
        raise InputError(f"{folder} is not a run: it has no {DATABASE}")
    address = f"{(folder / DATABASE).resolve().as_uri()}?mode=ro"
    try:
        database = sqlite3.connect(address, uri=True, timeout=30, check_same_thread=False)
        if not format_version(database, folder):
            raise InputError(f"{folder} is not a run: its {DATABASE} has no records")
        check_whole(database, folder)
    except sqlite3.Error as error:
        raise InputError(f"{folder / DATABASE} cannot be read: {error}") from error
    return Run(folder, database)


def last_change(folder: Path) -> float:
    """When a run was last written to, as a file time."""
    return max(map(_modified, (folder / DATABASE, folder / f"{DATABASE}-wal")))


@contextmanager
def decoding() -> Iterator[None]:
    """Reports a record that is not what a writer would have stored."""
    try:
        yield
    except InputError:
        raise
    except (zlib.error, ValueError, TypeError, LookupError, RecursionError) as error:
        raise InputError(f"a record in this run is damaged: {error!r}") from error


class Run:
    """A stored run, open for reading: its settings, matches, metrics and artefacts."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database
        self._hides_secrets = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @decoding()
    def settings(self) -> dict[str, Any]:
        """The settings of the command or recipe that made the run."""
        rows = self._rows("SELECT * FROM settings")
        return marked(self._shown({key: json.loads(value) for key, value in rows}))

    @decoding()
    def games(self) -> dict[str, GameInfo]:
        """Each game as it was when the run played it."""
        stored = (
            marked(json.loads(text))
            for (text,) in self._rows("SELECT info FROM games ORDER BY position")
        )
        return {
            info["spec"]: GameInfo(**{**info, "return_range": tuple(info["return_range"])})
            for info in stored
        }

    @decoding()
    def agents(self) -> dict[str, dict[str, Any]]:
        """Each agent's name and what identifies it, in the order of entry."""
        rows = self._rows("SELECT name, identity FROM agents ORDER BY position")
        return {name: self._shown(json.loads(identity)) for name, identity in rows}

    def matches(self) -> Iterator[Match]:
        """Every match, in schedule order."""
        # A page at a time: a query left open by a slow reader would keep a writer out.
        after: Sequence[object] = (-1,) * 6
        place = "game, deal, lineup, rotation, rollout, id"
        query = f"{_WHOLE_MATCHES} WHERE ({place}) > (?, ?, ?, ?, ?, ?) {_SCHEDULE_ORDER} LIMIT 64"
        while page := list(self._matches(query, *after)):
            with decoding():  # A match's id follows from its record.
                (after,) = self._rows(f"SELECT {place} FROM matches WHERE id = ?", [page[-1].id])
            yield from page

    def match(self, match_id: str) -> Match:
        """The match with this id, of which the first few characters are enough."""
        query = f"{_WHOLE_MATCHES} WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2"
        found = list(self._matches(query, match_id)) if match_id.isascii() else []
        if len(found) == 1 and found[0].id.startswith(match_id):
            return found[0]
        problem = "more than one match starts with" if len(found) > 1 else "no match has the id"
        raise InputError(f"in {self.folder}, {problem} {match_id[:40]!r}")

    def summaries(self, ids: Sequence[str] | None = None) -> Iterator[Summary]:
        """Every match, or those with these ids, without turns and in schedule order."""
        chosen = "" if ids is None else "WHERE id IN (SELECT value FROM json_each(?))"
        return self._summaries(
            f"{chosen} {_SCHEDULE_ORDER}", () if ids is None else [json.dumps(ids)]
        )

    def select(self, selection: Selection, skip: int = 0, limit: int = -1) -> list[Summary]:
        """The matches that fit, or a stretch of them, without turns and in schedule order."""
        condition, parameters = selection.where(self._game_specs(), self._agent_names())
        clauses = f"WHERE {condition} {_SCHEDULE_ORDER} LIMIT :limit OFFSET :skip"
        return list(self._summaries(clauses, {**parameters, "limit": limit, "skip": skip}))

    def count(self, selection: Selection) -> int:
        condition, parameters = selection.where(self._game_specs(), self._agent_names())
        return next(self._rows(f"SELECT count(*) FROM matches WHERE {condition}", parameters))[0]

    def ending(self, match_id: str) -> tuple[Outcome, Fault | None] | None:
        """A stored match's outcome, and its fault if it is void."""
        query = "SELECT outcome, fault FROM matches WHERE id = ?"
        return next(self._rows(query, [match_id]), None)

    def metrics(self) -> dict[str, dict[int, float]]:
        """Each metric's value by step, as in `metrics()["exploitability"][40]`."""
        curves: dict[str, dict[int, float]] = {}
        for name, step, value in self._rows("SELECT * FROM metrics ORDER BY name, step"):
            curves.setdefault(name, {})[step] = value
        return curves

    def artefacts(self, name: str, step: int | None = None) -> dict[int, Any]:
        """What training or evolution stored under `name`, by step: all of it, or that of one."""
        query = "SELECT step, value FROM artefacts WHERE name = ?1 AND IFNULL(step = ?2, 1)"
        with decoding():
            return {int(at): json.loads(v) for at, v in sorted(self._rows(query, [name, step]))}

    def artefact_names(self, prefix: str) -> list[str]:
        """In the order in which they were first stored."""
        query = "SELECT name FROM artefacts WHERE instr(name, ?) = 1 GROUP BY 1 ORDER BY min(rowid)"
        return [name for (name,) in self._rows(query, [prefix])]

    def artefact_steps(self, name: str) -> list[int]:
        query = "SELECT step FROM artefacts WHERE name = ? ORDER BY step"
        with decoding():
            return [int(step) for (step,) in self._rows(query, [name])]

    def _shown(self, value: Any) -> Any:
        """Earlier releases stored secrets, so they are taken out on reading too."""
        return without_secrets(value, self._game_specs()) if self._hides_secrets else value

    def _game_specs(self) -> list[str]:
        return [spec for (spec,) in self._rows("SELECT spec FROM games ORDER BY position")]

    def _agent_names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT name FROM agents ORDER BY position")]

    def _summaries(self, clauses: str, parameters: _Parameters) -> Iterator[Summary]:
        rows = self._rows(
            "SELECT id, game, deal, seed, lineup, rotation, rollout, step, rated, outcome, "
            f"offender, returns, roles, sides, effort, line FROM matches {clauses}",
            parameters,
        )
        # Asked after the query has begun, so that these cover whatever a writer adds meanwhile.
        games, names = self._game_specs(), self._agent_names()
        table = cache(lambda text: table_from(text, names))
        listed = cache(lambda text: tuple(json.loads(text)))
        efforts = cache(lambda text: tuple(Effort(*seat) for seat in json.loads(text)))
        with decoding():
            for row in rows:
                summary = Summary(
                    row[0], games[row[1]], row[2], row[3], table(row[4]), row[5], row[6], row[7],
                    row[8], row[9], row[10], listed(row[11]), listed(row[12]), listed(row[13]),
                    efforts(row[14]), row[15],
                )  # fmt: skip
                seats = len(summary.table)
                if len(summary.efforts) != seats or len(summary.returns) not in (0, seats):
                    raise ValueError(f"match {summary.id} does not have {seats} seats throughout")
                yield summary

    def _matches(self, query: str, *parameters: object) -> Iterator[Match]:
        rows = self._rows(query, parameters)
        games, names = self._game_specs(), self._agent_names()
        for game, deal, seed, lineup, rotation, rollout, outcome, fault, offender, *texts in rows:
            with decoding():
                returns, roles, sides = map(json.loads, texts[:3])
                transcript = json.loads(zlib.decompress(texts[3]))
                table, turns = table_from(lineup, names), turns_from(transcript["turns"])
                spec, prefix, reason = (
                    games[game],
                    tuple(transcript["prefix"]),
                    transcript["reason"],
                )
                branching = branching_from(transcript.get("branching"))
            yield Match(
                spec,
                deal,
                seed,
                table[rotation:] + table[:rotation],
                rotation,
                rollout,
                prefix,
                branching=branching,
                outcome=outcome,
                returns=tuple(returns),
                roles=tuple(roles),
                sides=tuple(sides),
                turns=turns,
                offender=offender,
                fault=fault,
                reason=without_secrets(reason) if fault else reason,
            )

    def _rows(self, query: str, parameters: _Parameters = ()) -> Iterator[Any]:
        return self._database.execute(query, parameters)


def _modified(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except FileNotFoundError:
        return 0.0
