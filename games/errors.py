"""Errors that name their cause, shared by every package that reads what a user typed."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave is wrong. Commands print it and exit with status 2."""


class Stopped(Exception):
    """Work cannot go on, and all that was stored is whole. Commands exit with status 1."""


class IllegalMove(ValueError):
    """The rules refuse this action. The game's state is unchanged."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    known = sorted(choices)
    if not known:
        return InputError(f"unknown {what} {name!r}: there are none to choose from")
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Choices: {', '.join(known)}." if len(known) <= 50 else ""
    return InputError(f"unknown {what} {name!r}.{hint}{listing}")


def first_line(error: Exception) -> str:
    """Enough of a library's error to name the cause in a message of ours."""
    return str(error).partition("\n")[0][:200] or type(error).__name__
