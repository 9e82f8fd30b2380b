"""A diagnosis's settings and conditions, checked in full before anything is loaded or played."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

import games
from agents.baselines.roshambo import Roshambo
from agents.baselines.simple import RandomAgent, random_refusal
from agents.panels.settings import PanelSettings
from agents.prompts.options import PromptOptions
from agents.registry import AgentSpec, parse_spec
from agents.settings import Baseline, ModelSettings
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.jobs.conditions import Conditions
from arena.jobs.entrants import Entrant, enter
from arena.measures.diagnosis.oracles import ORACLES, Oracle
from arena.measures.diagnosis.positions import Position, position_after, replayed
from arena.measures.diagnosis.questions import PREDICTION, REPEATS
from arena.records import Fixture
from games import GameInfo, InputError
from games.solvers import POKERS
from games.specs import validate

_OPPONENTS = ("minimax", "scripted", "mcts:100", "random")
"""The first of these that can play a game is its default opponent; in poker, `nash` is."""
_LONGEST_NAME = 170
"""So that the name of each condition, and of a panel's members in it, still fits."""
_SAMPLE_MATCHES, _SAMPLE_TURNS = 3, 30
_UNSENT = "the agent would be told in a turn's text, which its template leaves out"


class Settings(Conditions):
    """The settings of a diagnosis. docs/diagnosis.md explains each key."""

    deals: int = Field(50, ge=1, le=10_000)
    reworded: str | None = None


@dataclass(frozen=True)
class Plan:
    """A diagnosis that is ready to play: the agent, its opponent and each condition."""

    game: GameInfo
    agent: AgentSpec
    opponent: AgentSpec | None
    """None in a game for one."""
    settings: Settings
    oracles: list[Oracle]
    answerers: dict[str, AgentSpec]
    """For each kind of question, the agent as it answers that kind."""
    left_out: dict[str, str]
    """Why each of the other oracles and questions does not apply."""
    samples: list[Position]
    """Some positions of random play."""

    @property
    def players(self) -> list[AgentSpec]:
        """The agent unaided, and with each oracle."""
        return [self.agent, *(replace(self.agent, name=oracle.agent) for oracle in self.oracles)]

    @property
    def entrants(self) -> list[AgentSpec]:
        everyone = [*self.players, *self.answerers.values(), *filter(None, [self.opponent])]
        return list({agent.name: agent for agent in everyone}.values())

    def table(self, name: str) -> schedule.Table:
        others = [self.opponent.name] * (self.game.players - 1) if self.opponent else []
        return (name, *others)

    def fixtures(self, deals: Iterable[int], oracle: Oracle | None = None) -> Iterator[Fixture]:
        table = self.table(oracle.agent if oracle else self.agent.name)
        for fixture in schedule.fixtures(self.game.spec, [table], deals, self.settings.seed):
            yield replace(fixture, presenter=oracle)


def make_plan(
    game: str, agent: Entrant, opponent: Entrant | None, options: Mapping[str, Any]
) -> Plan:
    settings, info = validate(Settings, options, "diagnose"), games.info(game)
    if settings.uses_workers:
        raise InputError("a diagnosis plays in one process, and takes no workers")
    subject = enter(agent)
    subject = replace(subject, name=subject.name[:_LONGEST_NAME])
    other = _opponent(info, opponent)
    for entrant in filter(None, [subject, other]):
        entrant.check(info)
        settings.check(entrant)
    if other and other.name == subject.name:
        other = replace(other, name=f"{other.name} (opponent)")
    # A built-in player reads no prompt, and `nash` looks its move up by the game's own text.
    reads_text = not isinstance(subject.settings, Baseline | Roshambo)
    samples = _sample_positions(info)
    unsent = None if _is_sent_its_text(subject) else _UNSENT
    oracles, left_out = [], {}
    for oracle in (kind(info, subject.name, reads_text) for kind in ORACLES):
        if refusal := oracle.refusal(samples) or unsent:
            left_out[oracle.key] = refusal
        else:
            oracles.append(oracle)
    answerers = {"original": subject}
    answerers["reordered"] = replace(subject, name=f"{subject.name}, reordered")
    if reworded := _reworded(subject, settings.reworded, info):
        answerers["reworded"] = reworded
    else:
        left_out["reworded"] = "only a language model has a prompt template"
    answerers |= {REPEATS[form]: answerer for form, answerer in answerers.items()}
    if not other:
        left_out[PREDICTION] = "nobody else plays"
    elif unsent or not reads_text:
        left_out[PREDICTION] = unsent or "the agent reads no question"
    else:
        answerers[PREDICTION] = replace(subject, name=f"{subject.name}, predicting")
    return Plan(info, subject, other, settings, oracles, answerers, left_out, samples)


def _opponent(game: GameInfo, given: Entrant | None) -> AgentSpec | None:
    if game.players == 1:
        if given is not None:
            raise InputError(f"{game.spec} is a game for one, and takes no opponent")
        return None
    if given is not None:
        opponent = enter(given)
        return replace(opponent, name=opponent.name[:_LONGEST_NAME])
    for baseline in map(parse_spec, ["nash"] if game.spec in POKERS else _OPPONENTS):
        if not baseline.settings.refusal(game):
            return baseline
    raise InputError(f"no baseline can play {game.spec}; name an agent with --opponent")


def _is_sent_its_text(agent: AgentSpec) -> bool:
    """Whether a hint or a question in a turn's text would reach each of the agent's models."""
    models = (each.settings for each in agent.members() or [agent])
    return all(model.prints_text for model in models if isinstance(model, ModelSettings))


def _reworded(agent: AgentSpec, template: str | None, game: GameInfo) -> AgentSpec | None:
    """The agent with another template, and a panel with one for each of its members."""
    settings = agent.settings
    if isinstance(settings, ModelSettings):
        settings = _with_other_template(settings, template, agent.name)
    elif isinstance(settings, PanelSettings):
        members = tuple(
            replace(member, settings=_with_other_template(member.settings, template, member.name))
            for member in settings.members
        )
        settings = validate(PanelSettings, {**dict(settings), "members": members}, "reworded")
    elif template is None:
        return None
    else:
        raise InputError(f"{agent.name} has no prompt template, so it takes no --reworded")
    if refusal := settings.refusal(game):
        raise InputError(f"the reworded prompt cannot be used in {game.spec}: {refusal}")
    return AgentSpec(f"{agent.name}, reworded", agent.kind, settings)


def _with_other_template(model: ModelSettings, template: str | None, name: str) -> ModelSettings:
    """The model with the given template, or else with a shipped one that is not its own."""
    for other in ["brief", "expert"] if template is None else [template]:
        options = {"prompt": other, "history": model.history, "experience": model.experience}
        if (prompt := validate(PromptOptions, options, "reworded").prompt) != model.prompt:
            return model.model_copy(update={"prompt": prompt})
    raise InputError(f"{template} is the template that {name} has already")


def _sample_positions(game: GameInfo) -> list[Position]:
    fixtures = schedule.fixtures(game.spec, [("",) * game.players], range(_SAMPLE_MATCHES), 0)
    if random_refusal(game):
        return [position_after(fixture, ()) for fixture in fixtures]
    matches = play_in_order(fixtures, {"": RandomAgent()}, Limits(max_turns=_SAMPLE_TURNS))
    playbacks = [replayed(match) for match in matches]
    return [Position(p, number) for p in playbacks for number in range(len(p.steps))]
