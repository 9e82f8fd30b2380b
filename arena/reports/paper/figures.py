"""The figures. Nothing in them is told by colour alone, so that they read in greyscale."""

import io
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.ticker import MaxNLocator

from arena.reports.names import short_names
from arena.reports.run_groups import Spread

_WIDTH, _ROW = 5.5, 0.26
"""In inches: the text of a one-column paper, and one agent's row."""
_FONT = "DejaVu Sans"
_STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 8.5,
    "axes.titlesize": 8.5,
    "text.parse_math": False,  # A name may hold dollar signs.
    "pdf.fonttype": 42,  # Many publishers refuse Type 3 fonts.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
}
# Their numbers share no factor, so every line of the first 210 has a look of its own.
_COLOURS = ("#0b3c6f", "#d55e00", "#009e73", "#000000", "#cc79a7", "#56a0d9", "#8c6d1f")
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (3, 1, 1, 1, 1, 1)))
_MARKERS = "os^DvX"
_MARKERS_ON_A_LINE = 8
_LARGEST_LABELLED_MATRIX = 12


class Point(NamedTuple):
    """An agent's rating. Ratings in different groups are not on one scale."""

    label: str
    value: float
    interval: Sequence[float] | None
    group: int = 1


class Bar(NamedTuple):
    """A bar's length, and the text beside it."""

    value: float
    text: str


def style() -> AbstractContextManager[None]:
    """Figures are drawn and saved within this, whatever the user's own matplotlib settings."""
    return matplotlib.style.context(["default", _STYLE])


def labels(names: Iterable[str], width: int) -> dict[str, str]:
    """A short, distinct label for each name. A character that the font lacks shows as its code."""
    drawable = {name: "".join(map(_drawable, name)) for name in names}
    short = short_names(drawable.values(), width)
    return {name: short[text] for name, text in drawable.items()}


def ratings(points: Sequence[Point], x_title: str) -> Figure:
    figure, (axes,) = _rows_of_agents([point.label for point in points], panels=1)
    for row, point in enumerate(points):
        if point.interval:
            axes.plot(point.interval, [row, row], color=_COLOURS[0], marker="|", linewidth=1.2)
        if row and point.group != points[row - 1].group:
            axes.axhline(row - 0.5, color="0.3", linestyle=":", linewidth=0.8)
    axes.plot([point.value for point in points], range(len(points)), "o", color=_COLOURS[0])
    axes.set_xlabel(x_title)
    return figure


def bars(names: Sequence[str], panels: Mapping[str, Sequence[Bar]]) -> Figure:
    """A panel for each quantity, with a bar for each agent."""
    figure, all_axes = _rows_of_agents(names, len(panels))
    for axes, (title, own) in zip(all_axes, panels.items(), strict=True):
        drawn = axes.barh(range(len(names)), [bar.value for bar in own], 0.6, color="#4a77a8")
        axes.bar_label(drawn, [bar.text for bar in own], padding=2, size=7)
        axes.set(xlabel=title, xticks=[])
        axes.spines["bottom"].set_visible(False)
    return figure


def matrix(
    names: Sequence[str],
    scores: Mapping[tuple[str, str], float],
    title: str,
    limits: tuple[float, float] | tuple[None, None],
    columns: Sequence[str] = (),
    starred: Container[tuple[str, str]] = (),
) -> Figure:
    """Each row's score beside each column's agent, or in other `columns`. Darker is higher."""
    columns = columns or names
    grid = np.array([[scores.get((row, column), np.nan) for column in columns] for row in names])
    longest = max(map(len, columns))
    height = 0.6 + 0.045 * longest + min(0.42 * len(names), max(3.4, 0.14 * len(names)))
    height += 0.5 * (columns is not names)
    figure = Figure(figsize=(max(_WIDTH, height), height))
    axes = figure.subplots()
    shades = matplotlib.colormaps["Blues"].with_extremes(bad="none")
    image = axes.pcolormesh(grid, cmap=shades, vmin=limits[0], vmax=limits[1], edgecolors="white")
    lowest, highest = image.get_clim()
    centres = np.arange(len(columns)) + 0.5
    axes.set_xticks(centres, columns, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if max(grid.shape) <= _LARGEST_LABELLED_MATRIX:
        for (row, column), score in np.ndenumerate(grid):
            if not np.isnan(score):
                ink = "white" if score > lowest + 0.6 * (highest - lowest) else "black"
                size = 8 if len(columns) < 8 else 6
                x, y = column + 0.5, row + 0.5
                text = f"{score:z.2f}" + "*" * ((names[row], columns[column]) in starred)
                axes.text(x, y, text, ha="center", va="center", color=ink, size=size)
    figure.colorbar(image, label=title)
    return figure


def curves(
    lines: Mapping[str, Mapping[int, Spread]], looks: Sequence[int], x_title: str, y_title: str
) -> Figure:
    """Each line's mean, in a band from its lowest seed to its highest.

    `looks` numbers the lines, so that an experiment looks the same in every figure.
    """
    columns = 2 if max(map(len, lines)) <= 36 else 1
    figure = Figure(figsize=(_WIDTH, 2.8 + 0.18 * -(-len(lines) // columns)))
    axes, handles = figure.subplots(), []
    for look, curve in zip(looks, lines.values(), strict=True):
        steps, (means, lows, highs, _) = list(curve), zip(*curve.values(), strict=True)
        colour, dashes = _COLOURS[look % len(_COLOURS)], _DASHES[look % len(_DASHES)]
        if lows != highs:
            axes.fill_between(steps, lows, highs, color=colour, alpha=0.13, linewidth=0)
            for edge in (lows, highs):  # In grey, only its dashes say whose band it is.
                axes.plot(steps, edge, color=colour, linestyle=dashes, linewidth=0.4)
        marker, every = _MARKERS[look % len(_MARKERS)], max(1, len(steps) // _MARKERS_ON_A_LINE)
        handles += axes.plot(
            steps, means, color=colour, linestyle=dashes, marker=marker, markevery=every, ms=4
        )
    axes.set(xlabel=x_title, ylabel=y_title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.grid()
    figure.legend(handles, list(lines), loc="outside lower center", ncols=columns, handlelength=4)
    return figure


def saved(figure: Figure, kind: str) -> bytes:
    """A figure as a `pdf` or `png` file. It has no date, so equal figures are equal bytes."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None)
    figure.set_layout_engine("none")  # Laying it out again would take as long, and change nothing.
    return file.getvalue()


def _rows_of_agents(names: Sequence[str], panels: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH, 0.6 + _ROW * len(names)))
    all_axes = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    all_axes[0].set_yticks(range(len(names)), names)
    all_axes[0].set_ylim(len(names) - 0.5, -0.5)
    for axes in all_axes:
        axes.grid(axis="x")
        axes.tick_params(axis="y", length=0)
    return figure, all_axes


@cache
def _drawable(character: str) -> str:
    has_glyph = character.isprintable() and get_font(findfont(_FONT)).get_char_index(ord(character))
    return character if has_glyph else ascii(character)[1:-1]
