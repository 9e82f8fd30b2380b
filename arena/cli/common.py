"""What both commands share: exit statuses, and errors without tracebacks."""

import io
import logging
import sqlite3
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer

from arena.garbage_collection import rare_garbage_collection

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Command = Callable[..., None]

INCOMPLETE, BAD_INPUT = 1, 2


def make_app(description: str, commands: dict[str, Command]) -> typer.Typer:
    # Typer's own tracebacks can print local variables, and so keys.
    app = typer.Typer(
        help=description,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_shared_flags)
    for name, command in commands.items():
        app.command(name)(_with_exit_status(command))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("selfplay-arena"))
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


def _shared_flags(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def fail(message: str, status: int) -> NoReturn:
    from arena.reports.terminal import say

    say(f"{'Error' if status == BAD_INPUT else 'Stopped'}: {message}", "red", stderr=True)
    raise typer.Exit(status)


def _with_exit_status(command: Command) -> Command:
    @wraps(command)
    @rare_garbage_collection()
    def guarded(**arguments: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe may have a narrower encoding.
            sys.stdout.reconfigure(encoding="utf-8")
        for part in (logging.getLogger("arena"), logging.lastResort):  # It says where models run.
            if part:
                part.setLevel(logging.INFO)
        try:
            from games import InputError, Stopped

            try:
                command(**arguments)
            except InputError as error:
                fail(str(error), BAD_INPUT)
            except sqlite3.DatabaseError as error:
                fail(f"the run's database cannot be used: {error}", BAD_INPUT)
            except BrokenPipeError:
                raise
            except (Stopped, OSError) as error:
                fail(str(error), INCOMPLETE)
        except KeyboardInterrupt:
            resumable = " The same command continues it." if "out" in arguments else ""
            fail(f"interrupted.{resumable}", INCOMPLETE)

    return guarded
