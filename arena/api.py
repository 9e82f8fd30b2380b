"""The Python entry points for playing. Each matches the command of the same name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import games as game_library
from arena.guests.host import Host
from arena.jobs.conditions import Conditions
from arena.jobs.entrants import Entrant, Entrants, enter
from arena.jobs.standing import Progress, Standing
from arena.jobs.trust import Trust
from arena.records import Match
from arena.tournaments.playing import play_plan
from arena.tournaments.stored_plan import plan_for
from games import InputError


def play(
    game: str, agents: Sequence[Entrant], *, seed: int | None = None, out: str | Path | None = None
) -> Match:
    """One match, with one agent for each seat.

    With `out` it is added to that run, and is a new deal unless there is a `seed`.
    """
    info = game_library.info(game)
    if len(agents) != info.players:
        raise InputError(f"{info.spec} takes {info.players} agents, and got {len(agents)}")
    # An agent that is named twice is built once; two that only share a name are numbered.
    names: list[str] = []
    entrants = {}
    for seat, agent in enumerate(agents):
        entrant = enter(agent)
        if agent in agents[:seat]:
            names.append(names[agents.index(agent)])
        else:
            names.append(f"{entrant.name} ({seat + 1})" if entrant.name in names else entrant.name)
            entrants[names[-1]] = entrant
    with Host(out, Conditions(seed=seed or 0)) as host:
        host.enter(info, {}, [enter(entrant, name) for name, entrant in entrants.items()])
        fixture = host.fixture(info.spec, tuple(names), None if out and seed is None else 0)
        match = host.begin(fixture, {name: each.build() for name, each in entrants.items()})
        match.advance()
    return match.so_far()


def tournament(
    games: str | list[str],
    agents: Entrants,
    out: str | Path,
    *,
    progress: Progress | None = None,
    trust: Trust = (),
    **settings: Any,
) -> Standing:
    """Play a tournament into the run `out`, or play what that run still lacks.

    `agents` are specs or objects, in a list or by name. `settings` are the keys of a tournament
    file, such as `deals` and `seed`. `progress` is called with the standing as matches end.

    If `games` or `agents` is empty, the rest comes from the run. `trust` names its stored models
    and `py:` files that may be used, or is True for all.
    """
    return play_plan(plan_for(games, agents, out, settings, trust), out, progress)
