"""Reads what a run has kept of the command that made it, in order to continue it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from arena.store.reader import Run, open_run
from arena.store.schema import DATABASE
from games import InputError
from games.specs import OptionsT, validate


def holds_a_run(folder: str | Path) -> bool:
    return (Path(folder).expanduser() / DATABASE).is_file()


@contextmanager
def open_run_of(command: str, folder: str | Path) -> Iterator[Run]:
    """Open a run in order to continue it, or refuse it if another command has made it.

    A secret that an earlier release has stored is read as it is, since an agent needs it.
    """
    with open_run(folder) as run:
        run._hides_secrets = False
        if (stored := run.settings().get("command", command)) != command:
            raise InputError(f"{folder} holds a run of `{stored}`; choose another --out")
        yield run


def stored_options(run: Run, artefact: str, options: type[OptionsT]) -> OptionsT | None:
    """The artefact at step 0, checked like a user's input; None if the run lacks it."""
    if (stored := run.artefacts(artefact).get(0)) is None:
        return None
    where = f"a record in {run.folder} is damaged: {artefact}"
    if not isinstance(stored, dict):
        raise InputError(f"{where}: it is not a JSON object")
    return validate(options, stored, where)
