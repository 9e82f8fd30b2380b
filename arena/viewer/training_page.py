"""Curves of one or more runs, and what a run has learned."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import streamlit as st

from arena.store import Run, open_run
from arena.viewer import address, charts, evolution, live, strategy
from arena.viewer.markup import label

_FIRST = ("exploitability", "evaluation return", "return", "entropy")
_SHOWN_AT_ONCE = 4

Metrics = dict[str, dict[int, float]]


def show(run: Run, runs: Mapping[str, Path]) -> None:
    live.follow(run.folder)
    evolved = run.settings().get("command") == "evolve"
    shown = st.session_state["run shown"]
    if not (metrics := run.metrics()) and not evolved:
        st.info("This run has no curves. `selfplay train` and `selfplay evolve` record them.")
        return
    by_run = {shown: metrics}
    for other in _choose_others([name for name in runs if name != shown]):
        with open_run(runs[other]) as opened:
            live.follow(opened.folder)
            by_run[other] = opened.metrics()
    drawn = _charts(by_run, "Generation" if evolved else "Step")
    _in_pairs(drawn[:_SHOWN_AT_ONCE])
    if rest := drawn[_SHOWN_AT_ONCE:]:
        # Drawn only when opened: each chart takes a browser a tenth of a second.
        more = st.expander("More curves", key="more curves", on_change="rerun")
        with more:
            _in_pairs(rest if more.open else [])
    evolution.show(run)
    strategy.show(run)


def _in_pairs(drawn: list[charts.Chart]) -> None:
    for start in range(0, len(drawn), 2):
        for column, chart in zip(st.columns(2, gap="large"), drawn[start:], strict=False):
            column.vega_lite_chart(chart)


def _choose_others(names: list[str]) -> list[str]:
    chosen = list(dict.fromkeys(st.query_params.get_all("compare")))
    if unknown := [name for name in chosen if name not in names]:
        raise address.BadLink(f"There is no other run {label(unknown[0])} here.")
    if names:
        st.session_state["compare"] = chosen
        st.multiselect(
            "Overlay other runs",
            names,
            key="compare",
            width=740,
            placeholder="None",
            on_change=lambda: address.update(compare=st.session_state["compare"]),
        )
    return chosen


def _charts(by_run: Mapping[str, Metrics], x_title: str) -> list[charts.Chart]:
    """A chart for each family of metrics: `return/first` and `return/second` share one."""
    families: dict[str, list[charts.Curve]] = defaultdict(list)
    bands = []
    for run, metrics in by_run.items():
        sigmas = metrics.get("trueskill/sigma", {})
        bands += [
            (run, at, mu, sigmas.get(at, 0)) for at, mu in metrics.get("trueskill/mu", {}).items()
        ]
        for name, curve in metrics.items():
            family, _, series = name.partition("/")
            if family != "trueskill":
                families[family].append((run, label(series), curve))
    order = [family for family in dict.fromkeys([*_FIRST, *families]) if family in families]
    drawn = [
        charts.curves(label(f).capitalize(), families[f], list(by_run), x_title) for f in order
    ]
    if bands:
        drawn.insert(1, charts.skills(bands, list(by_run), x_title))
    return drawn
