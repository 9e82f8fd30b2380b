"""The population benchmark for repeated rock-paper-scissors: one agent against 43 bots."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from agents.baselines.roshambo import THROWS, bot_names
from arena.jobs.entrants import Entrant
from arena.jobs.standing import Progress
from arena.standings.results import to_results, whole_deals
from arena.store import open_run
from arena.tournaments.plan import make_plan
from arena.tournaments.playing import play_plan
from games import Stopped
from ratings import mean_returns

_GAME = f"rock_paper_scissors,throws={THROWS}"
_AGENT = "agent"


@dataclass(frozen=True, slots=True)
class PopulationScore:
    """How one agent fared against the population of bots."""

    population_return: float
    """The mean over the bots of the mean return a match."""
    interval: tuple[float, float] | None
    exploitability: float
    """The worst mean loss to one bot. It is biased upward when matches are few."""
    worst_opponent: str
    aggregate: float
    returns: dict[str, float]


def population(
    agent: Entrant,
    *,
    deals: int = 5,
    seed: int = 0,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> PopulationScore:
    """Play `agent` against each bot of repeated rock-paper-scissors, and score it.

    With `out`, the matches are kept in a run, which the same call continues.
    """
    field = {_AGENT: agent, **{name: f"roshambo:{name}" for name in bot_names()}}
    plan = make_plan(_GAME, field, {"schedule": "field", "deals": deals, "seed": seed})
    with TemporaryDirectory() as scratch:
        standing = play_plan(plan, out or scratch, progress)
        if not standing.complete:
            raise Stopped(standing.shortfall())
        with open_run(out or scratch) as run:
            matches = whole_deals(m for m in run.summaries() if m.game == _GAME and m.deal < deals)
    by_bot = defaultdict(list)
    for match in matches:
        seat = match.seats.index(_AGENT)
        by_bot[match.seats[1 - seat]].append(match.returns[seat])
    returns = {bot: fmean(payoffs) for bot, payoffs in by_bot.items()}
    mean = mean_returns(to_results(matches), (-THROWS, THROWS))[_AGENT]
    worst = min(returns, key=lambda bot: returns[bot])
    loss = -returns[worst]
    return PopulationScore(mean.value, mean.interval, loss, worst, mean.value - loss, returns)
