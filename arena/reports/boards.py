"""A leaderboard as tables of text, which the terminal, Markdown and the viewer all show."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TextIO, get_args

from arena.records import Match
from arena.safe_text import markdown_text, spreadsheet_cell
from games.rules import Kind

Row = dict[str, Any]
Column = tuple[str, Callable[[Row], str]]

NO_PRICE = "no price"
COST_UNIT = "Costs are in the currency in which price_in and price_out were given."
_WIDEST_MATRIX = 10


@dataclass(frozen=True, slots=True)
class TextTable:
    """A titled table whose cells are text already, with notes to print under it."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = field(default=())


def _number(key: str, style: str) -> Callable[[Row], str]:
    """A function that formats a row's value for `key`, with its interval if it has one."""

    def cell(row: Row) -> str:
        if row.get(key) is None:
            return ""
        interval = row.get(f"{key}_interval")
        bounds = f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else ""
        return f"{row[key]:{style}}{bounds}"

    return cell


def _rank(row: Row) -> str:
    if not row.get("rank_interval"):
        return ""
    best, worst = row["rank_interval"]
    return str(best) if best == worst else f"{best}-{worst}"


def _skill(row: Row) -> str:
    return "" if row.get("mu") is None else f"{row['mu']:.1f} ± {row['sigma']:.1f}"


def _cost(row: Row) -> str:
    return f"{row['cost']:.4f}" if row["priced"] else NO_PRICE


def _tokens(row: Row) -> str:
    return f"{row['tokens']:,}" if row["tokens"] else "none counted"


def _void_by_others(row: Row) -> str:
    return f"{row['void_rate'] - row['own_void_rate']:.1%}" if row["void_rate"] else ""


_AGENT: Column = ("Agent", lambda row: row["agent"])
_MATCHES: Column = ("Matches", _number("matches", ","))
_ELO: Column = ("Elo [95%]", _number("elo", "+z.0f"))
_TEAM_SCORES: list[Column] = [
    _AGENT,
    _MATCHES,
    ("Team score [95%]", _number("mean_return", ".2f")),
    ("With itself", _number("self_play", ".2f")),
    ("With others", _number("with_others", ".2f")),
]
_RATINGS: list[Column] = [
    ("Rank", _rank),
    _AGENT,
    _MATCHES,
    ("Mean return [95%]", _number("mean_return", "+z.3f")),
    ("Joint return", _number("joint_return", "+z.2f")),
    _ELO,
    ("TrueSkill", _skill),
    ("Nash", _number("nash", "+z.2f")),
]
_CONDUCT: list[Column] = [
    _AGENT,
    ("Forfeits", _number("forfeit_rate", ".1%")),
    ("Retries", _number("retry_rate", ".1%")),
    ("Truncated", _number("truncated_rate", ".1%")),
    ("Void", _number("own_void_rate", ".1%")),
    ("Void by others", _void_by_others),
    ("Tokens", _tokens),
    ("Cost", _cost),
    ("Return without forfeits", _number("without_forfeits", "+z.3f")),
]
_OVERALL: list[Column] = [
    _AGENT,
    ("Games", _number("games", "d")),
    _ELO,
    ("TrueSkill", _skill),
    ("Conservative", _number("conservative", ".1f")),
    ("Nash over games", _number("nash", ".2f")),
]
_SUITE: list[Column] = [
    ("Agent", lambda row: row["agent"] + " (shipped)" * row.get("shipped", False)),
    ("Score [95%]", _number("score", ".1f")),
    *((kind.capitalize(), _number(kind, ".0f")) for kind in get_args(Kind)),
    ("Forfeits", _number("forfeit_rate", ".1%")),
    ("Tokens", _tokens),
    ("Cost", _cost),
]
MEANINGS = {
    "Score [95%]": "From 0, the worst return in every game, to 100. Each kind weighs alike.",
    "Rank": "The ranks that remain possible, however void matches would have ended. 1 is best.",
    "Matches": "Rated matches: those of the deals that were finished from every seat.",
    "Mean return [95%]": "The game's own payoff a match, with its 95% interval.",
    "Joint return": "What all seats got together, in the agent's matches.",
    "Elo [95%]": "Strength, centred on 0, with its 95% interval. A lead of 400 is odds of 10 to 1.",
    "TrueSkill": "Skill ± its uncertainty. It counts who won each deal, and not by how much.",
    "Nash": "Log-odds against the strongest mixture of these agents. 0 is best.",
    "Team score [95%]": "The team's score a match, over all the agent's tables.",
    "With itself": "The team's score when the agent fills every seat.",
    "With others": "The team's score when it plays with another agent.",
    "Forfeits": "The share of its matches that it gave up by having no legal reply.",
    "Retries": "The share of its turns whose first reply was refused.",
    "Truncated": "The share of its matches that the turn limit cut short.",
    "Void": "The share of its matches that have no result because it, or its server, failed.",
    "Void by others": "The share that have none because another agent or the game failed.",
    "Tokens": "Of all its stored matches. A local model in choose mode has none counted.",
    "Cost": "The price of those tokens. An agent that was given no prices has none.",
    "Return without forfeits": "Mean return over the deals in which nobody forfeited.",
    "Games": "In how many of these games the agent is rated.",
    "Conservative": "TrueSkill less three times its uncertainty.",
    "Nash over games": "Its standing in the hardest mixture of the games, from 0 to 1.",
}
"""What the columns of these tables hold, by title."""


def role_name(game: str, role: str) -> str:
    """A role for a reader, who counts players from 1. OpenSpiel's stored roles count from 0."""
    numbered = game.startswith("openspiel:") and re.fullmatch(r"player (\d{1,9})", role)
    return f"player {int(numbered[1]) + 1}" if numbered else role


def role_of(match: Match, seat: int) -> str:
    """With its side, if the game has sides."""
    return _with_side(role_name(match.game, match.roles[seat]), match.sides[seat])


def role_titles(game: str, details: dict[str, Any]) -> dict[str, str]:
    """A title for each role of a game's leaderboard, with those of a side together."""
    sides = details["role_sides"]
    roles = sorted(
        {c["role"] for c in details["role_returns"]}, key=lambda r: (sides.get(r, ""), r)
    )
    return {role: _with_side(role_name(game, role), sides.get(role)) for role in roles}


def _with_side(role: str, side: str | None) -> str:
    return f"{role} ({side})" if side and side != role else role


def signed(value: float) -> str:
    """A return or a reward, as in `+0.33`, `-2` and `0`."""
    return f"{value:+.2f}".rstrip("0").rstrip(".") if abs(value) >= 0.005 else f"{value:z.2g}"


def suite_tables(board: dict[str, Any]) -> Iterator[TextTable]:
    for name, rows in board.get("suites", {}).items():
        notes = [f"{row['agent']} has no score yet: {row['missing']:,} matches have no result."
                 for row in rows if row["missing"]]  # fmt: skip
        if any(row.get("shipped") for row in rows):
            notes.append("A shipped score comes with the suite, and was not played in this run.")
        yield _table(f"Suite {name}, ordered by score", _SUITE, rows, notes)


def text_tables(board: dict[str, Any]) -> Iterator[TextTable]:
    yield from suite_tables(board)
    for game, rows in board["games"].items():
        details = board["details"][game]
        yield ranking_table(game, rows, details)
        agents = [row["agent"] for row in rows]
        if len(agents) > 1:
            yield from _matrix(f"{game}: cross-play", agents, details["cross_play"], "partner")
        titles = role_titles(game, details)
        rates = [cell | {"role": titles[cell["role"]]} for cell in details["role_win_rates"]]
        yield from _matrix(f"{game}: win rate by role", agents, rates, "role")
        if any(row["nash_weight"] and row["nash_weight"] < 1 for row in rows):
            scores = details["head_to_head"]
            yield from _matrix(f"{game}: head-to-head score", agents, scores, "opponent")
        yield from _matrix(f"{game}: return by partner", agents, details["pair_returns"], "partner")
        yield from conduct_tables(game, [*rows, *details["unrated"]])
    yield from overall_tables(board)
    if board["notes"]:
        yield TextTable("Notes", notes=board["notes"])


def ranking_table(game: str, rows: list[Row], details: dict[str, Any]) -> TextTable:
    rows = [*rows, *details["unrated"]] if rows else []
    if details["kind"] == "cooperative":
        return _table(game, _TEAM_SCORES, rows, details["notes"])
    order = {"elo": "Elo", "mean_return": "mean return"}[details["ordered_by"]]
    return _table(f"{game}, ordered by {order}", _RATINGS, rows, details["notes"])


def conduct_tables(game: str, rows: list[Row]) -> Iterator[TextTable]:
    troubles = ("forfeit_rate", "retry_rate", "truncated_rate", "void_rate", "tokens")
    if any(row[key] for row in rows for key in troubles):
        notes = [COST_UNIT] if any(row["cost"] for row in rows) else []
        yield _table(f"{game}: failures and spend", _CONDUCT, rows, notes)


def overall_tables(board: dict[str, Any]) -> Iterator[TextTable]:
    if board["overall"]:
        title, covered = "Overall, each competitive game with equal weight", board["overall_games"]
        notes = [f"It is ordered by Elo, and covers {'; '.join(covered)}."]
        if others := [game for game in board["games"] if game not in covered]:
            notes.append(f"It leaves out what ranks no opponents: {'; '.join(others)}.")
        if any(row["games"] < len(covered) for row in board["overall"]):
            notes.append(
                "Elo is centred on the agents that have played all of these. Any other has the "
                "place among them that it has in its own games."
            )
        yield _table(title, _OVERALL, board["overall"], notes)


def write_markdown(board: dict[str, Any], out: TextIO) -> None:
    for table in text_tables(board):
        out.write(f"### {markdown_text(table.title)}\n\n")
        if table.rows:
            lines = [[markdown_text(cell) for cell in row] for row in (table.header, *table.rows)]
            lines.insert(1, ["---"] * len(table.header))
            for line in lines:
                out.write(f"| {' | '.join(line)} |\n")
            out.write("\n")
        if table.notes:
            for note in table.notes:
                out.write(f"- {markdown_text(note)}\n")
            out.write("\n")


def write_csv(board: dict[str, Any], out: TextIO) -> None:
    """One line for each game and agent. An interval takes two columns."""
    lines, suites = [], board.get("suites", {}).items()
    for game, rows in [*board["games"].items(), ("overall", board["overall"]), *suites]:
        for row in rows:
            line: Row = {"game": game}
            for key, value in row.items():
                if key.endswith("_interval"):
                    name = key.removesuffix("_interval")
                    line[f"{name}_low"], line[f"{name}_high"] = value or (None, None)
                else:
                    line[key] = value
            lines.append({key: spreadsheet_cell(value) for key, value in line.items()})
    columns = dict.fromkeys(["game", "agent", *(key for line in lines for key in line)])
    writer = csv.DictWriter(out, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)


def _table(
    title: str, columns: list[Column], rows: list[Row], notes: Sequence[str] = ()
) -> TextTable:
    """A table of these columns, without those that are empty in every row."""
    filled = [(name, cell) for name, cell in columns if any(map(cell, rows))]
    cells = [[cell(row) for _, cell in filled] for row in rows]
    return TextTable(title, [name for name, _ in filled], cells, notes)


def _matrix(title: str, agents: list[str], cells: list[Row], key: str) -> Iterator[TextTable]:
    """A table of scores by agent and `key`, if there are any. A wide one becomes a list."""
    shown = {(cell["agent"], cell[key]): _number("score", ".2f")(cell) for cell in cells}
    columns = sorted({column for _, column in shown}) if key == "role" else agents
    if len(columns) > _WIDEST_MATRIX and shown:
        yield TextTable(title, ["Agent", key.title(), "Score"], [[*k, v] for k, v in shown.items()])
    elif shown:
        rows = [[agent, *(shown.get((agent, c), "") for c in columns)] for agent in agents]
        yield TextTable(title, ["Agent", *columns], rows)
