"""Plays a diagnosis into a run: first the matches of each condition, and then the questions."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from arena.jobs.agent_pool import AgentPool
from arena.jobs.conditions import FIXED_CONDITIONS
from arena.jobs.entrants import Entrant
from arena.jobs.schedule import TABLE_STREAMS
from arena.jobs.session import Session
from arena.jobs.standing import Progress
from arena.measures.diagnosis.figures import Figures
from arena.measures.diagnosis.plan import Plan, Settings, make_plan
from arena.measures.diagnosis.questions import questions_on
from arena.measures.diagnosis.summary import summarise
from arena.records import Fixture, Match
from arena.reports.diagnosis import ARTEFACT
from arena.store import Run, RunWriter
from arena.store.served_models import served_models
from arena.tournaments.continuation import check_same_agents


def diagnose(
    game: str,
    agent: Entrant,
    out: str | Path | None = None,
    *,
    opponent: Entrant | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Find out which skill `agent` lacks in `game`: what `arena diagnose --json` prints.

    With `out`, the matches and the result are kept in a run, which the same call continues.
    `settings` are the command's other flags, such as `deals` and `max_cost`.
    """
    return play_diagnosis(make_plan(game, agent, opponent, settings), out, progress)


def play_diagnosis(plan: Plan, out: str | Path | None, progress: Progress | None) -> dict[str, Any]:
    settings, deals = plan.settings, range(plan.settings.deals)
    with (
        TemporaryDirectory() as scratch,
        RunWriter(out or scratch) as run,
        AgentPool(settings, [plan.game.spec]) as agent_pool,
    ):
        _check_continues(run, plan)
        agent_pool.add(plan.entrants)
        _enter(run, plan)
        # Deal by deal, so that a spent budget leaves pairs.
        conditions = [None, *plan.oracles]
        fixtures = [f for d in deals for oracle in conditions for f in plan.fixtures([d], oracle)]
        most_questions = len(deals) * plan.game.players * len(plan.answerers)
        planned = len(fixtures) + most_questions
        session = Session(run, agent_pool, plan.entrants, settings, planned, progress, rated=False)
        session.play(fixtures)

        unaided = _stored(run, list(plan.fixtures(deals)))
        names = {kind: answerer.name for kind, answerer in plan.answerers.items()}
        questions = [
            [] if match.outcome == "void" else questions_on(match, plan.agent.name, names)
            for match in unaided
        ]
        branches = [question.fixture for asked in questions for question in asked]
        session.standing.planned = len(fixtures) + len(branches)
        session.play(branches, limits=replace(settings.limits, max_turns=1))

        figures = Figures(plan)
        figures.add_returns(list(run.summaries([fixture.id for fixture in fixtures])))
        for match, asked in zip(unaided, questions, strict=True):
            figures.add_tactics(match)
            answers = {m.id: m for m in _stored(run, [question.fixture for question in asked])}
            figures.add_answers(
                [(q, answers[q.fixture.id]) for q in asked if q.fixture.id in answers]
            )
        diagnosis = summarise(plan, figures, session.standing, served_models(run))
        run.add_artefact(ARTEFACT, 0, diagnosis)
        return diagnosis


def _stored(run: Run, fixtures: list[Fixture]) -> list[Match]:
    """The matches of those fixtures that have been played."""
    stored = run.summaries([fixture.id for fixture in fixtures])
    return [run.match(match.id) for match in list(stored)]


def _fixed_settings(plan: Plan) -> dict[str, Any]:
    fixed = plan.settings.model_dump(include=set(FIXED_CONDITIONS))
    opponent = plan.opponent and plan.opponent.name
    return {"game": plan.game.spec, "agent": plan.agent.name, "opponent": opponent, **fixed}


def _check_continues(run: RunWriter, plan: Plan) -> None:
    run.check_command("diagnose")
    if run.agents_with_records():
        run.check_same_settings(_fixed_settings(plan), Settings.defaults() | run.settings())
    run.check_same_game(plan.game)
    check_same_agents(run, plan.entrants, plan.settings.retry_void)


def _enter(run: RunWriter, plan: Plan) -> None:
    run.add_game(plan.game)
    for entrant in plan.entrants:
        run.add_agent(entrant.name, entrant.identity())
    free = plan.settings.model_dump(include={"deals", "max_cost", "max_tokens"})
    # The conditions share their samples too, so two matches part only where a hint changes a move.
    run.save_settings(
        {"command": "diagnose", **_fixed_settings(plan), **free, TABLE_STREAMS: False}
    )
