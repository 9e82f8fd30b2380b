"""Starts the viewer, and finds the runs that it shows."""

import logging
import shlex
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Any

from pydantic import Field
from streamlit.web import cli

from arena.analysis.trust import trusted_specs
from arena.jobs.conditions import Conditions
from arena.jobs.entrants import WrittenAgent, enter_all
from arena.store import open_run
from arena.store.commands import holds_a_run
from arena.store.schema import DATABASE
from games import InputError
from games.specs import validate

_BUDGET = {"max_tokens": 500_000}
"""For API models, unless the user gives one."""
_DEEPEST_RUN = 3
_SETTINGS = (
    "--server.address=127.0.0.1",
    "--server.allowedHosts=127.0.0.1",
    "--server.allowedHosts=localhost",
    "--server.headless=true",
    "--server.fileWatcherType=none",
    "--browser.gatherUsageStats=false",
    "--client.toolbarMode=viewer",
    "--runner.postScriptGC=false",
    "--theme.light.primaryColor=#2f74d0",
    "--theme.dark.primaryColor=#3d82e0",
)


def find_runs(root: Path) -> list[Path]:
    patterns = ("*/" * depth + DATABASE for depth in range(_DEEPEST_RUN + 1))
    return sorted(file.parent for pattern in patterns for file in root.glob(pattern))


class Offer(Conditions):
    """What the command that started the viewer names: whom a person may play, and the budget."""

    games: list[str] = Field(default_factory=list)
    """Those whose code may run."""
    agents: list[WrittenAgent] = Field(default_factory=list)
    name: str = Field("You", min_length=1, max_length=200)
    """The person's."""


_offer = Offer()


def offer() -> Offer:
    return _offer


def is_named(game: str) -> bool:
    """Whether the user named this game, so that the viewer may run its code."""
    return game in offer().games


def launch(
    root: Path,
    port: int,
    trust: Sequence[str] = (),
    games: Sequence[str] = (),
    agents: Sequence[str] = (),
    **settings: Any,
) -> None:
    """`trust` names games, or agents that the tournament in `root` has stored."""
    global _offer
    if not (root.expanduser().is_dir() or games or agents):
        raise InputError(f"{root} is not a folder. This makes a run there: {first_run(root)}")
    stored = _stored_agents(root, trust)
    written = [*stored.values(), *(WrittenAgent(spec=spec) for spec in agents)]
    entrants = enter_all(written)
    if any(member.settings.is_async for each in entrants for member in (each, *each.members())):
        settings = settings if settings.keys() & {"max_cost", "max_tokens"} else settings | _BUDGET
    named = sorted(trusted_specs([*games, *(name for name in trust if name not in stored)]))
    _offer = validate(Offer, {"games": named, "agents": written, **settings}, "view")
    for entrant in entrants:
        _offer.check(entrant)
    script = Path(__file__).with_name("__main__.py")
    if logging.lastResort:  # The command lets news through, and the server has too much of it.
        logging.lastResort.setLevel(logging.WARNING)
    # scipy loads while the user opens a browser.
    Thread(target=import_module, args=["arena.standings"], daemon=True).start()
    cli.main(["run", str(script), *_SETTINGS, f"--server.port={port}", "--", str(root)])


def first_run(root: Path) -> str:
    out = shlex.quote(str(root.expanduser().resolve() / "first"))
    return f"arena tournament --game kuhn_poker --agent nash --agent random --out {out}"


def _stored_agents(root: Path, trust: Sequence[str]) -> dict[str, WrittenAgent]:
    """Only from the one run that the user names. In a folder of runs, any could take a name."""
    if not (trust and holds_a_run(root)):
        return {}
    with open_run(root) as run:
        stored = run.artefacts("entrants").get(0, {}).get("written", {})
    return {
        name: validate(WrittenAgent, stored[name] | {"name": name}, name)
        for name in trust
        if name in stored
    }
