"""Who is ahead, by how much, against whom, in which role and at what cost."""

from collections.abc import Callable, Iterator
from typing import Any

import streamlit as st

from arena.reports.boards import Row, TextTable, conduct_tables, overall_tables, ranking_table
from arena.standings import leaderboard
from arena.store import Run
from arena.viewer import address, charts, live
from arena.viewer.markup import Content, Node, el, label, percent
from arena.viewer.parts import name, notes, section, table, whisker
from arena.viewer.surface import draw

_WIDEST_MATRIX = 40
_MEASURES = {"elo": "Elo", "mean_return": "Mean return"}


def show(run: Run) -> None:
    board = live.remembered(run, "ratings", "Rating the matches", lambda: leaderboard(run.folder))
    with st.container(width=360):
        game = address.choice("Game", "game", board["games"], required=True)
    if game is None or not (rows := board["games"][game]):
        st.info("No match is rated yet.")
        draw("notes", notes(board["details"][game]["notes"] if game else board["notes"]))
        return
    details = board["details"][game]
    draw(
        "leaderboard",
        _ranking(game, rows, details),
        el(".pair", _pairings(game, rows, details), _roles(rows, details)),
        (_plain("Failures and spend", found) for found in conduct_tables(game, rows)),
    )
    _rating_against_cost(rows, details["ordered_by"])
    overall = (_plain(found.title, found) for found in overall_tables(board))
    draw("overall", overall, notes(board["notes"]))


def _ranking(game: str, rows: list[Row], details: dict[str, Any]) -> Node:
    found, key = ranking_table(game, rows, details), details["ordered_by"]
    rated = [row for row in rows if row[key] is not None]
    ends = [end for row in rated for end in row[f"{key}_interval"] or [row[key]]]
    at, lines = found.header.index("Agent"), []
    for row, texts in zip(rows, found.rows, strict=True):
        cells: list[Content] = [*texts]
        cells[at] = address.link(
            "matches", name(row["agent"]), game=label(game), agent=label(row["agent"])
        )
        if row[key] is not None:
            cells.append(whisker(row[key], row[f"{key}_interval"], min(ends), max(ends)))
        lines.append(cells)
    ranking = table([*found.header, _MEASURES[key]], lines)
    about = f"Ordered by {_MEASURES[key].replace('Mean', 'mean')}, with 95% intervals."
    return section("Ratings", ranking, notes(found.notes), about=about)


def _pairings(game: str, rows: list[Row], details: dict[str, Any]) -> Node | None:
    together = details["kind"] == "cooperative"
    key, cells = (
        ("partner", details["cross_play"]) if together else ("opponent", details["head_to_head"])
    )
    if not cells:
        return None
    agents = [row["agent"] for row in rows[:_WIDEST_MATRIX]]
    met = {cell[key] for cell in cells}

    def to_matches(cell: Row, text: Content) -> Node:
        pairing = {"agent": label(cell["agent"]), "other": label(cell[key])}
        return address.link("matches", text, game=label(game), **pairing)

    columns = [agent for agent in agents if agent in met]
    matrix = _matrix(agents, columns, cells, key, None if together else 0.5, to_matches)
    score = "The team's score" if together else "The row's score against the column, from 0 to 1"
    cut = f" Only the best {_WIDEST_MATRIX} agents." * (len(rows) > _WIDEST_MATRIX)
    about = f"{score}. A cell leads to its matches.{cut}"
    return section("Cross-play" if together else "Head to head", matrix, about=about)


def _roles(rows: list[Row], details: dict[str, Any]) -> Node:
    cells, about, even = details["role_returns"], "Mean return.", None
    if details["role_win_rates"]:
        cells, about, even = details["role_win_rates"], "Win rate.", 0.5
    elif details["kind"] == "zero-sum":
        even = 0.0
    roles = sorted({cell["role"] for cell in cells})
    agents = [row["agent"] for row in rows]
    matrix = _matrix(agents, roles, cells, "role", even, lambda _, text: text)
    return section("By role", matrix, about=about)


def _matrix(
    agents: list[str],
    columns: list[str],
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

    return table(["", *map(name, columns)], map(line, agents), ".matrix")


def _plain(title: str, found: TextTable) -> Node:
    return section(
        title, table(found.header, ([name(agent), *rest] for agent, *rest in found.rows))
    )


def _rating_against_cost(rows: list[Row], key: str) -> None:
    spend = next((kind for kind in ("cost", "tokens") if any(row[kind] for row in rows)), None)
    about = None if spend else "No agent in this game used tokens or money."
    draw("cost", section("Rating against cost", about=about))
    if spend:
        points = [
            (
                label(row["agent"]),
                row[spend] / row["matches"],
                row[key],
                *(row[f"{key}_interval"] or [row[key]] * 2),
            )
            for row in rows
            if row[key] is not None
        ]
        st.vega_lite_chart(
            charts.scatter(points, f"{spend.capitalize()} a rated match", _MEASURES[key])
        )
