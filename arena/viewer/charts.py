"""Charts as Vega-Lite specifications, which draw every label as text.

They are plain data, since Altair takes longer to check a page of them than a browser to draw it.
"""

from collections.abc import Sequence
from typing import Any

Chart = dict[str, Any]
Curve = tuple[str, str, dict[int, float]]
"""A run, a series within it, and the values by step."""

_HEIGHT, _FEW_POINTS, _MOST_POINTS = 290, 25, 250
_PALETTE = ["#3d82e0", "#e08a1e", "#27a36a", "#d6403a", "#9a68d4", "#1ea5bd", "#d05c98", "#8a919c"]
_LEGEND = {
    "title": None,
    "labelLimit": 110,
    "symbolType": "stroke",
    "symbolSize": 300,
    "symbolStrokeWidth": 2.5,
    "symbolOpacity": 1,
}


def curves(title: str, lines: Sequence[Curve], runs: Sequence[str], x_title: str) -> Chart:
    """A line chart. With several runs, colour tells the runs apart and dashes the series."""
    points = [
        {"run": run, "series": series, "step": step, "value": value}
        for run, series, curve in lines
        for step, value in _thinned(curve)
    ]
    named = list(dict.fromkeys(series for _, series, _ in lines))
    colour, dashes = _colour("series", named), {}
    if len(runs) > 1:
        colour = _colour("run", runs)
        dashes["strokeDash"] = {"field": "series", "legend": _LEGEND if any(named) else None}
    layers = [_layer("line", dashes)]
    if max(len(curve) for *_, curve in lines) <= _FEW_POINTS:
        layers.append(_dots("run", "series", "step", "value"))
    shared = {"x": _steps(x_title), "y": _axis("value"), "color": colour}
    return _chart(points, shared, layers) | {"title": title}


def skills(
    bands: Sequence[tuple[str, int, float, float]], runs: Sequence[str], x_title: str
) -> Chart:
    """Each run's TrueSkill by step, from (run, step, mu, sigma)."""
    points = [
        {"run": run, "step": step, "mu": mu, "low": mu - 2 * sigma, "high": mu + 2 * sigma}
        for run, step, mu, sigma in bands
    ]
    layers = [_layer("area", _interval(), opacity=0.2), _layer("line", {})]
    if len(points) <= _FEW_POINTS * len(runs):
        layers.append(_dots("run", "step", "mu"))
    shared = {"x": _steps(x_title), "y": _axis("mu"), "color": _colour("run", runs)}
    return _chart(points, shared, layers) | {"title": "Checkpoint rating (TrueSkill ± 2 sigma)"}


def scatter(rows: Sequence[tuple[Any, ...]], x_title: str, y_title: str) -> Chart:
    """Named points with intervals, from (name, spend, rating, low, high)."""
    points = [dict(zip(("agent", "spend", "rating", "low", "high"), r, strict=True)) for r in rows]
    room_for_names = 1.25 * max(point["spend"] for point in points)
    scale = {"domain": [0, room_for_names], "padding": 20, "nice": False}
    shared = {
        "x": _axis("spend", x_title, tickCount=6) | {"scale": scale},
        "y": _axis("rating", y_title),
        "color": {"value": _PALETTE[0]},
    }
    names = _layer("text", {"text": {"field": "agent"}}, align="left", dx=9, limit=180, size=13)
    layers = [_layer("rule", _interval(y_title)), _dots("agent", "spend", "rating"), names]
    return _chart(points, shared, layers)


def _chart(points: list[dict[str, Any]], shared: Chart, layers: list[Chart]) -> Chart:
    return {"data": {"values": points}, "encoding": shared, "layer": layers, "height": _HEIGHT}


def _layer(kind: str, encoding: Chart, **look: object) -> Chart:
    return {"mark": {"type": kind, **look}, "encoding": encoding}


def _dots(*fields: str) -> Chart:
    return _layer("circle", {"tooltip": [{"field": f} for f in fields]}, size=50, opacity=1)


def _interval(title: str | None = None) -> Chart:
    return {"y": _axis("low", title), "y2": {"field": "high"}}


def _colour(field: str, names: Sequence[str]) -> Chart:
    scale = {"domain": list(names), "range": _PALETTE}
    return {"field": field, "scale": scale, "legend": _LEGEND if len(names) > 1 else None}


def _steps(title: str) -> Chart:
    return _axis("step", title, tickMinStep=1, tickCount=8, format="d")


def _axis(field: str, title: str | None = None, **look: object) -> Chart:
    axis = {"title": title, "format": ",.4~r", **look}
    return {"field": field, "type": "quantitative", "scale": {"zero": False}, "axis": axis}


def _thinned(curve: dict[int, float]) -> list[tuple[int, float]]:
    """Evenly spaced points, the newest among them."""
    return list(curve.items())[:: -(len(curve) // _MOST_POINTS + 1)]
