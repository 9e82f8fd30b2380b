"""Completes a tournament's command from its run, so that nothing has to be typed twice."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from arena.analysis.playback import trusted_rules
from arena.cluster.placement import Placement
from arena.jobs.entrants import Entrants, WrittenAgent, by_name
from arena.jobs.stored_agents import restored, risks_of, stored_agent
from arena.jobs.trust import Risk, Trust, check_trusted
from arena.store import RunWriter
from arena.store.commands import holds_a_run, open_run_of, stored_options
from arena.store.stored_specs import marked
from arena.tournaments.plan import Plan, Settings, make_plan
from games.specs import Options

KEPT_SETTINGS = Settings.model_fields.keys() - {"retry_void", *Placement.model_fields}
"""The settings that a run stores and gives back. Where it plays is for each command to say."""

_ARTEFACT = "entrants"


class _Entrants(Options):
    """The games and agents of a run's latest command, and how the user wrote each agent."""

    games: list[str]
    agents: list[str]
    written: dict[str, WrittenAgent] = Field(default_factory=dict)


def store_entrants(run: RunWriter, plan: Plan) -> None:
    anchors = plan.suite.anchors if plan.suite else ()
    agents = [agent.name for agent in plan.agents if agent.name not in anchors]
    written = {name: w for name, w in plan.written.items() if not w.holds_a_secret()}
    entrants = _Entrants(games=[g.spec for g in plan.games], agents=agents, written=written)
    run.add_artefact(_ARTEFACT, 0, entrants.model_dump(mode="json"))


def plan_for(
    games: str | list[str],
    agents: Entrants,
    out: str | Path | None,
    options: Mapping[str, Any],
    trust: Trust = (),
) -> Plan:
    """The plan of a command. One without games or without agents adds to the run in `out`."""
    given_games, given = [games] if isinstance(games, str) else list(games), by_name(agents)
    if (given and (given_games or options.get("suite"))) or out is None or not holds_a_run(out):
        return make_plan(given_games, given, options)
    with open_run_of("tournament", out) as run:
        run_settings = run.settings()
        whole_run = {"games": list(run.games()), "agents": list(run.agents())}
        entrants = stored_options(run, _ARTEFACT, _Entrants) or _Entrants(**whole_run)
        needed = [name for name in entrants.agents if name not in given]
        stored = {
            name: stored_agent(run, name, entrants.written.get(name), "--agent NAME=SPEC")
            for name in needed
        }
    stored_games = [g if g in given_games else marked(g) for g in entrants.games]
    risks = [Risk("game", g) for g in stored_games if not (g in given_games or trusted_rules(g))]
    check_trusted(out, [*risks, *risks_of(stored)], trust, [*entrants.games, *entrants.agents])
    known = {name: restored(name, agent) for name, agent in stored.items()} | given
    everyone = {name: known[name] for name in [*entrants.agents, *given]}
    settings = {key: value for key, value in run_settings.items() if key in KEPT_SETTINGS}
    return make_plan([*stored_games, *given_games], everyone, {**settings, **options})
