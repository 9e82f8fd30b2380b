"""The `tournament` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from arena.cli.common import BAD_INPUT, INCOMPLETE, fail

if TYPE_CHECKING:
    from arena.tournaments.plan import Plan
    from arena.tournaments.playing import Progress, Standing


def _flag(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=False)


def tournament(
    file: Annotated[Path | None, typer.Argument(help="A TOML file; flags override it.")] = None,
    games: Annotated[list[str] | None, _flag("A game; repeat for more.", "--game")] = None,
    agents: Annotated[list[str] | None, _flag("An agent; repeat for more.", "--agent")] = None,
    out: Annotated[Path | None, _flag("The run's folder. Give it again to continue.")] = None,
    deals: Annotated[int | None, _flag("Deals a table, each from every seat (100).")] = None,
    seed: Annotated[int | None, _flag("Decides the deals (0).")] = None,
    schedule: Annotated[
        str | None, _flag("round-robin; field: the first agent meets each other; or adaptive.")
    ] = None,
    tolerance: Annotated[float | None, _flag("Adaptive: the Elo gap that is level (25).")] = None,
    retries: Annotated[int | None, _flag("New tries after a refused reply (1).")] = None,
    max_turns: Annotated[int | None, _flag("Truncate a match after this many (10000).")] = None,
    max_cost: Annotated[float | None, _flag("Stop when the run has cost this much.")] = None,
    max_tokens: Annotated[int | None, _flag("Stop when the run has used this many.")] = None,
    retry_void: Annotated[
        bool | None, _flag("Play all void matches again.", "--retry-void")
    ] = None,
    dry_run: Annotated[bool, _flag("Only show the matches and their cost.", "--dry-run")] = False,
) -> None:
    """Play a tournament into a run, or continue one.

    Example: arena tournament --game kuhn_poker --agent nash --agent random --out runs/league
    """
    flags = {key: value for key, value in locals().items() if value is not None}
    from arena.reports.boards import text_tables
    from arena.reports.terminal import print_tables, say
    from arena.standings import leaderboard
    from arena.tournaments.forecast import repeat_warnings
    from arena.tournaments.plan import make_plan, read_tournament_file
    from arena.tournaments.playing import play_plan

    del flags["dry_run"]
    options = {**(read_tournament_file(flags.pop("file")) if file else {}), **flags}
    folder = options.pop("out", None)
    plan = make_plan(options.pop("games", []), options.pop("agents", []), options)
    for warning in repeat_warnings(plan):
        say(f"Warning: {warning}", "yellow", stderr=not dry_run)
    if dry_run:
        _print_forecast(plan)
        return
    if folder is None:
        fail("give a folder for the run with --out", BAD_INPUT)
    with progress_bar() as progress:
        standing = play_plan(plan, folder, progress)
    print_tables(text_tables(leaderboard(folder)))
    for game, ranking in standing.rankings.items():
        still_open = "; ".join(" and ".join(pair) for pair in standing.open_pairs[game])
        verdict = f"not settled, with {still_open} still open" if still_open else "settled"
        say(f"{game}: the ranking {', '.join(ranking)} is {verdict}.")
    if not standing.complete:
        fail(standing.shortfall(), INCOMPLETE)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    from arena.reports.progress import Meter

    with Meter("matches") as meter:

        def update(standing: "Standing") -> None:
            outcomes = standing.outcomes
            detail = f"{outcomes['forfeit']} forfeited, {outcomes['void']} void"
            if standing.tokens:
                detail += f", {standing.tokens:,} tokens, cost {standing.cost:.4f}"
            meter.show(outcomes.total(), standing.planned, detail)

        yield update


def _print_forecast(plan: "Plan") -> None:
    from arena.reports.boards import TextTable
    from arena.reports.terminal import print_tables
    from arena.tournaments.forecast import forecast

    expected = forecast(plan)
    total = sum(matches for *_, matches in expected.tables)
    bound = "At most " if plan.settings.schedule == "adaptive" else ""
    tables = [[game, ", ".join(table), f"{matches:,}"] for game, table, matches in expected.tables]
    print_tables([TextTable(f"{bound}{total:,} matches", ["Game", "Table", "Matches"], tables)])
    spending = [
        [name, f"{s.requests:,}", f"{s.input_tokens:,}", f"{s.output_tokens:,}", _price(s.cost)]
        for name, s in expected.spending.items()
    ]
    known = sum(spent.cost or 0 for spent in expected.spending.values())
    notes = [
        f"Estimated cost of the whole run: {known:.4f}, for the agents that have prices.",
        "Match lengths come from random play. Each reply is taken to fill max_tokens (1,000 if "
        "not set), and retries are not counted.",
    ]
    header = ["Agent", "Requests", "Input tokens", "Output tokens", "Cost"]
    notes = notes if spending else ["No agent uses tokens, so there is no cost."]
    print_tables([TextTable("Estimate", header, spending, notes)])


def _price(cost: float | None) -> str:
    return "no prices" if cost is None else f"{cost:.4f}"
