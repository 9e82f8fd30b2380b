"""Enters a plan into a run, or refuses if that would mix unlike matches."""

import json
from typing import Any

from arena.cluster.placement import Placement
from arena.jobs.conditions import FIXED_CONDITIONS
from arena.store import RunWriter
from arena.tournaments.plan import Plan, Settings
from games import InputError


def check_continues(run: RunWriter, plan: Plan) -> None:
    agents, busy = run.agents(), run.agents_with_records()
    run.check_command("tournament")
    if busy:
        run.check_same_settings(plan.settings.model_dump(include=set(FIXED_CONDITIONS)), Settings)
    for game in plan.games:
        run.check_same_game(game)
    # An agent that never answered may be corrected, and --retry-void follows a mended file.
    mendable = {"source"} if plan.settings.retry_void else set()
    for entrant in plan.agents:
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
    settings = plan.settings.model_dump(exclude={"retry_void", *Placement.model_fields})
    run.save_settings({"command": "tournament", "games": list(run.games()), **settings})
    return plan.in_order_of(list(run.agents()))


def _differences(stored: dict[str, Any], identity: dict[str, Any]) -> set[str]:
    now = json.loads(json.dumps(identity))
    return {key for key in stored.keys() | now.keys() if stored.get(key) != now.get(key)}
