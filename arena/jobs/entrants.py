"""Agents as callers give them: a spec, or an object that is already built."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field

from agents import Agent
from agents.panels.settings import Panel
from agents.registry import AgentSpec, parse_spec
from agents.settings import AgentSettings
from arena.store.redaction import without_secrets
from games import InputError
from games.specs import Options


class WrittenAgent(Options):
    """An agent as the user wrote it: a spec, and the further options of a file's table."""

    spec: str
    options: dict[str, Any] = Field(default_factory=dict)
    name: str | None = None

    def parse(self) -> AgentSpec:
        """This reads the files that it names, and runs that of a `py:` agent."""
        parsed = parse_spec(self.spec, self.options)
        return parsed if self.name is None else AgentSpec(self.name, parsed.kind, parsed.settings)

    def holds_a_secret(self) -> bool:
        """Whether a run must not store it."""
        written = self.model_dump(mode="json")
        return bool(without_secrets(written) != written)

    def as_written(self) -> str | dict[str, Any]:
        """As JSON data to show: the spec, with the further options if it has any."""
        return {"spec": self.spec, "options": self.options} if self.options else self.spec


Entrant = str | Agent | AgentSpec | WrittenAgent
Entrants = Iterable[Entrant] | Mapping[str, Entrant]


class _Built(AgentSettings):
    """The settings of an agent that the caller has built already. They only hand it back."""

    agent: Any

    def build(self) -> Agent:
        return self.agent

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.agent.act)

    def identity(self) -> dict[str, Any]:
        return {"class": type(self.agent).__qualname__}


def enter(agent: Entrant, name: str | None = None) -> AgentSpec:
    """The spec of an agent in any form that callers may give, under `name` if there is one."""
    if isinstance(agent, str):
        agent = parse_spec(agent)
    elif isinstance(agent, Panel):
        agent = AgentSpec("Panel", "panel", agent.settings)
    elif isinstance(agent, WrittenAgent):
        agent = agent.parse()
    elif not isinstance(agent, AgentSpec):
        if not callable(getattr(agent, "act", None)):
            raise InputError(f"{agent!r} is neither a spec nor an object with act(decisions)")
        agent = AgentSpec(type(agent).__name__, "object", _Built(agent=agent))
    return AgentSpec(name or agent.name, agent.kind, agent.settings)


def enter_all(agents: Entrants) -> list[AgentSpec]:
    return [enter(agent, name) for name, agent in by_name(agents).items()]


def by_name(agents: Entrants) -> dict[str, Entrant]:
    """The agents in the forms in which they were given, each under its name."""
    if isinstance(agents, Mapping):
        return {name or enter(agent).name: agent for name, agent in agents.items()}
    listed = [agents] if isinstance(agents, str) else list(agents)
    names = [enter(agent).name for agent in listed]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"two agents are named {repeated!r}; tell them apart with NAME=SPEC")
    return dict(zip(names, listed, strict=True))
