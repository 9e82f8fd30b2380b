"""The one writer of a run. Each method stores all of what it is given, or none of it."""

import json
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from agents import Reply
from arena.engine.requests import Request
from arena.records import Match
from arena.safe_text import printable
from arena.store import encoding
from arena.store.addresses import are_same, without_addresses
from arena.store.encoding import to_json
from arena.store.reader import Run
from arena.store.redaction import credential_in, without_secrets
from arena.store.schema import (
    DATABASE,
    FORMAT_VERSION,
    STOP,
    TABLES,
    check_whole,
    damaged,
    format_version,
    migrate,
)
from games import GameInfo, InputError, Stopped

_NEVER_LINKS = (
    "settings.json", "writer.lock", "reserve.tmp", "context.txt", "context.tmp", "wandb.json",
    "mlflow.json",
)  # fmt: skip
"""Through a link, a run from someone else could have any file of the user's overwritten or read."""
_RESERVE_BYTES = 4 << 20
_ADVICE = "make room and run the same command again to continue"
_WRITE_FAILURES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)

_log = logging.getLogger("arena")


class RunWriter(Run):
    """A run, open for writing by this process alone.

    It holds a lock that dies with its process, and uses WAL only while it is open.
    """

    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder).expanduser()
        self._folder_lock = FileLock(folder / "writer.lock")
        self.thread_lock = threading.RLock()
        self._reserve = folder / "reserve.tmp"
        taken = [
            name
            for name in ("settings.json", "checkpoints", "final", "context.txt")
            if os.access(folder / name, os.F_OK)
        ]
        if taken and not (folder / DATABASE).exists():
            raise InputError(f"{folder} is not a run, and a run would overwrite its {taken[0]}")
        try:
            if link := next((name for name in _NEVER_LINKS if (folder / name).is_symlink()), None):
                raise InputError(f"{folder / link} is a link, which no run has there; remove it")
            folder.mkdir(parents=True, exist_ok=True)
            self._folder_lock.acquire(timeout=0.2)  # A viewer tries the lock for an instant.
            database = sqlite3.connect(folder / DATABASE, timeout=30, check_same_thread=False)
            try:
                version = format_version(database, folder)
                check_whole(database, folder)
                if not version and (folder / "settings.json").exists():
                    raise damaged(folder, "it has no records")
            except InputError:
                database.close()
                self._folder_lock.release()
                raise
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")
            # Ids scatter over their index, so each checkpoint rewrites much of it: keep them rare.
            database.execute("PRAGMA wal_autocheckpoint = 8000")
            database.execute("PRAGMA cache_size = -16000")
            # A replaced row may hold a secret that an earlier release stored.
            database.execute("PRAGMA secure_delete = ON")
            if not version:
                database.executescript(TABLES)
        except Timeout:
            raise InputError(f"another process is writing to {folder}") from None
        except (OSError, sqlite3.Error) as error:
            self._folder_lock.release()
            raise InputError(f"cannot write a run to {folder}: {error}") from error
        super().__init__(folder, database)
        self._has_written = False
        self._is_outdated = 0 < version < FORMAT_VERSION
        self._last_replies: dict[str, dict[object, str]] = {}
        """For each match in play, the JSON of each speaker's latest journalled reply."""
        self._number_entries()

    def __exit__(self, *failure: object) -> None:
        if self._has_written and isinstance(error := failure[1], Stopped | InputError):
            with suppress(Stopped, sqlite3.Error):  # The disk may be what is full.
                self.note_stop(str(error))
        self.close()

    def note_stop(self, message: str) -> None:
        """Keep what the user was told, until the next command writes."""
        self.add_artefact(STOP, 0, without_secrets(message))

    def close(self) -> None:
        with self.thread_lock:
            self._reserve.unlink(missing_ok=True)
            # A reader in mid-query or a full disk leaves the run in WAL mode, and whole.
            with suppress(sqlite3.OperationalError):
                self._database.execute("PRAGMA busy_timeout = 2000")
                self._database.execute("PRAGMA journal_mode = DELETE")
            super().close()
            self._folder_lock.release()

    def set_room_aside(self) -> None:
        """Reserve disk space, so that replies already paid for can be stored on a full disk."""
        try:
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))
        except OSError as error:
            self._reserve.unlink(missing_ok=True)
            raise Stopped(f"cannot write to {self.folder} ({error}); {_ADVICE}") from error

    def write(self, change: Callable[[sqlite3.Connection], object]) -> None:
        """Make a change in one transaction."""
        with self.thread_lock:
            try:
                if self._is_outdated:  # Only now, so that a refused command changes nothing.
                    migrate(self._database)
                    self._is_outdated = False
                with self._database:
                    if not self._has_written:
                        self._database.execute("DELETE FROM artefacts WHERE name = ?", [STOP])
                    change(self._database)
                self._has_written = True
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _WRITE_FAILURES:
                    raise
                self._reserve.unlink(missing_ok=True)
                with suppress(sqlite3.OperationalError), self._database:
                    migrate(self._database)
                    change(self._database)
                raise Stopped(f"cannot write to {self.folder} ({error}); {_ADVICE}") from error

    def read(self, query: str, *parameters: object) -> list[Any]:
        with self.thread_lock:
            return list(self._rows(query, parameters))

    def save_settings(self, settings: Mapping[str, Any]) -> None:
        """Store settings without their secrets."""
        rows = [(key, to_json(value)) for key, value in self._storable(settings).items()]
        self.write(lambda db: db.executemany("REPLACE INTO settings VALUES (?, ?)", rows))
        readable = json.dumps({**self.settings(), "agents": self.agents()}, indent=2)
        (self.folder / "settings.json").write_text(readable + "\n", encoding="utf-8")

    def agents_with_records(self) -> set[str]:
        """The agents that have a paid reply or a match that counts."""
        names = self._agent_names()
        lineups = self.read("SELECT DISTINCT lineup FROM matches WHERE outcome != 'void'")
        seated = {name for (text,) in lineups for name in encoding.table_from(text, names)}
        answered = "SELECT DISTINCT agent FROM replies WHERE request NOT LIKE 'charge %'"
        return seated | {name for (name,) in self.read(answered)}

    def check_command(self, command: str) -> None:
        if (stored := self.settings().get("command", command)) != command:
            raise InputError(f"{self.folder} holds a run of `{stored}`; choose another --out")

    def check_same_settings(self, settings: Mapping[str, Any], earlier: Mapping[str, Any]) -> None:
        """Refuse to continue a run with other `settings`. An address or a credential may change.

        `earlier` are those with which it was played, also where it has not stored their keys.
        """
        if not self.settings():
            return
        earlier = without_secrets(dict(earlier))
        for key, value in without_secrets(json.loads(to_json(settings))).items():
            before = earlier.get(key)
            if not are_same(without_addresses(before), without_addresses(value)):
                raise InputError(
                    f"{self.folder} was started with {key} = {before!r}, not {value!r}. "
                    "Use the same settings to continue it, or choose another --out."
                )

    def check_same_game(self, game: GameInfo) -> None:
        """Refuse a game that has changed since the run played it, or that cannot be stored."""
        self._check_storable(game)
        if (stored := self.games().get(game.spec, game)).version != game.version:
            raise InputError(
                f"{self.folder} played version {stored.version} of {game.spec}, and this is "
                f"version {game.version}; choose another --out"
            )

    def add_game(self, game: GameInfo) -> None:
        self._check_storable(game)
        row = (len(self._game_positions), game.spec, to_json(asdict(game)))
        self.write(lambda db: db.execute("INSERT OR IGNORE INTO games VALUES (?, ?, ?)", row))
        self._number_entries()

    def add_agent(self, name: str, identity: Mapping[str, Any]) -> None:
        """Enter an agent, in place of any other of its name.

        One that has played and only moved keeps its first address, by which it is still the same
        agent as in any copy of the run.
        """
        stored = self.agents()[name] if name in self._agent_positions else None
        given = self._storable(identity)
        moved = not are_same(stored, given) and are_same(*without_addresses([stored, given]))
        if moved and name in self.agents_with_records():
            notice = "Note: %s began at another address, and counts as the same agent."
            _log.warning(notice, printable(name))
            given = stored
        position = self._agent_positions.get(name, len(self._agent_positions))
        row = (position, name, to_json(given))
        self.write(lambda db: db.execute("REPLACE INTO agents VALUES (?, ?, ?)", row))
        self._number_entries()

    def add_matches(
        self, matches: Iterable[Match], step: int | None = None, rated: bool = True
    ) -> None:
        """Store matches, in place of any earlier ones with their ids."""
        rows, transcripts, settled = [], [], []
        for match in matches:
            # A given position favours one seat, and is no fair deal.
            match_id, counts = match.id, rated and not (match.prefix or match.branching)
            *result, transcript = encoding.stored_result(match)
            rows.append((match_id, *self._place(match), step, counts, match.seed, *result))
            transcripts.append((match_id, transcript))
            if match.outcome != "void":
                settled.append((match_id,))

        def change(database: sqlite3.Connection) -> None:
            database.executemany(f"REPLACE INTO matches VALUES ({','.join('?' * 17)})", rows)
            database.executemany("REPLACE INTO transcripts VALUES (?, ?)", transcripts)
            # The transcript has these replies now; the journal keeps what they cost.
            database.executemany("UPDATE replies SET reply = NULL WHERE match = ?", settled)

        with self.thread_lock:
            for match_id, _ in transcripts:
                self._last_replies.pop(match_id, None)
            self.write(change)

    def add_reply(self, request: Request, reply: Reply) -> None:
        """Journal a paid reply, which is kept until its match is stored."""
        usage, decision, text = reply.usage, request.decision, to_json(reply)
        assert usage is not None
        spent = (int(usage.input_tokens), int(usage.output_tokens), usage.cost)
        speaker = (decision.seat, request.answerer)
        with self.thread_lock:
            latest = self._last_replies.setdefault(decision.match_id, {})
            entry = encoding.journal_entry(text, latest.get(speaker))
            row = (decision.match_id, request.key, request.agent, *spent, entry)
            self.write(lambda db: db.execute("INSERT INTO replies VALUES (?,?,?,?,?,?,?)", row))
            if reply.prompt or reply.messages:
                latest[speaker] = text

    def add_spending(self, matches: Iterable[Match]) -> None:
        """Journal what was paid for these matches, in place of what the journal has of them."""
        rows = [
            (m.id, f"elsewhere {turn} {number}", m.seats[made.seat], *astuple(usage)[:3])
            for m in matches
            for turn, made in enumerate(m.turns)
            for number, attempt in enumerate(made.attempts)
            if (usage := attempt.reply.usage)
        ]

        def change(database: sqlite3.Connection) -> None:
            database.executemany("DELETE FROM replies WHERE match = ?", {row[:1] for row in rows})
            database.executemany("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, NULL)", rows)

        self.write(change)

    def add_metrics(self, step: int, values: Mapping[str, float]) -> None:
        rows = [(name, step, value) for name, value in values.items()]
        self.write(lambda db: db.executemany("REPLACE INTO metrics VALUES (?, ?, ?)", rows))

    def add_artefact(self, name: str, step: int, value: Any) -> None:
        row = (name, step, to_json(value))
        self.write(lambda db: db.execute("REPLACE INTO artefacts VALUES (?, ?, ?)", row))

    def drop_after(self, step: int) -> None:
        """Forget what training recorded after `step`."""

        def change(database: sqlite3.Connection) -> None:
            newer = "SELECT id FROM matches WHERE step > ?"
            database.execute(f"DELETE FROM transcripts WHERE id IN ({newer})", (step,))
            for table in ("matches", "metrics", "artefacts"):
                database.execute(f"DELETE FROM {table} WHERE step > ?", (step,))

        self.write(change)

    def _storable(self, value: Any) -> Any:
        return without_secrets(json.loads(to_json(value)), self._game_positions)

    def _check_storable(self, game: GameInfo) -> None:
        if game.spec not in self._game_positions and (option := credential_in(game.spec)):
            raise InputError(
                f"{game.name}: the option {option} looks like a credential, and a game's spec is "
                "its name in the run and in every report. Let the game read it from an "
                "environment variable, or rename the option if it is none."
            )

    def _number_entries(self) -> None:
        self._game_positions = {spec: at for at, spec in enumerate(self._game_specs())}
        self._agent_positions = {name: at for at, name in enumerate(self._agent_names())}

    def _place(self, match: Match) -> tuple[object, ...]:
        lineup = encoding.lineup(match.table, self._agent_positions)
        return self._game_positions[match.game], match.deal, lineup, match.rotation, match.rollout
