"""Commands about games and single matches."""

import json
from typing import Annotated

import typer

from arena.cli.common import INCOMPLETE, AsJson, fail

Game = Annotated[
    str, typer.Argument(help="NAME[,option=value], openspiel:STRING or py:FILE:FACTORY.")
]


def list_games(
    name: Annotated[str | None, typer.Argument(help="Show this game's rules and a prompt.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the games, or show one.

    Example: arena games kuhn_poker
    """
    from dataclasses import asdict

    import games
    from agents.prompts.messages import as_text, reply_messages
    from arena.engine.referee import Limits, Referee
    from arena.records import Fixture
    from arena.reports.boards import TextTable
    from arena.reports.terminal import print_tables, say
    from games.registry import option_defaults

    infos = [games.info(spec) for spec in ([name] if name else games.names())]
    options = [
        ", ".join(f"{k}={v}" for k, v in option_defaults(info.spec).items()) for info in infos
    ]
    if as_json:
        print(json.dumps([asdict(info) for info in infos], indent=2))
        return
    rows = [[i.spec, i.kind, str(i.players), o] for i, o in zip(infos, options, strict=True)]
    print_tables([TextTable(name or "Games", ["Name", "Kind", "Players", "Default options"], rows)])
    if name:
        referee = Referee(Fixture(infos[0].spec, 0, 0, ("",) * infos[0].players), Limits())
        if referee.result:
            fail(f"{name} does not start: {referee.result.reason}", INCOMPLETE)
        say("The rules and a first turn, as a model in reply mode gets them:", "bold")
        say(as_text(reply_messages(referee.decision())))


def play(
    game: Game,
    agents: Annotated[list[str], typer.Argument(help="One agent for each seat.")],
    seed: Annotated[int, typer.Option(help="Decides the deal.")] = 0,
) -> None:
    """Play one match in the terminal.

    Example: arena play tic_tac_toe human mcts:100
    """
    import arena
    from arena.reports.terminal import print_match

    match = arena.play(game, agents, seed=seed)
    print_match(match)
    if match.outcome == "void":
        raise typer.Exit(INCOMPLETE)


def check(
    game: Game,
    matches: Annotated[int, typer.Option(min=1, help="Random matches to check.")] = 10,
) -> None:
    """Test that a game keeps to the interface.

    Example: arena check py:examples/take_away.py:env
    """
    import arena
    from arena.reports.terminal import say

    problems = arena.check_game(game, matches=matches)
    for name, problem in problems.items():
        say(f"FAIL {name}: {problem}" if problem else f"ok   {name}", "red" if problem else "")
    if any(problems.values()):
        raise typer.Exit(INCOMPLETE)
