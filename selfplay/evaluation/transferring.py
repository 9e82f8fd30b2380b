"""Whether training carries over: checkpoints and their bases face the same deals and questions."""

import json
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import Field

import games as game_library
from agents.local.loading import load_model
from agents.local.settings import LocalModel
from agents.registry import AgentSpec
from arena.analysis.playback import trusted_rules
from arena.jobs import schedule
from arena.jobs.agent_pool import AgentPool
from arena.jobs.conditions import Conditions
from arena.jobs.entrants import enter
from arena.jobs.fair_measure import check_measures
from arena.jobs.session import Session
from arena.records import digest
from arena.reports.folders import runs_in
from arena.reports.run_groups import group_runs
from arena.reports.transfer import ARTEFACT, Answers, add_answers, answers
from arena.store import RunWriter
from arena.store.commands import holds_a_run
from arena.tournaments.continuation import check_same_agents
from games import GameInfo, InputError
from games.specs import Options, validate
from selfplay.evaluation.asking import Scores, ask, question_scores
from selfplay.evaluation.questions import Question, check_answers_questions, read_questions
from selfplay.learning.inherited_teachers import run_of, settings_of
from selfplay.learning.options import PRESETS, START_FOLDER
from selfplay.pairing import Difference, pooled, returns_by_deal
from selfplay.parts import StepProgress


class _Limits(Options):
    """How much a study asks of each model."""

    deals: int = Field(ge=1, le=1_000_000)
    limit: int | None = Field(ge=1)
    answer_tokens: int = Field(ge=1)
    samples: int = Field(ge=0, le=1024)
    seed: int


@dataclass(frozen=True, slots=True)
class Transfer(Difference):
    """A task's difference, for a `group` of checkpoints that differ only in their seed."""

    group: str
    seeds: int


def transfer(
    checkpoint: str | Path | Sequence[str | Path],
    *,
    games: Sequence[str] = (),
    questions: Sequence[str | Path] = (),
    base: str | None = None,
    opponent: str = "random",
    deals: int = 100,
    limit: int | None = None,
    answer_tokens: int = 512,
    seed: int = 0,
    samples: int = 0,
    out: str | Path | None = None,
    progress: StepProgress | None = None,
) -> list[Transfer]:
    """Mean return in each game and accuracy on each file; by default the held-out games.

    `checkpoint` may be several, or a folder of runs. Those that differ only in their seed are
    pooled. With `out`, the study is stored as that run, or continues it.
    """
    numbers = {"deals": deals, "limit": limit, "answer_tokens": answer_tokens, "seed": seed}
    limits = validate(_Limits, numbers | {"samples": samples}, "transfer")
    trained = _checkpoints([checkpoint] if isinstance(checkpoint, str | Path) else checkpoint)
    recipes = {name: settings_of(own.model) for name, own in trained.items()}
    if not (games or questions):
        games = [spec for recipe in recipes.values() for spec in _held_out(recipe)]
    infos = list(dict.fromkeys(map(game_library.info, games)))
    files = {str(file): read_questions(Path(file))[:limit] for file in questions}
    if not infos and not files:
        raise InputError("name a game or a question file: this run has no held-out game")
    models, bases = dict(trained), dict[str, str]()
    for name, own in trained.items():
        if files:
            check_answers_questions(name, own.is_fitted, bool(own.roles))
        before = own.model_copy(update={"model": base or _base_of(own, recipes[name]), "roles": ()})
        known = (other for other in bases.values() if models[other] == before)
        bases[name] = next(known, f"base of {name}" if bases else "base")
        models[bases[name]] = before
    rival = enter(opponent, "opponent" if enter(opponent).name in models else None)
    for info in infos:
        rival.check(info)
    with TemporaryDirectory() as scratch, RunWriter(out or scratch) as run:
        study = _Study(run, infos, files, rival, limits)
        study.enter(models)
        scores = {}
        for done, (name, settings) in enumerate(models.items(), start=1):
            scores[name] = study.play(name, settings) | study.ask(name, settings)
            if progress:
                progress(done, len(models), {})
        widths = {info.spec: info.return_range[1] - info.return_range[0] for info in infos}
        found = []
        for group, names in _groups(trained, recipes).items():
            for task in scores[names[0]]:
                pairs = [(scores[bases[name]][task], scores[name][task]) for name in names]
                difference = asdict(pooled(task, pairs, widths.get(task, 1)))
                found.append(Transfer(**difference, group=group, seeds=len(names)))
        run.add_artefact(ARTEFACT, 0, list(map(asdict, found)))
    return found


@dataclass(frozen=True)
class _Study:
    """The tasks that every model gets, and the run that keeps what it did."""

    run: RunWriter
    games: list[GameInfo]
    files: dict[str, list[Question]]
    rival: AgentSpec
    limits: _Limits

    def enter(self, models: dict[str, LocalModel]) -> None:
        run, agents = self.run, [AgentSpec(name, "hf", own) for name, own in models.items()]
        fixed = self.limits.model_dump() | {
            "checkpoints": list(models),
            "games": [game.spec for game in self.games],
            "opponent": self.rival.name,
            "questions": {file: digest(asked) for file, asked in self.files.items()},
        }
        run.check_command("transfer")
        run.check_same_settings(fixed, run.settings())
        answered = {own.agent for own in answers(run)}
        check_same_agents(run, [*agents, self.rival], False, answered)
        for game in self.games:
            run.check_same_game(game)
            run.add_game(game)
        for agent in [*agents, self.rival]:
            run.add_agent(agent.name, agent.identity())
        each = self.limits.deals * sum(game.players for game in self.games)
        each += sum(map(len, self.files.values()))
        # All tables share their samples, so that a model differs from its base only by training.
        stored = {
            "command": "transfer",
            "planned": each * len(models),
            schedule.TABLE_STREAMS: False,
        }
        run.save_settings(stored | fixed)

    def play(self, name: str, settings: LocalModel) -> Scores:
        conditions, deals = Conditions(retry_void=True), range(self.limits.deals)
        tables = {g.spec: (name, *[self.rival.name] * (g.players - 1)) for g in self.games}
        agents, scores = [AgentSpec(name, "hf", settings), self.rival], {}
        with AgentPool(conditions, list(tables)) as pool:
            for game, table in tables.items():
                fixtures = list(schedule.fixtures(game, [table], deals, self.limits.seed))
                if any((self.run.ending(f.id) or ["void"])[0] == "void" for f in fixtures):
                    pool.add(agents)
                    Session(self.run, pool, agents, conditions, len(fixtures), None).play(fixtures)
                matches = [self.run.match(fixture.id) for fixture in fixtures]
                check_measures(matches, name)
                scores[game] = returns_by_deal(matches, name)
        return scores

    def ask(self, name: str, settings: LocalModel) -> Scores:
        stored = {own.file: own.rows for own in answers(self.run) if own.agent == name}
        model, scores, limits = None, Scores(), self.limits
        for file, asked in self.files.items():
            if len(rows := stored.get(file, [])) < len(asked):
                model = model or load_model(settings)
                sizes = limits.answer_tokens, limits.samples, len(rows)
                for batch in ask(model, settings, asked, *sizes):
                    add_answers(self.run, Answers(name, file, batch), len(rows))
                    rows += batch
            scores |= question_scores(file, rows)
        return scores


def _checkpoints(paths: Iterable[str | Path]) -> dict[str, LocalModel]:
    """By name. A folder of runs stands for its training runs."""
    found: dict[Path, Path] = {}
    for path in (Path(path).expanduser() for path in paths):
        inside = [path]
        if not holds_a_run(path) and [*path.glob("*/run.db"), *path.glob("*/*/run.db")]:
            inside = [r for r in runs_in([path]) if settings_of(str(r)).get("command") == "train"]
            if unfinished := [run for run in inside if not (run / "final").exists()]:
                raise InputError(f"{unfinished[0]} has not finished, so it cannot be pooled")
        found |= {folder.resolve(): folder for folder in inside}
    if not found:
        raise InputError("name at least one training run or checkpoint")
    return {str(folder): LocalModel.of_checkpoint(folder) for folder in found.values()}


def _groups(
    trained: dict[str, LocalModel], recipes: dict[str, dict[str, Any]]
) -> dict[str, list[str]]:
    """The checkpoints that differ only in their seed, under the games that they were trained on."""
    settings = {
        name: recipe | {"checkpoint": Path(trained[name].model).name} if recipe else {"model": name}
        for name, recipe in recipes.items()
    }
    for own in settings.values():  # It differs with the seed where a run builds its own model.
        own.pop("fingerprint", None)
        if not own.get("checkpoint", "").startswith("step-"):
            own["checkpoint"] = "final"
    groups = group_runs(settings)
    games = ["+".join(recipes[group.runs[0]].get("games", ())) for group in groups]
    if all(games) and len(set(games)) == len(games):
        return {name: list(group.runs) for name, group in zip(games, groups, strict=True)}
    return {group.name: list(group.runs) for group in groups}


def _held_out(recipe: dict[str, Any]) -> list[str]:
    """The run's held-out games. One that is not built in has to be named by the user."""
    specs = recipe.get("held_out", [])
    if not isinstance(specs, list) or not all(isinstance(spec, str) for spec in specs):
        raise InputError("a record in this run is damaged: held_out is not a list of games")
    if foreign := [spec for spec in specs if not trusted_rules(spec)]:
        flags = " ".join(f"--game {shlex.quote(spec)}" for spec in specs)
        raise InputError(
            f"the run holds out {', '.join(map(json.dumps, foreign))}, which may run code or read "
            f"files. If you trust it, name the games yourself: {flags}"
        )
    return specs


def _base_of(trained: LocalModel, recipe: dict[str, Any]) -> str:
    if trained.adapters:
        return trained.base
    if "model" not in recipe or not (run := run_of(trained.model)):
        raise InputError(f"{trained.model} does not say what it was trained from; give --base")
    if recipe["model"] in PRESETS:
        return str(run / START_FOLDER)
    return recipe["model"]
