"""The Altair charts. Vega draws every label as text."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

_HEIGHT, _FEW_POINTS, _MOST_POINTS = 290, 25, 400
_PALETTE = ("#3d82e0", "#e08a1e", "#27a36a", "#d6403a", "#9a68d4", "#1ea5bd", "#d05c98", "#8a919c")
_INK = _PALETTE[0]
_LEGEND = alt.Legend(
    title=None,
    orient="right",
    labelLimit=110,
    symbolType="stroke",
    symbolSize=300,
    symbolStrokeWidth=2.5,
    symbolOpacity=1,
)

Chart = alt.Chart | alt.LayerChart | alt.FacetChart
Curve = tuple[str, str, dict[int, float]]
"""A run, a series within it, and the values by step."""


def curves(title: str, lines: Sequence[Curve], runs: Sequence[str], x_title: str) -> Chart:
    """With several runs, colour tells the runs apart and dashes the series."""
    points = pd.DataFrame(
        [(run, series, *point) for run, series, curve in lines for point in _thinned(curve)],
        columns=["run", "series", "step", "value"],
    )
    named = list(dict.fromkeys(series for _, series, _ in lines))
    colour, dashes = _colour("series", named), {}
    if len(runs) > 1:
        colour = _colour("run", runs)
        dashes["strokeDash"] = alt.StrokeDash("series:N", legend=_LEGEND if any(named) else None)
    base = alt.Chart(points).encode(_steps(x_title), _values("value", None), colour)
    sparse = max(len(curve) for *_, curve in lines) <= _FEW_POINTS
    dots = base.mark_circle(size=45, opacity=int(sparse)).encode(
        tooltip=["run:N", "series:N", "step:Q", alt.Tooltip("value:Q", format=".4~f")]
    )
    return (base.mark_line().encode(**dashes) + dots).properties(title=title, height=_HEIGHT)


def skills(
    bands: Sequence[tuple[str, int, float, float]], runs: Sequence[str], x_title: str
) -> Chart:
    """Each run's TrueSkill by step, from (run, step, mu, sigma)."""
    points = pd.DataFrame(
        [(run, step, mu, mu - 2 * sigma, mu + 2 * sigma) for run, step, mu, sigma in bands],
        columns=["run", "step", "mu", "low", "high"],
    )
    base = alt.Chart(points).encode(_steps(x_title), _colour("run", runs))
    band = base.mark_area(opacity=0.2).encode(_values("low", None), y2="high:Q")
    line = base.mark_line(point=True).encode(
        _values("mu", None), tooltip=["run:N", "step:Q", alt.Tooltip("mu:Q", format=".2f")]
    )
    return (band + line).properties(title="Checkpoint rating (TrueSkill ± 2 sigma)", height=_HEIGHT)


def scatter(rows: Sequence[tuple[Any, ...]], x_title: str, y_title: str) -> Chart:
    """Named points with intervals, from (name, x, y, low, high)."""
    points = pd.DataFrame(rows, columns=["agent", "x", "y", "low", "high"])
    scale = alt.Scale(domain=[0, 1.25 * points["x"].max()], padding=20, nice=False)
    base = alt.Chart(points).encode(
        alt.X("x:Q", title=x_title, scale=scale, axis=alt.Axis(tickCount=6))
    )
    height = _values("y", y_title)
    return alt.layer(
        base.mark_rule(color=_INK).encode(_values("low", y_title), y2="high:Q"),
        base.mark_circle(size=90, opacity=1, color=_INK).encode(height, tooltip=["agent:N"]),
        base.mark_text(align="left", dx=9, limit=180, color=_INK, size=13).encode(
            height, text="agent:N"
        ),
    ).properties(height=320)


def _colour(field: str, names: Sequence[str]) -> alt.Color:
    scale = alt.Scale(domain=list(names), range=list(_PALETTE))
    return alt.Color(f"{field}:N", scale=scale, legend=_LEGEND if len(names) > 1 else None)


def _steps(title: str) -> alt.X:
    return alt.X("step:Q", title=title, axis=alt.Axis(tickMinStep=1, format="d", tickCount=8))


def _values(field: str, title: str | None) -> alt.Y:
    return alt.Y(
        f"{field}:Q", title=title, scale=alt.Scale(zero=False), axis=alt.Axis(format=".4~r")
    )


def _thinned(curve: dict[int, float]) -> list[tuple[int, float]]:
    """Evenly spaced points, the newest among them."""
    return list(curve.items())[:: -(len(curve) // _MOST_POINTS + 1)]
