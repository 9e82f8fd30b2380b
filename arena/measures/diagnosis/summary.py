"""A diagnosis as JSON data: its figures, and the weaknesses that they show."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from arena.jobs.standing import Standing
from arena.measures.diagnosis.figures import UNAIDED, Figures, Key
from arena.measures.diagnosis.look_ahead import look_ahead_refusal
from arena.measures.diagnosis.oracles import MoveValues
from arena.measures.diagnosis.plan import Plan
from arena.reports.diagnosis import MANY_FORFEITS, lacking_evidence
from arena.store.served_models import Served, change_notes
from ratings import Estimate

_DOUBT = 0.005
"""The share of resamples that may speak against a finding. A diagnosis tries up to ten."""
_NOTICEABLE = 0.01
"""Stated probabilities show even the slightest dependence on a prompt, which is no weakness."""
_SKILLS = ("wins", "threats", "prediction")
_CONSISTENCY = ("repeat", "reworded", "reordered", "first_listed")


def summarise(
    plan: Plan, figures: Figures, standing: Standing, served: Mapping[str, Served]
) -> dict[str, Any]:
    estimates = figures.estimates()

    def row(measure: str, **columns: str) -> dict[str, Any]:
        found: dict[str, Any] = {"cases": figures.cases[measure]}
        for column, figure in columns.items():
            estimate = estimates.get((measure, figure))
            found[column] = estimate and estimate.value
            found[f"{column}_interval"] = estimate and estimate.interval and [*estimate.interval]
        return found

    def shares(measures: tuple[str, ...]) -> dict[str, Any]:
        columns = {"share": "value", "reference": "reference", "difference": "difference"}
        return {measure: row(measure, **columns) for measure in measures if figures.cases[measure]}

    conditions = [UNAIDED, *(oracle.key for oracle in plan.oracles)]
    findings = list(_findings(estimates, conditions[1:], all))
    diagnosis = {
        "game": plan.game.spec,
        "agent": plan.agent.name,
        "opponent": plan.opponent and plan.opponent.name,
        "deals": plan.settings.deals,
        "findings": findings,
        "returns": {
            key: row(key, mean_return="value", gain="difference", forfeit_rate="forfeits")
            for key in conditions
            if figures.cases[key]
        },
        "skills": shares(_SKILLS),
        "consistency": shares(_CONSISTENCY),
        "left_out": plan.left_out,
        "notes": list(_notes(plan, figures, estimates, served)),
        "tokens": standing.tokens,
        "cost": standing.cost,
        "shortfall": None if standing.complete else standing.shortfall(),
    }
    doubtful = [*lacking_evidence(diagnosis), *_findings(estimates, conditions[1:], any)]
    inconclusive = [key for key in dict.fromkeys(doubtful) if key not in findings]
    return diagnosis | {"inconclusive": inconclusive}


def _findings(
    estimates: Mapping[Key, Estimate], oracles: list[str], pick: Callable[[list[bool]], bool]
) -> Iterator[str]:
    """The weaknesses that show under `all` ends of what has no result, or under `any`."""

    def shown(measure: str, figure: str, sign: int = 1, beyond: float = 1e-9) -> bool:
        estimate = estimates.get((measure, figure))
        if estimate is None or estimate.interval is None:
            return False
        ends = (float(np.quantile(sign * draws, _DOUBT)) for draws in estimate.bounds)
        return pick([end > beyond for end in ends])

    if shown(UNAIDED, "forfeits", beyond=MANY_FORFEITS):
        yield "forfeits"
    if shown("first_listed", "difference", beyond=_NOTICEABLE):
        yield "first_listed"
    for form in ("reordered", "reworded"):
        if shown(form, "difference", -1, _NOTICEABLE):
            yield form
    yield from (skill for skill in _SKILLS if shown(skill, "shortfall"))
    yield from (oracle for oracle in oracles if shown(oracle, "difference"))


def _notes(
    plan: Plan, figures: Figures, estimates: Mapping[Key, Estimate], served: Mapping[str, Served]
) -> Iterator[str]:
    for oracle in plan.oracles:
        if isinstance(oracle, MoveValues) and oracle.pricer:
            yield f"The moves' values are {oracle.pricer.method}."
    if not look_ahead_refusal(plan.game):
        for key, chance in (("wins", "take a win"), ("threats", "parry a threat")):
            if (rate := estimates.get((key, "value"))) is None or rate.interval is None:
                yield f"It could {chance} in too few deals for that to be judged."
    if figures.unanswered:
        yield f"{figures.unanswered:,} questions got no legal move."
    players = filter(None, [plan.agent, plan.opponent])
    if not plan.game.has_chance and all(player.settings.deterministic for player in players):
        yield "Nothing in these matches is random, so the intervals are too narrow."
    for agent, models in served.items():
        yield from change_notes(agent, models)
