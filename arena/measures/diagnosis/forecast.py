"""What a diagnosis has left to play and pay. It calls no model."""

from collections import Counter
from pathlib import Path
from statistics import fmean

from agents.prompts.messages import estimate_tokens
from agents.registry import AgentSpec
from arena.measures.diagnosis.oracles import Oracle
from arena.measures.diagnosis.plan import Plan
from arena.measures.diagnosis.questions import questions_on
from arena.store import Run
from arena.tournaments import plan as tournament
from arena.tournaments.forecast import (
    Forecast,
    Spending,
    begun_run,
    done_matches,
    forecast_tables,
    tables_left,
)

_SAMPLE_HINTS = 4


def forecast_diagnosis(plan: Plan, out: str | Path | None = None) -> Forecast:
    """For a diagnosis that continues any run in `out`."""
    spec, settings = plan.game.spec, plan.settings
    as_tournament = tournament.Plan(
        [plan.game],
        [*plan.players, *filter(None, [plan.opponent])],
        tournament.Settings(**settings.model_dump(exclude={"reworded"})),
        {spec: [plan.table(player.name) for player in plan.players]},
    )
    with begun_run("diagnose", out) as run:
        matches = forecast_tables(as_tournament, tables_left(as_tournament, run))
        questions = _questions_left(plan, run)
    tables, spending = list(matches.tables), dict(matches.spending)
    tables += [(spec, (f"one move: {kind}",), questions[kind]) for kind in plan.answerers]
    if plan.agent.name in spending:
        for oracle in plan.oracles:
            plain = spending[oracle.agent]
            hints = round(plain.requests * _hint_tokens(oracle, plan))
            spending[oracle.agent] = _spending(
                plan.agent, plain.requests, plain.input_tokens + hints
            )
        whole = forecast_tables(as_tournament, tables_left(as_tournament, None))
        unaided, asked = whole.spending[plan.agent.name], questions.total()
        read = round(asked * unaided.input_tokens / max(1, unaided.requests))
        spending[f"{plan.agent.name}, single moves"] = _spending(plan.agent, asked, read)
    aided = {oracle.agent for oracle in plan.oracles}
    unknown = [name for name in matches.unknown if name not in aided]
    return Forecast(tables, spending, unknown, is_begun=run is not None)


def _questions_left(plan: Plan, run: Run | None) -> Counter[str]:
    """By kind. A match that is still to be played is taken to give one of each."""
    done = {match.id for match in done_matches(run, plan.settings)}
    names = {kind: answerer.name for kind, answerer in plan.answerers.items()}
    left: Counter[str] = Counter()
    for fixture in plan.fixtures(range(plan.settings.deals)):
        if run is None or fixture.id not in done:
            left.update(names.keys())
        elif (match := run.match(fixture.id)).outcome != "void":
            asked = questions_on(match, plan.agent.name, names)
            left.update(question.kind for question in asked if question.fixture.id not in done)
    return left


def _hint_tokens(oracle: Oracle, plan: Plan) -> float:
    positions = plan.samples[:: 1 + len(plan.samples) // _SAMPLE_HINTS]
    return fmean([estimate_tokens(oracle.text(oracle.hint(p))) for p in positions] or [0])


def _spending(agent: AgentSpec, requests: int, input_tokens: int) -> Spending:
    written = requests * (agent.settings.reply_limit or 0)
    return Spending(requests, input_tokens, written, agent.settings.cost(input_tokens, written))
