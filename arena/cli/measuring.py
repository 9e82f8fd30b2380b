"""Commands that measure one agent."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arena.cli import flags
from arena.cli.common import INCOMPLETE, AsJson, fail
from arena.cli.flags import flag

if TYPE_CHECKING:
    from arena.measures.exploitability import Exploitability

Agent = Annotated[str, typer.Argument(help="[NAME=]KIND[:ARGUMENT][,option=value...]")]


def exploitability(
    game: Annotated[
        str, typer.Argument(help="A zero-sum game of two, or a small cooperative one.")
    ],
    agent: Agent,
    wordings: Annotated[
        int, typer.Option(help="Give the mean and the worst under so many unseen wordings.")
    ] = 0,
    samples: Annotated[int | None, flag("Replies a situation, if they are sampled (100).")] = None,
    deals: Annotated[int | None, flag("For a lower bound (up to 10,000).")] = None,
    seed: Annotated[int, typer.Option(help="Seeds the sampling.")] = 0,
    max_cost: Annotated[float | None, flag("Stop asking when it has cost this much.")] = None,
    max_tokens: Annotated[int | None, flag("Stop asking when it has used this many.")] = None,
    dry_run: flags.DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Measure how much a best response wins against an agent.

    Example: arena exploitability kuhn_poker hf:runs/kuhn --wordings 8
    """
    import arena
    from arena.cli.showing import print_forecast
    from arena.measures.exploitability import forecast_exploitability

    if dry_run:
        print_forecast(forecast_exploitability(game, agent, wordings, samples, deals), at_most=True)
        return
    found = arena.exploitability(
        game, agent, samples=samples, deals=deals, seed=seed, wordings=wordings,
        max_cost=max_cost, max_tokens=max_tokens,
    )  # fmt: skip
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        _show_exploitability(found, wordings)
    if found.is_cut_short:
        fail(f"the budget was spent after {found.samples} samples of each situation", INCOMPLETE)


def _show_exploitability(found: "Exploitability", wordings: int) -> None:
    if found.optimum is not None:
        own = found.optimum - found.exploitability
        print(f"Optimum: {found.optimum:.6f}. The agent with itself: {own:.6f}")
        print(f"Shortfall: {found.exploitability:.6f} (0 is optimal)")
    else:
        bound = "at least " * bool(found.response)
        print(f"Exploitability: {bound}{found.exploitability:.6f} a match (0 is optimal)")
    if found.by_wording:
        print(f"That is the mean under {wordings} wordings that no training uses:")
        print(", ".join(f"{name} {value:.3f}" for name, value in found.by_wording.items()))
        print(f"The worst: {found.worst:.6f}")
    elif wordings:
        print("This agent reads no prompt of ours, so no wording changes that.")
    if found.interval:
        print(f"95% interval: {found.interval[0]:.3f} to {found.interval[1]:.3f}")
    if found.response:
        print(f"That is what {found.response} won on {found.deals:,} new deals, from both seats.")
        print(f"A best response may win far more. It is not exact, as {found.why_not_exact}.")
        return
    if found.deals:
        print(
            f"The game does not list its chance events, so the figure is that of its first "
            f"{found.deals:,} deals, as if there were no others."
        )
    if found.interval is None:
        print("Exact, from the agent's own move probabilities.")
        return
    print(
        f"Estimated from {found.samples} samples of each situation. The estimate is biased "
        "upward, because a best response also exploits the sampling noise."
    )
    print(f"{found.invalid_share:.1%} of the first replies were invalid, and got one retry.")
    if found.failures:
        print(f"{found.failures} turns ended without a legal move, and count as forfeits.")


def population(
    agent: Agent,
    deals: Annotated[int, typer.Option(help="Deals against each bot, of two matches each.")] = 5,
    seed: Annotated[int, typer.Option(help="Seeds the bots and the agent.")] = 0,
    out: Annotated[Path | None, typer.Option(help="Keep the matches in this run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play 1,000-throw rock-paper-scissors against all 43 RoShamBo bots.

    Example: arena population roshambo:greenberg
    """
    import arena
    from arena.cli.showing import progress_bar
    from arena.reports.terminal import say

    with progress_bar() as progress:
        found = arena.population(agent, deals=deals, seed=seed, out=out, progress=progress)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    bounds = " [{:.1f}, {:.1f}]".format(*found.interval) if found.interval else ""
    say(f"Population return: {found.population_return:.1f}{bounds}")
    say(f"Within-population exploitability: {found.exploitability:.1f} ({found.worst_opponent})")
    say(f"Aggregate: {found.aggregate:.1f}")
    say(f"From {2 * deals} matches a bot. With so few, the exploitability is biased upward.")


def diagnose(
    game: Annotated[str, typer.Argument(help="Any game.")],
    agent: Agent,
    out: flags.Out = None,
    opponent: Annotated[str | None, flag("In the other seats (the game's best baseline).")] = None,
    deals: Annotated[int | None, flag("For each condition, each from every seat (50).")] = None,
    reworded: Annotated[str | None, flag("The template of the reworded prompt (brief).")] = None,
    seed: flags.Seed = None,
    retries: flags.Retries = None,
    max_turns: flags.MaxTurns = None,
    max_cost: flags.MaxCost = None,
    max_tokens: flags.MaxTokens = None,
    retry_void: flags.RetryVoid = None,
    dry_run: flags.DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Find out which skill an agent lacks. Its matches are never rated.

    Example: arena diagnose tic_tac_toe openai:MODEL --out runs/diagnosis
    """
    given = flags.given(locals())
    from arena.cli.showing import print_forecast, progress_bar
    from arena.measures.diagnosis.forecast import forecast_diagnosis
    from arena.measures.diagnosis.plan import Settings, make_plan
    from arena.measures.diagnosis.playing import play_diagnosis
    from arena.reports.diagnosis import diagnosis_tables
    from arena.reports.terminal import print_tables

    options = {key: value for key, value in given.items() if key in Settings.model_fields}
    plan = make_plan(game, agent, opponent, options)
    if dry_run:
        print_forecast(forecast_diagnosis(plan, out), at_most=True)
        return
    with progress_bar() as progress:
        diagnosis = play_diagnosis(plan, out, progress)
    if as_json:
        print(json.dumps(diagnosis, allow_nan=False))
    else:
        print_tables(diagnosis_tables(diagnosis))
    if diagnosis["shortfall"]:
        lost = "" if out else " Without --out, nothing was kept to continue from."
        fail(diagnosis["shortfall"] + lost, INCOMPLETE)
