"""A leaderboard as sections of a report: ratings, head-to-head scores, cost and failures."""

from collections.abc import Iterator, Mapping
from typing import Any

from arena.reports import boards
from arena.reports.boards import Row, TextTable, suite_tables
from arena.reports.paper import figures
from arena.reports.paper.contents import Chart, Section, Table, flat

_RATING_TITLES = {"elo": "Elo", "mean_return": "Mean return"}
_FAILURES = {
    "forfeit_rate": "Forfeits",
    "retry_rate": "Retries",
    "truncated_rate": "Truncated",
    "own_void_rate": "Void",
}
_MOST_COLUMNS_WITH_INTERVALS = 6


def agents_in(board: dict[str, Any]) -> list[str]:
    """Every agent of a game that has ratings, also one that has no rated match itself."""
    listed = (
        [*rows, *board["details"][game]["unrated"]] for game, rows in board["games"].items() if rows
    )
    return list(dict.fromkeys(row["agent"] for rows in listed for row in rows))


def rating_sections(
    board: dict[str, Any], labels: Mapping[str, str], template: str = ""
) -> Iterator[Section]:
    """`template` tells this leaderboard from the report's others, if it has any."""
    suffix = f" ({template})" if template else ""
    for game, rows in board["games"].items():
        details = board["details"][game]
        if rows:
            yield _game_section(game + suffix, rows, details, labels)
        elif details["notes"]:
            yield Section(game + suffix, details["notes"])
    if rows := board["overall"]:
        (text,) = boards.overall_tables(board | {"overall": _labelled(rows, labels)})
        yield Section(
            f"Overall{suffix}",
            charts=[_ratings_chart(f"overall{suffix}", rows, "elo", labels)],
            tables=[Table(f"ratings overall{suffix}", text, list(map(flat, rows)))],
        )
    if board["notes"]:
        yield Section(f"Notes on the ratings{suffix}", board["notes"])


def _game_section(
    game: str, rows: list[Row], details: dict[str, Any], labels: Mapping[str, str]
) -> Section:
    shown, unrated = _labelled(rows, labels), _labelled(details["unrated"], labels)
    ranking = boards.ranking_table(game, shown, details | {"unrated": unrated})
    section = Section(
        game,
        charts=[_ratings_chart(game, rows, details["ordered_by"], labels)],
        tables=[Table(f"ratings {game}", ranking, [*map(flat, rows)])],
    )
    _add_pairs(section, [row["agent"] for row in rows], details, labels)
    section.charts.extend(_cost_chart(game, [*shown, *unrated]))
    section.charts.extend(_failures_chart(game, [*shown, *unrated]))
    data = [
        {key: row[key] for key in ("agent", *_FAILURES, "void_rate", "tokens")}
        | {"cost": _cost(row)}
        for row in (*rows, *details["unrated"])
    ]
    for text in boards.conduct_tables(game, [*shown, *unrated]):
        section.tables.append(Table(f"failures and cost {game}", text, data))
    return section


def _cost(row: Row) -> float | None:
    return row["cost"] if row["priced"] else None


def _cost_chart(game: str, rows: list[Row]) -> Iterator[Chart]:
    panels = {
        "Tokens": [figures.Bar(row["tokens"], f"{row['tokens']:,}") for row in rows],
        "Cost": [
            figures.Bar(row["cost"], f"{row['cost']:.3g}" if row["priced"] else boards.NO_PRICE)
            for row in rows
        ],
    }
    caption = f"{game}: what each agent used in all its stored matches."
    yield from _bar_chart(f"cost {game}", rows, panels, caption)


def _failures_chart(game: str, rows: list[Row]) -> Iterator[Chart]:
    panels = {
        f"{title} (%)": [figures.Bar(100 * row[key], f"{100 * row[key]:.1f}") for row in rows]
        for key, title in _FAILURES.items()
    }
    caption = f"{game}: failures as a share of each agent's matches, and retries of its turns."
    yield from _bar_chart(f"failures {game}", rows, panels, caption)


def _bar_chart(
    name: str, rows: list[Row], panels: Mapping[str, list[figures.Bar]], caption: str
) -> Iterator[Chart]:
    """The panels that are not all 0, if there are any."""
    if drawn := {title: own for title, own in panels.items() if any(bar.value for bar in own)}:
        yield Chart(name, figures.bars([row["agent"] for row in rows], drawn), caption)


def _ratings_chart(game: str, rows: list[Row], key: str, labels: Mapping[str, str]) -> Chart:
    points = [
        figures.Point(labels[r["agent"]], r[key], r.get(f"{key}_interval"), r.get("group", 1))
        for r in rows
        if r[key] is not None
    ]
    title = _RATING_TITLES[key]
    caption = f"{game}: {title[0].lower() + title[1:] if key == 'mean_return' else title}"
    caption += ", with 95% intervals." if any(point.interval for point in points) else "."
    if len({point.group for point in points}) > 1:
        caption += " A dotted line parts groups that never met, which cannot be compared."
    return Chart(f"ratings {game}", figures.ratings(points, title), caption)


def _add_pairs(
    section: Section, agents: list[str], details: dict[str, Any], labels: Mapping[str, str]
) -> None:
    """Add the head-to-head scores, or a cooperative game's cross-play, if there are any."""
    limits: tuple[float, float] | tuple[None, None]
    if details["cross_play"]:
        name, cells, other, limits = "cross-play", details["cross_play"], "partner", (None, None)
        meaning = "the team's score when the row's agent plays with the column's"
    else:
        name, cells, other, limits = "head-to-head", details["head_to_head"], "opponent", (0, 1)
        meaning = "the score of the row's agent against the column's, where 0.5 is level"
    if not cells or len(agents) < 2:
        return
    names, title = [labels[agent] for agent in agents], f"{section.title}: {meaning}"
    pairs = {(labels[cell["agent"]], labels[cell[other]]): cell for cell in cells}
    figure = figures.matrix(names, {k: cell["score"] for k, cell in pairs.items()}, "Score", limits)
    section.charts.append(Chart(f"{name} {section.title}", figure, f"{title}."))
    rows = [
        [f"{number}. {row}", *(_score(pairs.get((row, c)), len(names)) for c in names)]
        for number, row in enumerate(names, start=1)
    ]
    text = TextTable(title, ["Agent", *map(str, range(1, len(names) + 1))], rows)
    section.tables.append(Table(f"{name} {section.title}", text, list(map(flat, cells))))


def _score(cell: Row | None, columns: int) -> str:
    if cell is None:
        return ""
    interval = cell["score_interval"] if columns <= _MOST_COLUMNS_WITH_INTERVALS else None
    return f"{cell['score']:.2f}" + (" [{:.2f}, {:.2f}]".format(*interval) if interval else "")


def _labelled(rows: list[Row], labels: Mapping[str, str]) -> list[Row]:
    return [row | {"agent": labels[row["agent"]]} for row in rows]


def suite_section(board: dict[str, Any]) -> Section:
    tables = [
        Table(f"suite {name}", text, list(map(flat, rows)))
        for (name, rows), text in zip(board["suites"].items(), suite_tables(board), strict=True)
    ]
    return Section("Suite", tables=tables)
