"""A tournament's settings, checked in full before anything is loaded or played."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

import games
from agents.registry import AgentSpec
from arena.jobs import schedule
from arena.jobs.conditions import Conditions
from arena.jobs.entrants import Entrants, WrittenAgent, by_name, enter_all
from arena.records import Fixture
from arena.toml_file import read_toml, toml_text
from arena.tournaments.misplaced_keys import check_placement
from arena.tournaments.suite import Suite, load_suite
from games import GameInfo, InputError
from games.errors import unknown
from games.specs import validate

MOST_MATCHES = 10_000_000
MOST_AGENTS = 100


class Settings(Conditions):
    """A tournament's settings. docs/tournaments.md explains each key."""

    deals: int = Field(100, ge=1, le=MOST_MATCHES)
    schedule: Literal["round-robin", "field", "adaptive"] = "round-robin"
    tolerance: float = Field(25, gt=0, le=1000)
    suite: str | None = None


@dataclass(frozen=True)
class Plan:
    """A checked tournament: its games, agents and settings, and the tables of each game."""

    games: list[GameInfo]
    agents: list[AgentSpec]
    settings: Settings
    tables: dict[str, list[schedule.Table]]
    written: dict[str, WrittenAgent] = field(default_factory=dict)
    """The agents that were given as text, by name."""
    suite: Suite | None = None

    def deals(self, game: str) -> int:
        return self.suite.games[game].deals if self.suite else self.settings.deals

    def match_count(self, game: str) -> int:
        """A game's number of matches. For an adaptive schedule, the most that it may play."""
        return self.deals(game) * sum(map(schedule.rotations, self.tables[game]))

    def in_order_of(self, entered: list[str]) -> "Plan":
        """The same plan, with its tables turned to follow the order in which agents `entered`.

        A seating then belongs to the same table, whatever the schedule or the agents' listing.
        """
        if self.suite:
            return self

        def turned(table: schedule.Table) -> schedule.Table:
            turns = (table[n:] + table[:n] for n in range(len(table)))
            return min(turns, key=lambda seats: [entered.index(name) for name in seats])

        agents = self.agents
        if self.settings.schedule != "field":
            agents = sorted(agents, key=lambda agent: entered.index(agent.name))
        names = [agent.name for agent in agents]
        tables = {g.spec: list(map(turned, _tables(g, names, self.settings))) for g in self.games}
        return replace(self, agents=agents, tables=tables)

    def fixtures(self, deals: Iterable[int]) -> Iterator[Fixture]:
        """The matches, deal by deal across the games, so that a spent budget served all alike."""
        for deal in deals:
            for game, tables in self.tables.items():
                if deal < self.deals(game):
                    yield from schedule.fixtures(game, tables, [deal], self.settings.seed)

    def of(self, agent: str) -> "Plan":
        """The part of the plan in which this agent plays."""
        tables = {game: [t for t in own if agent in t] for game, own in self.tables.items()}
        return replace(self, tables=tables)


def make_plan(game_specs: str | list[str], agents: Entrants, options: Mapping[str, Any]) -> Plan:
    settings = validate(Settings, options, "tournament")
    specs = [game_specs] if isinstance(game_specs, str) else game_specs
    infos = list({info.spec: info for info in map(games.info, specs)}.values())
    given = by_name(agents)
    suite = load_suite(settings.suite) if settings.suite else None
    if suite:
        settings = settings.model_copy(update=suite.fixed(infos, options))
        infos, given = suite.infos(), {n: a for n, a in given.items() if n not in suite.anchors}
    entrants = enter_all(given)
    if not infos or not entrants:
        raise InputError(f"a tournament needs at least one {'agent' if infos else 'game'}")
    if len(entrants) > MOST_AGENTS:
        raise InputError(f"a tournament takes at most {MOST_AGENTS} agents")
    for entrant in entrants:
        for game in infos:
            entrant.check(game)
        settings.check(entrant)
    names = [entrant.name for entrant in entrants]
    if suite:
        suite.check(entrants)
        tables, entrants = suite.tables(names), [*entrants, *enter_all(suite.anchors)]
    else:
        tables = {game.spec: _tables(game, names, settings) for game in infos}
    written = {
        name: WrittenAgent(spec=agent) if isinstance(agent, str) else agent
        for name, agent in given.items()
        if isinstance(agent, str | WrittenAgent)
    }
    plan = Plan(infos, entrants, settings, tables, written, suite)
    if sum(map(plan.match_count, plan.tables)) > MOST_MATCHES:
        raise InputError(f"a tournament takes at most {MOST_MATCHES:,} matches")
    return plan


def read_tournament_file(path: Path) -> dict[str, Any]:
    """The keyword arguments of `tournament` that a TOML file gives."""
    values = read_toml(path)
    known = ["games", "agents", "out", *Settings.model_fields]
    if wrong := next((key for key in values if key not in known), None):
        raise InputError(f"{path}: {unknown('key', wrong, known)}")
    check_placement(path, toml_text(path), set(known) - values.keys())
    for key, kinds in (("games", str), ("agents", str | dict)):
        listed = values.get(key, [])
        if not isinstance(listed, list) or not all(isinstance(item, kinds) for item in listed):
            raise InputError(f'{path}: {key} must be a list, such as {key} = ["...", "..."]')
    if not isinstance(values.get("out", ""), str):
        raise InputError(f"{path}: out must be a folder's path, in quotes")
    values["agents"] = [_agent_from(entry, path) for entry in values.get("agents", [])]
    return values


def _agent_from(entry: str | dict[str, Any], path: Path) -> WrittenAgent:
    if isinstance(entry, str):
        return WrittenAgent(spec=entry)
    options = dict(entry)
    spec, name = options.pop("spec", None), options.pop("name", None)
    if not isinstance(spec, str):
        raise InputError(f'{path}: each [[agents]] table needs a spec, such as spec = "random"')
    return WrittenAgent(spec=spec, options=options, name=None if name is None else str(name))


def _tables(game: GameInfo, names: list[str], settings: Settings) -> list[schedule.Table]:
    if settings.schedule != "round-robin" and len(names) < 2:
        raise InputError(f"the {settings.schedule} schedule needs at least 2 agents")
    if settings.schedule == "field":
        return list(schedule.against_field(game, names[0], names[1:]))
    if settings.schedule == "round-robin":
        return schedule.round_robin(game, names)
    if not game.competitive:
        raise InputError(f"the adaptive schedule ranks opponents, and {game.spec} is {game.kind}")
    return schedule.pairings(game, names)
