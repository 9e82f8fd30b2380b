"""Commands that read a run."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from arena.cli import flags
from arena.cli.common import AsJson

Run = Annotated[Path, typer.Argument(help="A run's folder.")]


Trust = Annotated[
    list[str] | None,
    typer.Option(help="A py: game of the run whose code may run, to show it and price its moves."),
]


def leaderboard(
    runs: Annotated[list[Path], typer.Argument(help="One or more runs.")],
    style: Annotated[
        Literal["table", "json", "csv", "markdown"], typer.Option("--format")
    ] = "table",
    same: flags.Same = None,
    as_json: AsJson = False,
) -> None:
    """Rate the agents of one or more runs.

    Example: arena leaderboard runs/league --format markdown
    """
    import arena
    from arena.reports import boards
    from arena.reports.terminal import print_tables

    board = arena.leaderboard(*runs, same=same or ())
    if as_json or style == "json":
        print(json.dumps(board, allow_nan=False))
    elif style == "table":
        print_tables(boards.text_tables(board))
    else:
        (boards.write_csv if style == "csv" else boards.write_markdown)(board, sys.stdout)


def analyse(
    run: Run,
    search_moves: Annotated[
        int, typer.Option(min=1, help="Moves of each agent to price, where that takes a search.")
    ] = 300,
    trust: Trust = None,
    as_json: AsJson = False,
) -> None:
    """Divide each agent's losses into bad moves, luck, forfeits and cut-off replies.

    Example: arena analyse runs/league
    """
    import arena
    from arena.reports.losses import loss_tables
    from arena.reports.terminal import print_tables

    analysis = arena.analyse(run, search_moves=search_moves, trust=trust or ())
    if as_json:
        print(json.dumps(analysis, allow_nan=False))
    else:
        print_tables(loss_tables(analysis))


def replay(
    run: Run,
    match: Annotated[str, typer.Argument(help="A match's id from the export, or its beginning.")],
    prompts: Annotated[bool, typer.Option("--prompts", help="Show each whole prompt.")] = False,
) -> None:
    """Show a stored match turn by turn.

    Example: arena replay runs/league 3fa9
    """
    import arena
    from arena.reports.terminal import print_match

    with arena.open_run(run) as opened:
        print_match(opened.match(match), prompts)


def export(
    run: Annotated[Path, typer.Argument(help="A run; for the last four formats, also a folder.")],
    style: Annotated[
        Literal["jsonl", "csv", "pgn", "turns", "metrics", "sft", "dpo"], typer.Option("--format")
    ] = "jsonl",
    agents: Annotated[
        list[str] | None, typer.Option("--agent", help="Only this agent; repeat for more.")
    ] = None,
    games: Annotated[
        list[str] | None, typer.Option("--game", help="Only this game; repeat for more.")
    ] = None,
    result: Annotated[
        Literal["won", "lost", "drawn"] | None, typer.Option(help="Only seats with this result.")
    ] = None,
    search_moves: Annotated[
        int,
        typer.Option(min=0, help="Turns: each agent's moves to price, where it takes a search."),
    ] = 300,
    trust: Trust = None,
) -> None:
    """Write a run's matches, turns, metrics or training examples to standard output.

    Example: arena export runs/league --format sft --agent nash --result won > sft.jsonl
    """
    from arena.reports.data.formats import write_export
    from arena.reports.data.request import make_request

    request = make_request([run], agents or (), games or (), result, search_moves, trust or ())
    write_export(style, request, sys.stdout)


def report(
    runs: Annotated[list[Path], typer.Argument(help="Runs, or folders of runs.")],
    out: Annotated[Path, typer.Option(help="The report's folder. An unedited report is replaced.")],
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", help="A curve to draw; repeat for more.")
    ] = None,
    same: flags.Same = None,
) -> None:
    """Write figures, tables and a page for a paper.

    Example: arena report runs/league --out paper/league
    """
    import arena
    from arena.reports.terminal import say

    written = arena.report(*runs, out=out, metrics=metrics or (), same=same or ())
    for note in written.notes:
        say(note)
    say(f"Wrote {len(written.files)} files. Open {written.page} to see them all.")


def view(
    run: Annotated[Path, typer.Argument(help="A run, or a folder of runs.")] = Path("runs"),
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8501,
    trust: Annotated[
        list[str] | None, flags.flag("A game whose code may run, or a stored agent to play.")
    ] = None,
    games: Annotated[list[str] | None, flags.flag("A further game to play.", "--game")] = None,
    agents: Annotated[list[str] | None, flags.flag("A further opponent.", "--agent")] = None,
    name: Annotated[str | None, flags.flag("Your name on the leaderboard (You).")] = None,
    max_cost: flags.MaxCost = None,
    max_tokens: flags.MaxTokens = None,
) -> None:
    """Open the viewer on this machine only.

    Example: arena view runs/league
    """
    given = flags.given(locals())
    from arena.viewer.launch import launch

    launch(given.pop("run"), **given)
