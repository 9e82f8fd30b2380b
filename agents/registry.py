"""From `[NAME=]KIND[:ARGUMENT][,option=value...]` to an agent."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agents.api.settings import ApiModel
from agents.baselines.human import Human
from agents.baselines.roshambo import Roshambo
from agents.baselines.scripted import ScriptedAgent
from agents.baselines.search import MctsAgent, MinimaxAgent
from agents.baselines.simple import NashAgent, RandomAgent
from agents.local.settings import LocalModel
from agents.panels.settings import MOST_PLACES, Member, PanelSettings, member_name, split_members
from agents.settings import AgentSettings, ModelSettings
from agents.types import Agent
from agents.user_class import UserClass
from games import GameInfo, InputError
from games.errors import unknown
from games.specs import refuse_untrusted, split_spec, validate

KINDS: dict[str, type[AgentSettings]] = {
    "random": RandomAgent,
    "nash": NashAgent,
    "minimax": MinimaxAgent,
    "mcts": MctsAgent,
    "scripted": ScriptedAgent,
    "roshambo": Roshambo,
    "human": Human,
    "hf": LocalModel,
    "openai": ApiModel,
    "panel": PanelSettings,
    "py": UserClass,
}
_LONGEST_NAME = 200

_log = logging.getLogger("agents")


@dataclass(frozen=True, slots=True)
class AgentSpec:
    """A checked description of an agent. No model is loaded until `build`."""

    name: str
    kind: str
    settings: AgentSettings

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= _LONGEST_NAME:
            raise InputError(f"an agent's name must have 1 to {_LONGEST_NAME} characters")

    def build(self) -> Agent:
        return self.settings.build()

    def identity(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.settings.identity()}

    def members(self) -> list["AgentSpec"]:
        """A panel's members, as agents of their own. Any other agent has none."""
        members = self.settings.members if isinstance(self.settings, PanelSettings) else ()
        return [
            AgentSpec(member_name(self.name, number), member.kind, member.settings)
            for number, member in enumerate(members)
        ]

    def check(self, game: GameInfo) -> None:
        if reason := self.settings.refusal(game):
            raise InputError(f"{self.name} cannot play {game.spec}: {reason}")
        for agent in (self, *self.members()):
            agent._warn(game)

    def _warn(self, game: GameInfo) -> None:
        if warning := self.settings.warning(game):
            _log.warning("Warning: %s in %s: %s.", self.name, game.spec, warning)
        experience = self.settings.experience if isinstance(self.settings, ModelSettings) else None
        if experience and not experience.covers(game.spec):
            _log.warning("Warning: the experience of %s has nothing of %s.", self.name, game.spec)


def make(spec: str) -> Agent:
    """The agent that a spec describes."""
    return parse_spec(spec).build()


def parse_spec(spec: str, more_options: Mapping[str, Any] | None = None) -> AgentSpec:
    refuse_untrusted(spec)
    head, written = split_spec(spec)
    name, named, body = (part.strip() for part in head.partition("="))
    # The `=` in `hf:runs/lr=3e-4` belongs to the path.
    if not named or (":" in name and not _is_kind(body)):
        name = body = head
    kind, _, argument = body.partition(":")
    if kind not in KINDS:
        raise unknown("agent", kind, KINDS)
    settings, options = KINDS[kind], {**written, **(more_options or {})}
    if argument and settings.argument is None:
        raise InputError(f"{kind} takes no argument, but was given {argument!r}")
    if settings.argument and argument:
        options[settings.argument] = argument
    elif settings.argument and settings.model_fields[settings.argument].is_required():
        raise InputError(f"{kind} needs an argument: {kind}:{settings.argument.upper()}")
    if settings is PanelSettings and "members" in options:
        options["members"] = _parse_members(options["members"], name)
    return AgentSpec(name, kind, validate(settings, options, name))


def _parse_members(given: Any, panel: str) -> list[Member]:
    """From `[SPEC; SPEC]`, or from a tournament file's list of specs and tables."""
    entries = split_members(given) if isinstance(given, str) else given
    if not isinstance(entries, list | tuple) or len(entries) > MOST_PLACES:
        raise InputError(f"{panel}: members must be a list of at most {MOST_PLACES} specs")
    members = []
    for entry in entries:
        options = dict(entry) if isinstance(entry, Mapping) else {"spec": entry}
        spec, name = options.pop("spec", None), options.pop("name", None)
        if not isinstance(spec, str):
            raise InputError(f'{panel}: each member needs a spec, such as spec = "hf:MODEL"')
        if "members" in split_spec(spec)[1] | options:  # Before parsing, which would recurse.
            raise InputError(f"{panel}: a member cannot be a panel")
        parsed = parse_spec(spec, options)
        if not isinstance(parsed.settings, ModelSettings):
            raise InputError(f"{panel}: a member is an openai: or hf: agent, not {parsed.kind}")
        members.append(Member(str(name or parsed.name), parsed.kind, parsed.settings))
    return members


def _is_kind(text: str) -> bool:
    return text.partition(":")[0] in KINDS
