"""The tables of `run.db`. A record that the last release cannot read takes a new format version."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from games import InputError

DATABASE = "run.db"
FORMAT_VERSION = 2
STOP = "stop"
"""The artefact with the message with which the latest command stopped short."""
_LOG_HEADER, _FRAME_HEADER = 32, 24
"""Sizes in bytes in SQLite's write-ahead log."""

TABLES = f"""
BEGIN;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE games (position INTEGER PRIMARY KEY, spec TEXT NOT NULL UNIQUE, info TEXT NOT NULL);
CREATE TABLE agents (
    position INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, identity TEXT NOT NULL
);
CREATE TABLE matches (
    id TEXT NOT NULL UNIQUE,
    game INTEGER NOT NULL REFERENCES games,
    deal INTEGER NOT NULL,
    lineup TEXT NOT NULL,
    rotation INTEGER NOT NULL,
    rollout INTEGER NOT NULL,
    step INTEGER,
    rated INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    fault TEXT,
    offender INTEGER,
    returns TEXT NOT NULL,
    roles TEXT NOT NULL,
    sides TEXT NOT NULL,
    effort TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (game, deal, lineup, rotation, rollout, id)
) WITHOUT ROWID;
CREATE TABLE transcripts (id TEXT PRIMARY KEY, transcript BLOB NOT NULL);
CREATE TABLE replies (
    match TEXT NOT NULL,
    request TEXT NOT NULL,
    agent TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL,
    reply TEXT
);
CREATE INDEX replies_by_match ON replies (match, request);
CREATE TABLE metrics (
    name TEXT NOT NULL, step INTEGER NOT NULL, value REAL NOT NULL, PRIMARY KEY (name, step)
);
CREATE TABLE artefacts (
    name TEXT NOT NULL, step INTEGER NOT NULL, value TEXT NOT NULL, PRIMARY KEY (name, step)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def format_version(database: sqlite3.Connection, where: object) -> int:
    """The stored version; 0 for a database with no tables yet."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade selfplay-arena to open it."
        )
    return version


def migrate(database: sqlite3.Connection) -> None:
    """Bring a run of format 1 up to date. Its records are valid in format 2, and stay."""
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def check_whole(database: sqlite3.Connection, folder: Path) -> None:
    """Refuse a file that ends inside a page.

    SQLite notices when whole pages are missing, but reads the lost part of one as zeros.
    """
    file, (page_size,) = folder / DATABASE, database.execute("PRAGMA page_size").fetchone()
    size = file.stat().st_size
    whole_pages, rest = divmod(size, page_size)
    # A full disk or a writer at work can leave part of a page, which the log then has whole.
    if rest and not _is_logged(file, whole_pages + 1, page_size) and file.stat().st_size == size:
        raise damaged(folder, "it is cut short")


def damaged(folder: Path, how: str) -> InputError:
    return InputError(f"{folder / DATABASE} is damaged: {how}. Copy the run again from its source.")


def _is_logged(file: Path, page: int, page_size: int) -> bool:
    with suppress(FileNotFoundError), Path(f"{file}-wal").open("rb") as log:
        log.seek(_LOG_HEADER)
        while frame := log.read(_FRAME_HEADER + page_size):
            if int.from_bytes(frame[:4]) == page:
                return True
    return False
