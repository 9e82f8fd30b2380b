"""Prints to a terminal. Nothing that it is given is read as markup or as a control code."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from arena.records import Match, Turn
from arena.reports.boards import TextTable, role_name, signed
from arena.safe_text import printable

_UNLIMITED_WIDTH = 10_000
_LIKELIEST_MOVES = 6


def console(stderr: bool = False) -> Console:
    terminal = Console(stderr=stderr).is_terminal
    width = None if terminal or stderr else _UNLIMITED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str, style: str = "", *, stderr: bool = False, indent: int = 0) -> None:
    lines = (" " * indent + line for line in printable(text).split("\n"))
    console(stderr).print(Text("\n".join(lines), style), soft_wrap=True)


def print_tables(tables: Iterable[TextTable]) -> None:
    for table in tables:
        say(table.title, "bold")
        if table.rows:
            grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
            for name in table.header:
                grid.add_column(Text(printable(name)), overflow="fold")
            for row in table.rows:
                grid.add_row(*(Text(printable(cell)) for cell in row))
            console().print(grid)
        for note in table.notes:
            say(f"- {note}")
        say("")


def print_match(match: Match, prompts: bool = False) -> None:
    say(f"{match.game}, deal {match.deal}, seed {match.seed}, match {match.id}", "bold")
    if match.branching:
        say(f"A branch from the position after {len(match.prefix)} moves")
    for number, turn in enumerate(match.turns, start=1):
        say(f"\nTurn {number}: {seat_label(match, turn.seat)}", "bold")
        say(turn.prompt if prompts else turn.observation, "dim", indent=4)
        _print_replies(turn)
    say(f"\n{ending(match)}", "bold")
    for seat, payoff in enumerate(match.returns):
        say(f"{seat_label(match, seat)}: {signed(payoff)}", indent=2)


def seat_label(match: Match, seat: int) -> str:
    """An agent with its seat, counted from 1 as in prompts and the viewer, and with its role."""
    player, role = f"Player {seat + 1}", role_name(match.game, match.roles[seat])
    return f"{match.seats[seat]} ({player if role == player.lower() else f'{player}, {role}'})"


def ending(match: Match) -> str:
    culprit = "" if match.offender is None else f" by {seat_label(match, match.offender)}"
    return match.outcome.capitalize() + (f"{culprit}: {match.reason}" if match.reason else "")


def _print_replies(turn: Turn) -> None:
    for attempt in turn.attempts:
        for label, text in (("reasons", attempt.reply.reasoning), ("writes", attempt.reply.text)):
            if text:
                say(f"{label}:", indent=2)
                say(text, "italic", indent=4)
        if attempt.problem:
            say(f"refused: {attempt.problem}", "red", indent=2)
    if turn.message is not None:
        say(f"says: {turn.message!r}" if turn.message else "says nothing", "cyan", indent=2)
    if turn.move is not None:
        policy = sorted((turn.reply.probabilities or {}).items(), key=lambda item: -item[1])
        odds = ", ".join(f"{move} {p:.0%}" for move, p in policy[:_LIKELIEST_MOVES])
        more = ", ..." if len(policy) > _LIKELIEST_MOVES else ""
        say(f"plays: {turn.move}" + (f"   ({odds}{more})" if odds else ""), "green", indent=2)
