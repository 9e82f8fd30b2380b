"""Commands about games and single matches."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from arena.cli import flags
from arena.cli.common import BAD_INPUT, INCOMPLETE, AsJson, fail

Game = Annotated[
    str,
    typer.Argument(help="NAME[,option=value], openspiel:STRING, textarena:ID or py:FILE:FACTORY."),
]


def list_games(
    name: Annotated[str | None, typer.Argument(help="Show this game's rules and a prompt.")] = None,
    as_json: AsJson = False,
    prompt: Annotated[str | None, typer.Option(help="Preview this template.")] = None,
    answer: Annotated[str, typer.Option(help="tag, boxed, json or tool.")] = "tag",
    history: Annotated[str, typer.Option(help="none, chat or notes.")] = "none",
) -> None:
    """List the games, or show one.

    Example: arena games kuhn_poker
    """
    from dataclasses import asdict

    import games
    from agents.prompts.options import PromptOptions
    from agents.prompts.prompter import Prompter
    from agents.prompts.samples import sample_turns
    from arena.engine.referee import Limits, Referee
    from arena.records import Fixture
    from arena.reports.boards import TextTable
    from arena.reports.terminal import print_tables, say
    from games.registry import option_defaults
    from games.specs import validate

    given = {"prompt": prompt, "answer": answer, "history": history}
    prompter = Prompter(validate(PromptOptions, given, "games"))
    if (as_json or not name) and not prompter.is_default:
        fail("a preview needs a game's name, and has no JSON form", BAD_INPUT)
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
        shown, title = referee.decision(), "The rules and a first turn"
        if not prompter.is_default:
            turns = sample_turns(infos[0])
            try:
                for turn in turns:
                    prompter.check(turn)
            except games.InputError as error:
                fail(f"{prompt} cannot be used for {name}: {error}", BAD_INPUT)
            if history == "chat" and (second := next((t for t in turns if t.earlier), None)):
                shown, title = second, "A seat's first two turns"
        say(f"{title}, as a model in reply mode gets them:", "bold")
        say(prompter.conversation(shown).as_text())


def templates(
    name: Annotated[str | None, typer.Argument(help="Print this template, to copy it.")] = None,
) -> None:
    """List the prompt templates that come with the package, or print one.

    Example: arena templates default > mine.jinja
    """
    from agents.prompts.template import SHIPPED
    from games.errors import unknown

    if name is not None and name not in SHIPPED:
        raise unknown("template", name, SHIPPED)
    print(SHIPPED[name].read_text(encoding="utf-8").rstrip() if name else "\n".join(SHIPPED))


def play(
    game: Game,
    agents: Annotated[list[str], typer.Argument(help="One agent for each seat.")],
    seed: Annotated[int | None, flags.flag("Decides the deal (0; with --out, a new one).")] = None,
    out: Annotated[Path | None, flags.flag("Add the match to this run.")] = None,
) -> None:
    """Play one match in the terminal.

    Example: arena play tic_tac_toe human mcts:100
    """
    import arena
    from arena.reports.terminal import print_match

    match = arena.play(game, agents, seed=seed, out=out)
    print_match(match)
    if match.outcome == "void":
        raise typer.Exit(INCOMPLETE)


def serve(
    game: Game,
    opponent: Annotated[str, typer.Option(help="The agent in the other seats.")],
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    out: Annotated[Path | None, flags.flag("Add each match to this run.")] = None,
    name: Annotated[str, typer.Option(help="What the run calls the clients.")] = "client",
    idle_seconds: Annotated[float, typer.Option(min=0.1, help="Then a session ends.")] = 600,
    seed: Annotated[
        int | None, flags.flag("With a client's seed, decides a deal (secret).")
    ] = None,
    retries: flags.Retries = None,
    max_cost: flags.MaxCost = None,
    max_tokens: flags.MaxTokens = None,
) -> None:
    """Serve a game to OpenEnv's clients, on this machine only.

    Example: arena serve kuhn_poker --opponent nash --out runs/served
    """
    given = flags.given(locals())
    if not find_spec("openenv"):
        fail("this needs the extra openenv: pip install '.[openenv]'", BAD_INPUT)
    from arena.guests.openenv_server import serve
    from arena.reports.terminal import say

    say(f"Serving on http://127.0.0.1:{port}", stderr=True)
    serve(**given)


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
    for name, reason in problems.skipped.items():
        say(f"skip {name}: {reason}", "yellow")
    if any(problems.values()):
        raise typer.Exit(INCOMPLETE)
