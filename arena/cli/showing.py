"""What commands that play into a run show: a forecast before, and progress meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager

from arena.jobs.standing import Progress, Standing
from arena.reports.boards import TextTable
from arena.reports.progress import Meter
from arena.reports.terminal import print_tables
from arena.tournaments.forecast import Forecast


@contextmanager
def progress_bar() -> Iterator[Progress]:

    with Meter("matches") as meter:

        def update(standing: Standing) -> None:
            outcomes = standing.outcomes
            detail = f"{outcomes['forfeit']} forfeited, {outcomes['void']} void"
            if standing.tokens:
                detail += f", {standing.tokens:,} tokens, cost {standing.cost:.4f}"
            meter.show(outcomes.total(), standing.planned, detail)

        yield update


def print_forecast(expected: Forecast, at_most: bool) -> None:

    total = sum(matches for *_, matches in expected.tables)
    bound = "At most " if at_most and total else ""
    tables = [[game, ", ".join(table), f"{matches:,}"] for game, table, matches in expected.tables]
    title = f"{bound}{total:,} matches{' left' if expected.is_begun else ''}"
    print_tables([TextTable(title, ["Game", "Table", "Matches"], tables)])
    spending = [
        [name, f"{s.requests:,}", f"{s.input_tokens:,}", f"{s.output_tokens:,}", _price(s.cost)]
        for name, s in expected.spending.items()
    ]
    known = sum(spent.cost or 0 for spent in expected.spending.values())
    priced = "what is left" if expected.is_begun else "the whole run"
    notes = [
        f"Estimated cost of {priced}: {known:.4f}, for the agents that have prices.",
        "Match lengths come from random play. Each reply is taken to fill max_tokens (1,000 if "
        "not set), also where history repeats it, and retries are not counted.",
    ]
    header = ["Agent", "Requests", "Input tokens", "Output tokens", "Cost"]
    if not spending:
        notes = [] if expected.unknown else ["No agent uses tokens, so there is no cost."]
    notes += [
        f"The cost of {name} is unknown: it is your own code, and may call a paid model."
        for name in expected.unknown
    ]
    print_tables([TextTable("Estimate", header, spending, notes)])


def _price(cost: float | None) -> str:
    return "no prices" if cost is None else f"{cost:.4f}"
