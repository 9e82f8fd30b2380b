"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from datetime import timedelta
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column

from arena.reports.terminal import console, say
from arena.safe_text import printable

_SECONDS_BETWEEN_LINES = 15


class Meter:
    """A progress display on standard error, for a count of matches or steps."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        screen = console(stderr=True)
        self._bar = Progress(
            BarColumn(12),
            MofNCompleteColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            console=screen,
            disable=not screen.is_terminal,
            redirect_stdout=False,
            speed_estimate_period=300,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._line, self._next_line = "", 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        elif self._line:
            say(self._line, stderr=True)

    def show(self, done: int, total: int, detail: str) -> None:
        self._bar.update(self._task, completed=done, total=total, description=printable(detail))
        if self._bar.disable:
            left = self._bar.tasks[0].time_remaining
            ending = f", {timedelta(seconds=left)} left" if left else ""
            self._line = f"{done}/{total} {self._unit}{detail and f': {detail}'}{ending}"
            if time.monotonic() >= self._next_line:
                say(self._line, stderr=True)
                self._line, self._next_line = "", time.monotonic() + _SECONDS_BETWEEN_LINES
