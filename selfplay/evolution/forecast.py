"""What an evolution has left to play, and about what that costs. It calls no model."""

from dataclasses import replace
from pathlib import Path

from agents.prompts.messages import estimate_tokens
from arena.store import Run
from arena.tournaments import plan as tournaments
from arena.tournaments.forecast import Forecast, Spending, begun_run, done_matches, forecast_tables
from selfplay.evolution.plan import REFLECTOR, Plan
from selfplay.evolution.population import START

_PROMPTS = "the prompts"
_CHARACTERS_A_PROMPT, _CHARACTERS_AN_INSIGHT, _TOKENS_A_REQUEST = 700, 120, 1500


def forecast_evolution(plan: Plan, out: str | Path | None = None) -> Forecast:
    """For an evolution that continues any run in `out`."""
    with begun_run("evolve", out) as run:
        generations, matches = _left(plan, run)
    settings, table = plan.settings, plan.table(_PROMPTS)
    size = max(len(plan.model.context or ""), _CHARACTERS_A_PROMPT)
    if settings.memory:
        size += settings.insights * _CHARACTERS_AN_INSIGHT
    agents = [plan.agent(_PROMPTS, "x" * size), *filter(None, [plan.baseline])]
    like = tournaments.Settings(max_turns=settings.max_turns)
    as_tournament = tournaments.Plan([plan.game], agents, like, {plan.game.spec: [table]})
    played = forecast_tables(as_tournament, [(plan.game.spec, table, matches)])
    proposals = settings.population - 1 if settings.evolution else 0
    reflections = settings.reflections if settings.memory else 0
    requests = generations * (proposals + reflections)
    writer = plan.reflector.settings
    read = requests * (estimate_tokens(plan.game.rules) + _TOKENS_A_REQUEST)
    written = requests * (writer.reply_limit or 0)
    writing = Spending(requests, read, written, writer.cost(read, written))
    return replace(
        played, spending={**played.spending, REFLECTOR: writing}, is_begun=run is not None
    )


def _left(plan: Plan, run: Run | None) -> tuple[int, int]:
    """The generations that are not finished, and the most matches that are still to be played."""
    settings = plan.settings
    records = run.artefacts("generation") if run else {}
    generations = max(0, settings.generations - len(records))
    if not generations and records[max(records)]["prompts"][0]["name"] == START:
        return 0, 0  # There is nothing to compare.
    begun = sum((match.step or 0) > len(records) for match in done_matches(run, settings))
    return generations, max(0, plan.most_matches_of(generations) - begun)
