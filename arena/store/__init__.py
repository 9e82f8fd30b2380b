"""A run on disk. docs/run-format.md describes the tables."""

from arena.store.reader import Run, open_run
from arena.store.writer import RunWriter

__all__ = ["Run", "RunWriter", "open_run"]
