"""An evolution's settings and agents, checked in full before anything is loaded or played."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, model_validator

import games
from agents.registry import AgentSpec
from agents.settings import ModelSettings
from arena.jobs.conditions import FIXED_CONDITIONS, Conditions
from arena.jobs.entrants import Entrant, enter
from arena.jobs.schedule import Table
from games import GameInfo, InputError
from games.specs import validate
from ratings.results import WIN_OR_LOSE

BASELINE, REFLECTOR = "baseline", "reflector"
_LEAST_WRITING_TOKENS = 400


class Settings(Conditions):
    """The settings of an evolution. docs/evolution.md explains each key."""

    generations: int = Field(5, ge=1, le=100)
    population: int = Field(8, ge=2, le=100)
    survivors: int = Field(2, ge=1)
    deals: int = Field(25, ge=1, le=10_000)
    final_deals: int = Field(200, ge=1, le=100_000)
    select: Literal["auto", "trueskill", "return"] = "auto"
    kappa: float = Field(1, ge=0)
    evolution: bool = True
    memory: bool = True
    reflections: int = Field(4, ge=1, le=100)
    short_requests: bool = False
    reflector_tokens: int | None = Field(None, ge=1, le=1_000_000)
    insights: int = Field(8, ge=1, le=50)
    replay: float = Field(0.4, ge=0, le=0.9)

    @model_validator(mode="after")
    def _is_consistent(self) -> "Settings":
        if self.survivors >= self.population:
            raise ValueError("survivors must be fewer than the population")
        if not (self.memory or self.evolution):
            raise ValueError("with memory and evolution both off, nothing can improve")
        return self

    def identity(self) -> dict[str, Any]:
        """The settings that a continued run must keep."""
        free = Conditions.model_fields.keys() - FIXED_CONDITIONS
        # That limit is part of the reflector's identity, which is free until it has answered.
        return self.model_dump(exclude=free | {"reflector_tokens"})


@dataclass(frozen=True)
class Plan:
    """An evolution that is ready to run: its game, agents and settings."""

    game: GameInfo
    kind: str
    model: ModelSettings
    """The agent as it was given. Its context is the starting prompt."""
    baseline: AgentSpec | None
    """The agent in the other seats, or None where a prompt plays with itself."""
    reflector: AgentSpec
    settings: Settings
    given: Mapping[str, Entrant]
    """The `agent`, and any `opponent` and `reflector`, in the forms in which they were given."""

    def agent(self, name: str, context: str) -> AgentSpec:
        return AgentSpec(
            name, self.kind, self.model.model_copy(update={"context": context or None})
        )

    def table(self, name: str) -> Table:
        other = BASELINE if self.baseline else name
        return (name,) + (other,) * (self.game.players - 1)

    @property
    def selects_by_return(self) -> bool:
        size_matters = self.game.return_range != WIN_OR_LOSE or not self.game.competitive
        chosen = self.settings.select
        return chosen == "return" or (chosen == "auto" and size_matters)

    @property
    def most_matches(self) -> int:
        return self.most_matches_of(self.settings.generations)

    def most_matches_of(self, generations: int) -> int:
        """In so many generations and the final comparison."""
        settings = self.settings
        deals = generations * settings.population * settings.deals
        return (deals + 2 * settings.final_deals) * (self.game.players if self.baseline else 1)


def make_plan(
    game: str,
    agent: Entrant,
    opponent: Entrant | None,
    reflector: Entrant | None,
    options: Mapping[str, Any],
) -> Plan:
    settings, info = validate(Settings, options, "evolve"), games.info(game)
    kind, model = _language_model(agent)
    AgentSpec("the agent", kind, model).check(info)
    baseline = None
    if opponent is not None:
        baseline = enter(opponent, BASELINE)
        baseline.check(info)
    elif info.kind != "cooperative" and info.players > 1:
        baseline = enter(agent, BASELINE)
    writer_kind, writer = _language_model(reflector or agent)
    if reflector is None:
        writer = _without_playing_options(writer)
    writer = writer.as_writer(_LEAST_WRITING_TOKENS, settings.reflector_tokens)
    writing = AgentSpec(REFLECTOR, writer_kind, writer)
    named = {"agent": agent, "opponent": opponent, "reflector": reflector}
    given = {flag: entrant for flag, entrant in named.items() if entrant is not None}
    plan = Plan(info, kind, model, baseline, writing, settings, given)
    if settings.select == "trueskill" and (info.kind == "cooperative" or info.players == 1):
        raise InputError(f"TrueSkill needs winners and losers, and {info.spec} has none")
    for entrant in filter(None, (plan.agent("the agent", ""), baseline, writing)):
        settings.check(entrant)
    return plan


def _without_playing_options(model: ModelSettings) -> ModelSettings:
    """The model without what it is told as a player, which would only confuse it as a reflector."""
    defaults = {
        name: field.get_default(call_default_factory=True)
        for name, field in ModelSettings.model_fields.items()
        if name not in ("model", "template_args")
    }
    return model.model_copy(update=defaults)


def _language_model(agent: Entrant) -> tuple[str, ModelSettings]:
    parsed = enter(agent)
    if parsed.members():
        raise InputError(
            f"{parsed.name} is a panel, which in an evolution can only be the opponent"
        )
    if not isinstance(parsed.settings, ModelSettings):
        raise InputError(f"{parsed.name} reads no prompt; evolution needs an openai: or hf: agent")
    return parsed.kind, parsed.settings
