"""Completes an evolution's command from its run, so that nothing has to be typed twice."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from arena.analysis.playback import trusted_rules
from arena.jobs.entrants import Entrant, WrittenAgent
from arena.jobs.stored_agents import restored, risks_of, stored_agent
from arena.jobs.trust import Risk, Trust, check_trusted
from arena.store import Run, RunWriter
from arena.store.commands import holds_a_run, open_run_of, stored_options
from arena.store.stored_specs import marked
from games import InputError
from games.specs import Options, validate
from selfplay.evolution.memory import Insight
from selfplay.evolution.plan import BASELINE, REFLECTOR, Plan, Settings, make_plan
from selfplay.evolution.population import START

_ARTEFACT = "command"
_NAME_IN_THE_RUN = {"agent": START, "opponent": BASELINE, "reflector": REFLECTOR}
_LIMITS = {"max_cost", "max_tokens", "reflector_tokens"}


class _Command(Options):
    """What an evolution's latest command said beyond the settings that the run must keep."""

    written: dict[Literal["agent", "opponent", "reflector"], WrittenAgent | None]
    """Each agent that it named. One that cannot be written down is None."""
    limits: dict[str, Any]
    carried: list[Insight]


def store_command(run: RunWriter, plan: Plan, carried: list[Insight]) -> None:
    command = {
        "written": {flag: _written(agent) for flag, agent in plan.given.items()},
        "limits": plan.settings.model_dump(include=_LIMITS),
        "carried": carried,
    }
    run.add_artefact(_ARTEFACT, 0, _Command.model_validate(command).model_dump(mode="json"))


def plan_for(
    game: str | None,
    agent: str | None,
    opponent: Entrant | None,
    reflector: str | None,
    out: str | Path | None,
    options: Mapping[str, Any],
    trust: Trust = (),
) -> tuple[Plan, list[Insight]]:
    """The plan of a command, and any memory that its run began with.

    A command without a game or without an agent takes what it lacks from the run in `out`.
    """
    if game is not None and agent is not None:
        return make_plan(game, agent, opponent, reflector, options), []
    named = {"agent": agent, "opponent": opponent, "reflector": reflector}
    given = {flag: entrant for flag, entrant in named.items() if entrant is not None}
    if out is None or not holds_a_run(out):
        raise InputError("give --game and --agent, or --out with a run to continue")
    with open_run_of("evolve", out) as run:
        settings = run.settings()
        if "game" not in settings:
            raise InputError(f"give --game and --agent, since {out} has not stored them")
        command = stored_options(run, _ARTEFACT, _Command) or _command_of_the_first_release(run)
        written = {"agent": None} | command.written
        stored = {
            flag: stored_agent(run, name, written[flag], f"--{flag} SPEC")
            for flag, name in _NAME_IN_THE_RUN.items()
            if flag in written and flag not in given
        }
    risks = risks_of(stored)
    if game is None:
        game = marked(str(settings["game"]))
        if not trusted_rules(game):
            risks.insert(0, Risk("setting", "game", game))
    check_trusted(out, risks, trust, ["game", *_NAME_IN_THE_RUN])
    known = {flag: restored(flag, own) for flag, own in stored.items()} | given
    kept = {key: settings[key] for key in Settings().identity() if key in settings}
    limits = {key: value for key, value in command.limits.items() if key in _LIMITS}
    agents = known["agent"], known.get("opponent"), known.get("reflector")
    return make_plan(game, *agents, {**kept, **limits, **options}), command.carried


def _written(agent: Entrant) -> WrittenAgent | None:
    written = WrittenAgent(spec=agent) if isinstance(agent, str) else agent
    if isinstance(written, WrittenAgent) and not written.holds_a_secret():
        return written
    return None


def _command_of_the_first_release(run: Run) -> _Command:
    """That release kept the agents' identities and the carried insights' texts, and no limits."""
    settings, written = run.settings(), {"agent": None, "reflector": None}
    if settings.get(BASELINE) not in (None, settings.get(START)):
        written["opponent"] = None
    texts = settings.get("carried", [])
    carried = [{"text": text} for text in texts] if isinstance(texts, list) else texts
    command = {"written": written, "limits": {}, "carried": carried}
    return validate(_Command, command, f"a record in {run.folder} is damaged")
