"""Enters a plan into a run, or refuses if that would mix unlike matches."""

import json
from collections.abc import Iterable
from typing import Any

from agents.registry import AgentSpec
from arena.jobs.conditions import FIXED_CONDITIONS
from arena.jobs.schedule import TABLE_STREAMS
from arena.standings.suite_scores import SUITE
from arena.store import RunWriter
from arena.store.addresses import differing_keys
from arena.store.redaction import without_secrets
from arena.tournaments.plan import Plan, Settings
from arena.tournaments.stored_plan import KEPT_SETTINGS, store_entrants
from games import InputError


def check_continues(run: RunWriter, plan: Plan) -> None:
    run.check_command("tournament")
    # A suite's games and bots are entered before any match is played, and they stay.
    fixed = {"suite", *(FIXED_CONDITIONS if run.agents_with_records() else ())}
    run.check_same_settings(
        plan.settings.model_dump(include=fixed), Settings.defaults() | run.settings()
    )
    for game in plan.games:
        run.check_same_game(game)
    check_same_agents(run, plan.agents, plan.settings.retry_void)


def check_same_agents(
    run: RunWriter, entrants: Iterable[AgentSpec], retry_void: bool, used: Iterable[str] = ()
) -> None:
    """Refuse an agent that differs from the one that has played, or been `used`, under its name."""
    agents, busy = run.agents(), run.agents_with_records().union(used)
    # An agent that never answered may be corrected, and --retry-void follows a mended file.
    mendable = {"source"} if retry_void else set()
    for entrant in entrants:
        if entrant.name in busy and (
            changed := _differences(agents[entrant.name], entrant.identity()) - mendable
        ):
            hint = " If you mended its file, add --retry-void." if changed == {"source"} else ""
            raise InputError(
                f"{entrant.name} has changed since it played in {run.folder} "
                f"({', '.join(sorted(changed))}). Give it a new name: NAME=SPEC.{hint}"
            )


def enter_plan(run: RunWriter, plan: Plan) -> Plan:
    """Returns the plan with its tables in the run's order, however the agents were listed."""
    for game in plan.games:
        run.add_game(game)
    for entrant in plan.agents:
        run.add_agent(entrant.name, entrant.identity())
    settings = plan.settings.model_dump(include=KEPT_SETTINGS)
    store_entrants(run, plan)
    if plan.suite:  # A table's own samples would depend on who entered before.
        settings[TABLE_STREAMS] = False
        run.add_artefact(SUITE, 0, plan.suite.model_dump(mode="json"))
    run.save_settings({"command": "tournament", "games": list(run.games()), **settings})
    return plan.in_order_of(list(run.agents()))


def _differences(stored: dict[str, Any], identity: dict[str, Any]) -> set[str]:
    return differing_keys(*without_secrets([stored, json.loads(json.dumps(identity))]))
