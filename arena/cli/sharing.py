"""Commands that take results in from others, and give them out."""

from pathlib import Path
from typing import Annotated

import typer

from arena.cli import flags
from arena.cli.flags import flag
from arena.cli.reading import Run, Trust


def import_matches(
    file: Annotated[Path, typer.Argument(help="An export, PGN, or a table as CSV or JSON.")],
    out: Annotated[Path, typer.Option(help="The new run's folder.")],
    players: Annotated[str | None, flag("COLUMN,COLUMN: who moved first, and second.")] = None,
    result: Annotated[str | None, flag("The column with the result.")] = None,
    first_wins: Annotated[str | None, flag("Its values for this, between commas.")] = None,
    second_wins: Annotated[str | None, flag("Likewise.")] = None,
    draw: Annotated[str | None, flag("Likewise.")] = None,
    void: Annotated[str | None, flag("Likewise, for a match without a result.")] = None,
    game_column: Annotated[str | None, flag("The column with the game's name.")] = None,
    game: Annotated[str | None, flag("Or else the name of the one game.")] = None,
    moves: Annotated[str | None, flag("The column with the moves, or ROW,COLUMN from 1.")] = None,
    match: Annotated[str | None, flag("If a row is a move: the columns of a match's id.")] = None,
    trust: Trust = None,
) -> None:
    """Make a run of matches that were played elsewhere.

    Example: arena import games.pgn --out runs/club
    """
    given = flags.given(locals())
    import arena
    from arena.reports.terminal import say

    count = arena.import_matches(**given)
    say(f"Imported {count:,} matches. `arena leaderboard {out}` rates them.")


def publish(
    run: Run,
    out: Annotated[Path, typer.Option(help="The site's folder. An unedited site is replaced.")],
    matches: Annotated[int, typer.Option(min=0, help="The most that get a replay.")] = 200,
    trust: Trust = None,
) -> None:
    """Write a run's leaderboard and replays as files that any browser opens.

    Example: arena publish runs/league --out site
    """
    import arena
    from arena.reports.terminal import say

    say(f"Open {arena.publish(run, out, matches=matches, trust=trust or ())}")
