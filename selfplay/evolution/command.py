"""The `evolve` command."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from arena.cli import flags
from arena.cli.common import BAD_INPUT, AsJson, fail
from arena.cli.flags import flag


def evolve(
    game: Annotated[str | None, flag("The game to learn.")] = None,
    agent: Annotated[str | None, flag("An openai: or hf: agent.")] = None,
    out: flags.Out = None,
    opponent: Annotated[str | None, flag("Whom the prompts play (the agent as given).")] = None,
    reflector: Annotated[str | None, flag("Who writes insights and prompts (the agent).")] = None,
    reflector_tokens: Annotated[int | None, flag("The most in one of its replies (400).")] = None,
    memory_from: Annotated[Path | None, flag("Begin with the memory of this run.")] = None,
    generations: Annotated[int | None, flag("Rounds of play and reflection (5).")] = None,
    population: Annotated[int | None, flag("Prompts in a generation (8).")] = None,
    survivors: Annotated[int | None, flag("The best, which stay (2).")] = None,
    deals: Annotated[int | None, flag("For each prompt and generation (25).")] = None,
    final_deals: Annotated[int | None, flag("For the comparison at the end (200).")] = None,
    select: Annotated[str | None, flag("By trueskill, by return, or auto.")] = None,
    kappa: Annotated[float | None, flag("How much uncertainty counts against one (1).")] = None,
    evolution: Annotated[bool | None, flag("Whether prompts are rewritten (yes).")] = None,
    memory: Annotated[bool | None, flag("Whether insights are gathered (yes).")] = None,
    reflections: Annotated[int | None, flag("How many in a generation (4).")] = None,
    short_requests: Annotated[bool | None, flag("Easier ones, for a small model (no).")] = None,
    insights: Annotated[int | None, flag("How many go into a prompt (8).")] = None,
    replay: Annotated[float | None, flag("The share of games from stored positions (0.4).")] = None,
    seed: flags.Seed = None,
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
    as_json: AsJson = False,
) -> None:
    """Improve a model's context by self-play, or continue a run. No weights change.

    With --out and without --game or without --agent, the rest comes from the run.

    Example: selfplay evolve --game kuhn_poker --agent openai:MODEL --out runs/evolved
    """
    given = flags.given(locals())
    from arena.cli.showing import print_forecast, progress_bar
    from arena.jobs.entrants import WrittenAgent
    from arena.reports.terminal import say
    from selfplay.evolution.forecast import forecast_evolution
    from selfplay.evolution.loop import run_evolution
    from selfplay.evolution.memory import stored_memory
    from selfplay.evolution.plan import Settings
    from selfplay.evolution.result import CONTEXT_FILE, with_context
    from selfplay.evolution.stored_plan import plan_for

    options = {key: value for key, value in given.items() if key in Settings.model_fields}
    plan, carried = plan_for(
        game, agent, opponent, reflector, out, options, trust_all or trust or ()
    )
    if memory_from:
        carried = stored_memory(memory_from)
    if dry_run:
        print_forecast(forecast_evolution(plan, out), at_most=True)
        return
    if out is None:
        fail("give a folder for the run with --out", BAD_INPUT)
    with progress_bar() as progress:
        result = run_evolution(plan, out, carried, progress)
    used = plan.given["agent"]
    spec = used.spec if isinstance(used, WrittenAgent) else used
    # A run of the first release has no spec to give back.
    evolved = with_context(spec, out / CONTEXT_FILE) if isinstance(spec, str) else None
    if as_json:
        print(json.dumps({**asdict(result), "gained": result.gained, "agent": evolved}, indent=2))
        return
    say(f"{result.context or '(an empty context)'}\n", "italic", indent=4)
    say(result.verdict())
    for name, tally in (("Reflections", result.reflections), ("Proposals", result.proposals)):
        if tally and tally.asked:
            say(
                f"{name}: {tally.asked} asked for, {tally.usable} usable, "
                f"{tally.at_first_try} at the first try."
            )
    if result.skipped:
        say(f"{result.skipped} malformed or oversized reflections and proposals were skipped.")
    counted = result.reflections
    if counted and counted.usable < counted.asked / 2 and not plan.settings.short_requests:
        say("A small model reflects better with --short-requests, in a new run.")
    if result.void:
        say(
            f"{result.void:,} matches were void. The interval holds whatever those of the "
            "comparison would have given. `arena export` has the reasons."
        )
    say(f"Give it to any model as context={out / CONTEXT_FILE}")
    if evolved:
        say(f"The agent as it was measured: --agent {shlex.quote(evolved)}")
