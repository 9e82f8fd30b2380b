"""The tables of `run.db`. Changing them takes a new format version and a migration."""

import sqlite3

from games import InputError

DATABASE = "run.db"
FORMAT_VERSION = 1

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
