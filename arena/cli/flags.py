"""Flags that several commands take. One that is not given is None, and keeps its default."""

from pathlib import Path
from typing import Annotated, Any

import typer


def flag(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=False)


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if value is not None}


Out = Annotated[Path | None, flag("The run's folder. Give it again to continue.")]
Seed = Annotated[int | None, flag("Decides the deals (0).")]
Retries = Annotated[int | None, flag("New tries after a refused reply (1).")]
MaxTurns = Annotated[int | None, flag("Truncate a match after this many (10000).")]
MaxCost = Annotated[float | None, flag("Stop when the run has cost this much.")]
MaxTokens = Annotated[int | None, flag("Stop when the run has used this many.")]
RetryVoid = Annotated[bool | None, flag("Play void matches again.", "--retry-void")]
DryRun = Annotated[bool, flag("Only show the matches and their cost.", "--dry-run")]
Trust = Annotated[list[str] | None, flag("A stored thing that may be used; repeat for more.")]
TrustAll = Annotated[bool, flag("Use all that the run has stored.", "--trust-all")]
Same = Annotated[list[str] | None, flag("NAME or NAME=OTHER: these agents of two runs are one.")]
Workers = Annotated[int | None, flag("Processes that play, on Ray if more than one (1).")]
RayAddress = Annotated[str | None, flag("Join this Ray cluster: HOST:PORT, or auto.")]
WorkerCpus = Annotated[int | None, flag("For each worker (an equal share; on a cluster 1).")]
WorkerGpus = Annotated[float | None, flag("For each worker (an equal share, if it runs a model).")]
