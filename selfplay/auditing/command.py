"""The command `selfplay audit`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from arena.cli.common import AsJson


def audit(
    estimator: Annotated[str, typer.Argument(help="An estimator's name, or py:FILE:NAME.")],
    game: Annotated[str, typer.Option(help="A game that is small enough to walk.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", help="key=value; a recipe's key, such as sampler.")
    ] = None,
    turns: Annotated[int | None, typer.Option(help="How many to play at least (60,000).")] = None,
    seed: Annotated[int, typer.Option(help="Decides the table policies and the deals.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare an estimator's mean gradient with the exact one, without a model.

    Example: selfplay audit grpo --game kuhn_poker
    """
    from arena.reports.boards import TextTable
    from arena.reports.terminal import print_tables, say
    from games import InputError
    from selfplay.auditing import trials
    from selfplay.recipe.files import parse_overrides

    keys = {"seed": seed} | parse_overrides(assignments or [])
    if repeated := keys.keys() & {"estimator", "game", "turns"}:
        raise InputError(f"give the {min(repeated)} as the command's own argument, not with --set")
    turns = trials.TURNS if turns is None else turns
    found = trials.audit(estimator, game, turns=turns, **keys)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    variance = "" if found.variance is None else f"{found.variance:.3g}"
    row = [f"{found.cosine:.3f}", f"{found.bias:.3f}", variance, f"{found.turns:,}"]
    header = ["Cosine", "Bias", "Variance of 1,000 turns", "Turns"]
    print_tables([TextTable(f"{estimator} in {game}", header, [row])])
    if found.deals:
        say(f"The game does not list its chance events, so only {found.deals} deals were played.")
    say(found.explanation)
