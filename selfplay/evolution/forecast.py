"""What an evolution would play, and about what that costs. It calls no model."""

from dataclasses import replace

from agents.prompts.messages import estimate_tokens
from arena.tournaments import plan as tournaments
from arena.tournaments.forecast import Forecast, Spending, forecast
from selfplay.evolution.plan import REFLECTOR, Plan

_PROMPTS = "the prompts"
_CHARACTERS_A_PROMPT, _CHARACTERS_AN_INSIGHT, _TOKENS_A_REQUEST = 700, 120, 1500


def forecast_evolution(plan: Plan) -> Forecast:
    settings, table = plan.settings, plan.table(_PROMPTS)
    size = max(len(plan.model.context or ""), _CHARACTERS_A_PROMPT)
    if settings.memory:
        size += settings.insights * _CHARACTERS_AN_INSIGHT
    agents = [plan.agent(_PROMPTS, "x" * size), *filter(None, [plan.baseline])]
    deals = plan.most_matches // (plan.game.players if plan.baseline else 1)
    like = tournaments.Settings().model_copy(
        update={"deals": deals, "max_turns": settings.max_turns}
    )
    played = forecast(tournaments.Plan([plan.game], agents, like, {plan.game.spec: [table]}))
    proposals = settings.population - 1 if settings.evolution else 0
    reflections = settings.reflections if settings.memory else 0
    requests = settings.generations * (proposals + reflections)
    writer = plan.reflector.settings
    read = requests * (estimate_tokens(plan.game.rules) + _TOKENS_A_REQUEST)
    written = requests * (writer.reply_limit or 0)
    writing = Spending(requests, read, written, writer.cost(read, written))
    return replace(played, spending={**played.spending, REFLECTOR: writing})
