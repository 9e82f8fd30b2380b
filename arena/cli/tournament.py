"""The `tournament` command."""

from pathlib import Path
from typing import Annotated

import typer

from arena.cli import flags
from arena.cli.common import BAD_INPUT, INCOMPLETE, fail
from arena.cli.flags import flag


def tournament(
    file: Annotated[Path | None, typer.Argument(help="A TOML file; flags override it.")] = None,
    games: Annotated[list[str] | None, flag("A game; repeat for more.", "--game")] = None,
    agents: Annotated[list[str] | None, flag("An agent; repeat for more.", "--agent")] = None,
    suite: Annotated[str | None, flag("Play a standard suite, such as core-1.")] = None,
    out: flags.Out = None,
    deals: Annotated[int | None, flag("Deals a table, each from every seat (100).")] = None,
    seed: flags.Seed = None,
    schedule: Annotated[
        str | None, flag("round-robin; field: the first agent meets each other; or adaptive.")
    ] = None,
    tolerance: Annotated[float | None, flag("Adaptive: the Elo gap that is level (25).")] = None,
    retries: flags.Retries = None,
    max_turns: flags.MaxTurns = None,
    max_cost: flags.MaxCost = None,
    max_tokens: flags.MaxTokens = None,
    retry_void: flags.RetryVoid = None,
    trust: flags.Trust = None,
    trust_all: flags.TrustAll = False,
    dry_run: flags.DryRun = False,
    workers: flags.Workers = None,
    ray_address: flags.RayAddress = None,
    worker_cpus: flags.WorkerCpus = None,
    worker_gpus: flags.WorkerGpus = None,
) -> None:
    """Play a tournament into a run, or continue one.

    With --out and without --game or without --agent, the rest comes from the run.

    Example: arena tournament --game kuhn_poker --agent nash --agent random --out runs/league
    """
    given = flags.given(locals())
    from arena.cli.showing import print_forecast, progress_bar
    from arena.reports.boards import suite_tables, text_tables
    from arena.reports.terminal import print_tables, say
    from arena.standings import leaderboard
    from arena.tournaments.forecast import forecast, repeat_warnings
    from arena.tournaments.plan import read_tournament_file
    from arena.tournaments.playing import play_plan
    from arena.tournaments.stored_plan import plan_for

    given = {key: given[key] for key in given if key not in ("dry_run", "trust", "trust_all")}
    options = {**(read_tournament_file(given.pop("file")) if file else {}), **given}
    folder = options.pop("out", None)
    listed = options.pop("games", []), options.pop("agents", [])
    plan = plan_for(*listed, folder, options, trust_all or trust or ())
    for warning in repeat_warnings(plan):
        say(f"Warning: {warning}", "yellow", stderr=not dry_run)
    if dry_run:
        print_forecast(forecast(plan, folder), at_most=plan.settings.schedule == "adaptive")
        return
    if folder is None:
        fail("give a folder for the run with --out", BAD_INPUT)
    with progress_bar() as progress:
        standing = play_plan(plan, folder, progress)
    print_tables((suite_tables if plan.suite else text_tables)(leaderboard(folder)))
    for game, ranking in standing.rankings.items():
        still_open = "; ".join(" and ".join(pair) for pair in standing.open_pairs[game])
        verdict = f"not settled, with {still_open} still open" if still_open else "settled"
        say(f"{game}: the ranking {', '.join(ranking)} is {verdict}.")
    if not standing.complete:
        fail(standing.shortfall(), INCOMPLETE)
