from collections import defaultdict

import altair as alt
import pandas as pd
import streamlit as st

from arena.reports.text import printable
from arena.store import Run

_FIRST = ("exploitability", "evaluation return", "return", "entropy")


def show(run: Run) -> None:
    """One chart for each family of metrics: `return/first` and `return/second` share one."""
    families: dict[str, list[tuple[int, float, str]]] = defaultdict(list)
    for name, curve in run.metrics().items():
        family, _, series = printable(name).partition("/")
        families[family] += [(step, value, series) for step, value in curve.items()]
    if not families:
        st.info("This run has no training curves. `selfplay train` records them.")
        return
    columns = st.columns(2)
    order = [name for name in dict.fromkeys([*_FIRST, *families]) if name in families]
    for index, family in enumerate(order):
        points = pd.DataFrame(families[family], columns=["step", "value", "series"])
        legend = alt.Legend(title=None, orient="bottom") if points["series"].any() else None
        chart = alt.Chart(points, title=family.capitalize(), height=280).mark_line(point=True)
        columns[index % 2].altair_chart(
            chart.encode(
                alt.X("step:Q", title="Step"),
                alt.Y("value:Q", title=None),
                alt.Color("series:N", legend=legend),
                tooltip=["step", alt.Tooltip("value", format=".4f")],
            )
        )
