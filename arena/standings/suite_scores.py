"""An agent's score in a standard suite, which rests on its own matches alone."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from arena.standings.conduct import conduct_by_agent
from arena.store import Run, open_run
from arena.store.reader import Summary
from arena.store.totals import spending
from games import GameInfo
from ratings.resampling import Floats, Tally, estimate

SUITE = "suite"
"""The artefact with the suite that a run plays."""

Row = dict[str, Any]


def suite_scores(runs: Iterable[str | Path]) -> dict[str, list[Row]]:
    """For each suite that these runs play, their agents' rows and the shipped ones, best first."""
    rows: dict[str, list[Row]] = defaultdict(list)
    shipped = {}
    for folder in dict.fromkeys(Path(folder).resolve() for folder in runs):
        with open_run(folder) as run:
            if suite := run.artefacts(SUITE).get(0):
                rows[suite["name"]] += _rows(run, suite)
                shipped[suite["name"]] = [row | {"shipped": True} for row in suite["shipped"]]
    return {
        name: sorted(own + shipped[name], key=lambda row: -(row["score"] or 0))
        for name, own in rows.items()
    }


def _rows(run: Run, suite: dict[str, Any]) -> list[Row]:
    games, by_agent = run.games(), defaultdict(list)
    for match in run.summaries():
        by_agent[match.table[0]].append(match)
    planned = sum(
        own["deals"] * len(own["against"]) * games[spec].players
        for spec, own in suite["games"].items()
    )
    spent, rows = {each.agent: each for each in spending(run)}, []
    for agent, matches in by_agent.items():
        missing = planned - sum(match.outcome != "void" for match in matches)
        paid = spent.get(agent)
        rows.append(
            {"agent": agent, "score": None, "score_interval": None, "missing": missing}
            | ({} if missing else _score(agent, matches, games))
            | {
                "forfeit_rate": conduct_by_agent(matches)[agent].columns()["forfeit_rate"],
                "tokens": paid.tokens if paid else 0,
                "cost": (paid and paid.cost) or 0.0,
                "priced": not paid or paid.cost is not None,
            }
        )
    return rows


def _score(agent: str, matches: list[Summary], games: dict[str, GameInfo]) -> Row:
    """A game's mean return is put on its own range, from 0 to 100. Each kind weighs the same."""
    tally: Tally[str] = Tally()
    for match in matches:
        low, high = games[match.game].return_range
        own = match.returns[match.seats.index(agent)]
        tally.add(match.seed, match.game, 100 * (own - low) / (high - low))
    by_kind: dict[str, list[Floats]] = defaultdict(list)
    for spec, mean in tally.means((0, 100)).items():
        by_kind[games[spec].kind].append(np.insert(mean.draws, 0, mean.value))
    kinds = {kind: np.mean(own, axis=0) for kind, own in by_kind.items()}
    score = np.mean(list(kinds.values()), axis=0)
    found = estimate(score[0], score[1:], len({match.seed for match in matches}))
    by_name = {kind: float(own[0]) for kind, own in kinds.items()}
    return {"score": found.value, "score_interval": found.interval, **by_name}
