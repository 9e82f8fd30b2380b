"""Before training: checks that a run's folder can take this recipe, and records what it holds."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from agents.registry import AgentSpec, parse_spec
from agents.settings import FINGERPRINT
from arena.records import digest
from arena.store import RunWriter, open_run
from arena.store.addresses import without_addresses
from arena.store.taught import TAUGHT_BY
from arena.tournaments.continuation import check_same_agents
from games import GameInfo, InputError
from games.specs import file_digest, locate, python_file, split_spec
from selfplay.credit.trajectories import POLICY
from selfplay.learning import checkpoints
from selfplay.learning.inherited_teachers import teachers_of
from selfplay.learning.optimiser import learning_rate
from selfplay.learning.options import PRESETS, PolicyOptions, agent_settings
from selfplay.losses.terms import EntropySchedule
from selfplay.recipe.keys import Recipe
from selfplay.upgrade import upgraded

_SOLVERS = {"nash", "minimax", "mcts"}
_log = logging.getLogger("selfplay")


def check_policy(options: PolicyOptions, games: Sequence[GameInfo]) -> None:
    """Try the policy's mode and template on each game, as a tournament does an entrant's."""
    settings = agent_settings(options)
    if settings.is_fitted and options.wordings:
        raise InputError(
            f"{options.model} is a table of its exact prompts, so it cannot go on under varied "
            "wordings. Start from its base model, or go on with the recipe rae_table."
        )
    entrant = AgentSpec("the model", "hf", settings.model_copy(update={"model": settings.base}))
    for game in games:
        entrant.check(game)


def check_same_run(
    run: RunWriter, recipe: Recipe, games: Sequence[GameInfo], agents: Sequence[AgentSpec]
) -> None:
    """A run is continued with its own settings, model, code and opponents. `steps` may rise."""
    run.check_command("train")
    settings = recipe.identity()
    settings["steps"] = min(recipe.steps, _planned_steps(run, recipe))
    run.check_same_settings(settings, upgraded(run.settings()))
    for game in games:
        run.check_same_game(game)
    if max(checkpoints.steps(run.folder), default=0):  # Before that, a file may be mended.
        check_same_agents(run, agents, retry_void=False)
        stored, present = run.settings().get(FINGERPRINT, {}), fingerprint(recipe)
        if changed := [name for name in stored if stored[name] != present.get(name)]:
            raise InputError(
                f"{changed[0]} has changed since {run.folder} began, so this would be another "
                "run. Put it back as it was, or choose another --out."
            )


def fingerprint(recipe: Recipe) -> dict[str, str]:
    """A digest of each file or folder that a recipe names, and that decides what it learns."""
    model = agent_settings(recipe.options(PolicyOptions))
    found = {"the model": digest(*map(model.identity().get, ("model", FINGERPRINT)))}
    if teacher := recipe.in_use("teacher"):
        found["the teacher"] = digest(without_addresses(parse_spec(teacher).identity()))
    parts = [*recipe.sampler.split("+"), *recipe.reward, recipe.estimator, recipe.objective]
    parts += recipe.terms
    for spec in [*parts, *(split_spec(game)[0] for game in (*recipe.games, *recipe.held_out))]:
        if spec.startswith("py:"):
            file = python_file(spec.removeprefix("py:"))
            found[f"the code in {file}"] = file_digest(locate(file))
    return found | {f"the questions in {f}": file_digest(Path(f)) for f in recipe.questions}


def record_settings(
    run: RunWriter,
    recipe: Recipe,
    games: Sequence[GameInfo],
    agents: Sequence[AgentSpec],
    steps_done: int,
) -> None:
    if (planned := _planned_steps(run, recipe)) < recipe.steps:
        _log.warning(describe_extension(recipe, planned, max(steps_done, 1)))
    for game in games:
        run.add_game(game)
    run.add_agent(POLICY, {"kind": "learner"})
    for agent in agents:
        run.add_agent(agent.name, agent.identity())
    settings = {"command": "train", **recipe.model_dump(mode="json")}
    settings[FINGERPRINT] = fingerprint(recipe)
    # A run that has begun may no longer need its warm start's run, or have it.
    if steps_done < 1 and (teachers := taught_by(recipe)):
        settings[TAUGHT_BY] = teachers
    run.save_settings(settings)


def describe_extension(recipe: Recipe, planned: int, done: int) -> str:
    """What raising `steps` does to the schedules, which are laid over all steps of a run."""
    before, passes = recipe.model_copy(update={"steps": planned}), recipe.updates_per_step
    entropy = recipe.options(EntropySchedule).entropy_weight
    schedules = {
        "learning rate": (
            learning_rate(before, done * passes - 1),
            learning_rate(recipe, done * passes),
        ),
        "entropy weight": (entropy(before.progress(done)), entropy(recipe.progress(done + 1))),
    }
    changes = [
        f"the {name} goes from {old:.2g} to {new:.2g}"
        for name, (old, new) in schedules.items()
        if old != new
    ]
    effect = " and ".join(changes) or "nothing changes, since they are constant"
    return (
        f"Extending the run from {planned} to {recipe.steps} steps. Its schedules now stretch over "
        f"{recipe.steps} steps, so after step {done} {effect}."
    )


def distinct_agents(agents: Sequence[AgentSpec]) -> list[AgentSpec]:
    """One name means one agent in a run, whether as a baseline or as an opponent."""
    named: dict[str, AgentSpec] = {}
    for agent in agents:
        is_models = re.fullmatch(rf"{POLICY}|step-\d+", agent.name)
        if is_models or named.setdefault(agent.name, agent) != agent:
            raise InputError(f"the name {agent.name!r} is taken; give another with NAME=SPEC")
    return list(named.values())


def _planned_steps(run: RunWriter, recipe: Recipe) -> int:
    stored = run.settings()
    return stored["steps"] if stored else recipe.steps


def taught_by(recipe: Recipe) -> list[str]:
    """All that a run learns from beside its own play, so that it is not taken for self-play.

    Random moves teach only the answer's format, and do not count.
    """
    used = recipe.in_use
    found = [] if recipe.model in PRESETS else teachers_of(recipe.model)
    for spec in (used("teacher"), None if recipe.warm_start else recipe.warm_start_agent):
        if spec and (agent := parse_spec(spec)).kind != "random":
            found.append(_agent(agent.name, agent.kind))
    if recipe.warm_start:
        found.append(_matches(recipe.warm_start, recipe.warm_start_agent))
    found += [_matches(run) for run in (used("offline"), used("prefix_run")) if run]
    if insights := used("insights"):
        found.append(f"the insights in {insights}")
    if recipe.experience:
        found.append("the experience of another run")
    return list(dict.fromkeys(found))


def _agent(name: str, kind: str) -> str:
    return f"the solver {name}" if kind in _SOLVERS else name


def _matches(folder: str, only: str | None = None) -> str:
    with open_run(folder) as run:
        agents = {name: own for name, own in run.agents().items() if only in (None, name)}
    solvers = [_agent(n, own["kind"]) for n, own in agents.items() if own.get("kind") in _SOLVERS]
    return f"the matches in {folder}" + (f" (with {', '.join(solvers)})" if solvers else "")
