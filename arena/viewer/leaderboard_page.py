"""Who is ahead, by how much, against whom, in which role and at what cost."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import streamlit as st

from arena.reports.boards import (
    Row,
    conduct_tables,
    overall_tables,
    ranking_table,
    role_titles,
    suite_tables,
)
from arena.standings import leaderboard
from arena.store import Run
from arena.viewer import address, live, spending
from arena.viewer.markup import Content, Node, el, label, percent
from arena.viewer.parts import name, notes, section, table, whisker
from arena.viewer.surface import draw
from arena.viewer.tables import explained, plain

_WIDEST_MATRIX = 40
_MEASURES = {"elo": "Elo", "mean_return": "Mean return"}
_PAIRINGS = {
    "head_to_head": ("Head to head", "The row's score against the column, from 0 to 1"),
    "cross_play": ("Cross-play", "The team's score"),
    "pair_returns": ("By partner", "The row's mean return at a table with the column"),
}


def show(run: Run) -> None:
    board = live.remembered(run, "ratings", "Rating the matches", lambda: leaderboard(run.folder))
    several = len(board["games"]) > 1
    game = address.choice("Game", "game", board["games"], required=not several, unset="All games")
    if game is not None:
        rows, details = board["games"][game], board["details"][game]
        if not rows:
            st.info("No match is rated yet.")
        draw("leaderboard", of_game(game, rows, details))
        if rows:
            order = details["ordered_by"]
            spending.show_against_rating(run, rows, order, _MEASURES[order])
    elif several:
        draw("overall", across_games(board))
    else:
        st.info("No match is rated yet.")
    whole_run = game is None or not several
    draw("notes", spending.totals(run) if whole_run else None, notes(board["notes"]))


def across_games(board: dict[str, Any]) -> Content:
    tables = (plain(t.title, t) for t in (*suite_tables(board), *overall_tables(board)))
    return [tables, _by_game(board)] if len(board["games"]) > 1 else None


def of_game(game: str, rows: list[Row], details: dict[str, Any]) -> Content:
    conduct = conduct_tables(game, [*rows, *details["unrated"]])
    failures = [plain("Failures and spend", found) for found in conduct]
    if not rows:
        return [notes(details["notes"]), failures]
    matrices = el(".pair", _pairings(game, rows, details), _roles(game, rows, details))
    return [_ranking(game, rows, details), matrices, failures]


def _by_game(board: dict[str, Any]) -> Node:
    """Each agent's mean return in each game."""
    games, details = board["games"], board["details"]
    unrated = [row for each in details.values() for row in each["unrated"]]
    agents = [row["agent"] for rows in (board["overall"], *games.values(), unrated) for row in rows]
    means = {(game, row["agent"]): row["mean_return"] for game in games for row in games[game]}
    header = ["Agent", *(address.link("", name(game), game=label(game)) for game in games)]
    lines = (
        [name(agent), *(f"{means[g, agent]:+z.2f}" if (g, agent) in means else "" for g in games)]
        for agent in dict.fromkeys(agents)
    )
    links = "A game's name leads to its ratings and intervals."
    return section("By game", table(header, lines), about="Mean return a match.", links=links)


def _ranking(game: str, rows: list[Row], details: dict[str, Any]) -> Node:
    found, key = ranking_table(game, rows, details), details["ordered_by"]
    rated = [row for row in rows if row[key] is not None]
    ends = [end for row in rated for end in row[f"{key}_interval"] or [row[key]]]
    at, lines = found.header.index("Agent"), []
    for row, texts in zip([*rows, *details["unrated"]], found.rows, strict=True):
        cells: list[Content] = [*texts, ""]
        cells[at] = address.link(
            "matches", name(row["agent"]), game=label(game), agent=label(row["agent"])
        )
        if row.get(key) is not None:
            cells[-1] = whisker(row[key], row[f"{key}_interval"], min(ends), max(ends))
        lines.append(cells)
    ranking = explained([*found.header, _MEASURES[key]], lines)
    about = f"Ordered by {_MEASURES[key].replace('Mean', 'mean')}, with 95% intervals."
    return section("Ratings", ranking, notes(found.notes), about=about)


def _pairings(game: str, rows: list[Row], details: dict[str, Any]) -> Node | None:
    if (kind := next((kind for kind in _PAIRINGS if details[kind]), None)) is None:
        return None
    cells, (title, score) = details[kind], _PAIRINGS[kind]
    key, even = ("opponent", 0.5) if kind == "head_to_head" else ("partner", None)
    agents = [row["agent"] for row in rows[:_WIDEST_MATRIX]]
    met = {cell[key] for cell in cells}

    def to_matches(cell: Row, text: Content) -> Node:
        pairing = {"agent": label(cell["agent"]), "other": label(cell[key])}
        only = 1 if cell["agent"] == cell[key] else None
        return address.link("matches", text, game=label(game), only=only, by_anyone=1, **pairing)

    columns = {agent: name(agent) for agent in agents if agent in met}
    matrix = _matrix(agents, columns, cells, key, even, to_matches)
    cut = f" Only the best {_WIDEST_MATRIX} agents." * (len(rows) > _WIDEST_MATRIX)
    return section(title, matrix, about=f"{score}.{cut}", links="A cell leads to its matches.")


def _roles(game: str, rows: list[Row], details: dict[str, Any]) -> Node:
    cells, about, even = details["role_returns"], "Mean return.", None
    if details["role_win_rates"]:
        cells, about, even = details["role_win_rates"], "Win rate.", 0.5
    elif details["kind"] == "zero-sum":
        even = 0.0
    if details["kind"] == "cooperative":
        about = (
            "The team's score. Each seat counts here, so a match with itself weighs more than in "
            "the ratings, which count each match once."
        )
    roles = {role: name(title) for role, title in role_titles(game, details).items()}
    agents = [row["agent"] for row in rows]
    matrix = _matrix(agents, roles, cells, "role", even, lambda _, text: text)
    return section("By role", matrix, about=about)


def _matrix(
    agents: list[str],
    columns: Mapping[str, Node],
    cells: list[Row],
    key: str,
    even: float | None,
    wrap: Callable[[Row, Content], Content],
) -> Node:
    """A table of scores, shaded by the distance from `even`, or else from the lowest score."""
    by_place = {(cell["agent"], cell[key]): cell for cell in cells}
    middle = min(cell["score"] for cell in cells) if even is None else even
    reach = max(abs(cell["score"] - middle) for cell in cells) or 1.0

    def line(agent: str) -> Iterator[Content]:
        yield name(agent)
        for column in columns:
            if (cell := by_place.get((agent, column))) is None:
                yield ""
                continue
            lead, interval = (cell["score"] - middle) / reach, cell["score_interval"]
            bounds = interval and el("small", f"{interval[0]:z.2f} to {interval[1]:z.2f}")
            yield el(
                f"td.heat.{'below' if lead < 0 else 'above'}",
                wrap(cell, [f"{cell['score']:z.2f}", bounds]),
                style=f"--heat:{percent(0.4 * abs(lead))}",
                title=f"{cell['deals']:,} deals",
            )

    return table(["", *columns.values()], map(line, agents), ".matrix")
