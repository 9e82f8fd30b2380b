"""Whether training carries over: a checkpoint and its base face the same deals and questions."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import games as game_library
from agents import Agent, ContextOverflow
from agents.local.loading import load_model
from agents.local.replying import ReplyingAgent
from agents.local.settings import LocalModel
from agents.replies.thinking import without_thinking
from arena.analysis.playback import trusted_rules
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.jobs.entrants import enter
from arena.jobs.fair_measure import check_measures
from games import GameInfo, InputError
from selfplay.evaluation.grading import grade
from selfplay.evaluation.questions import Question, read_questions
from selfplay.learning.inherited_teachers import run_of, settings_of
from selfplay.learning.options import PRESETS, START_FOLDER
from selfplay.pairing import Difference, paired, returns_by_deal


def transfer(
    checkpoint: str | Path,
    *,
    games: Sequence[str] = (),
    questions: Sequence[str | Path] = (),
    base: str | None = None,
    opponent: str = "random",
    deals: int = 100,
    limit: int | None = None,
    answer_tokens: int = 512,
    seed: int = 0,
) -> list[Difference]:
    """Mean return in each game and accuracy on each file; by default the held-out games."""
    if min(deals, answer_tokens, 1 if limit is None else limit) < 1:
        raise InputError("deals, limit and answer_tokens must be at least 1")
    trained = LocalModel.of_checkpoint(checkpoint)
    recipe = settings_of(trained.model)
    untrained = trained.model_copy(update={"model": base or _base_of(trained, recipe), "roles": ()})
    infos = [game_library.info(g) for g in (games if games or questions else _held_out(recipe))]
    files = {str(file): read_questions(Path(file))[:limit] for file in questions}
    if not infos and not files:
        raise InputError("name a game or a question file: this run has no held-out game")
    if files and trained.is_fitted:
        raise InputError(
            f"{checkpoint} is a table of its games' prompts, as the recipe rae_table trains, so "
            "its answers to questions would mean nothing. The recipe rae trains a language model."
        )
    if files and trained.roles:
        raise InputError("a checkpoint with an adapter for each role has none for questions")
    rival = enter(opponent)
    for info in infos:
        rival.check(info)
    scores = []
    for settings in (untrained, trained):
        players = {"model": settings.build(), "opponent": rival.build()} if infos else {}
        own = {info.spec: _returns(info, players, deals, seed) for info in infos}
        players.clear()  # One model in memory at a time.
        scores.append(own | _accuracies(settings, files, answer_tokens))
    ranges = {info.spec: info.return_range[1] - info.return_range[0] for info in infos}
    return [
        paired(task, scores[0][task], scores[1][task], ranges.get(task, 1)) for task in scores[0]
    ]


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


def _returns(game: GameInfo, players: dict[str, Agent], deals: int, seed: int) -> dict[int, float]:
    table = ("model", *["opponent"] * (game.players - 1))
    fixtures = schedule.fixtures(game.spec, [table], range(deals), seed)
    matches = play_in_order(fixtures, players)
    check_measures(matches, "model")
    return returns_by_deal(matches, "model")


def _accuracies(
    settings: LocalModel, files: dict[str, list[Question]], answer_tokens: int
) -> dict[str, dict[int, float]]:
    if not files:
        return {}
    greedy = settings.model_copy(update={"temperature": 0, "max_tokens": answer_tokens})
    writer, scores = ReplyingAgent(load_model(greedy), greedy), {}
    for file, asked in files.items():
        answers: list[str] = []
        for start in range(0, len(asked), settings.batch_size):
            batch = asked[start : start + settings.batch_size]
            try:
                replies = writer.write(
                    [[{"role": "user", "content": q.prompt}] for q in batch],
                    [Random(0)] * len(batch),
                )
            except ContextOverflow as error:
                raise InputError(f"a question in {file} is too long: {error}") from error
            answers += [without_thinking(reply.written, reply.prompt) for reply in replies]
        scores[file] = dict(enumerate(map(float, grade(asked, answers))))
    return scores
