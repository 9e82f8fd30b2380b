"""What the agents of a run have spent, and what rating that bought."""

import streamlit as st

from arena.reports.boards import COST_UNIT, NO_PRICE, Row
from arena.store import Run
from arena.store.totals import Spending, spending
from arena.viewer import charts, live
from arena.viewer.markup import Content, Node, el
from arena.viewer.parts import name, section, short_name, table
from arena.viewer.surface import draw

_HEADER = ["Agent", "In all", "Of that, in void matches", "In no ended match"]
_AXES = {"cost": "Cost a rated match, in the prices' currency", "tokens": "Tokens a rated match"}


def totals(run: Run) -> Node | None:
    """Each agent's paid replies over the whole run."""
    if not (found := live.remembered(run, "spending", "Adding up", lambda: spending(run))):
        return None
    about = f"Cost and tokens of every reply in this run, in all its games. {COST_UNIT}"
    return section("Total spending", table(_HEADER, map(_cells, found)), about=about)


def _cells(spent: Spending) -> list[Content]:
    def amount(cost: float | None, tokens: int) -> Content:
        price = NO_PRICE if spent.cost is None else f"{cost:.4f}"
        return [price, el("small.muted.below", f"{tokens:,} tokens")] if tokens or cost else "0"

    whole = amount(spent.cost, spent.tokens)
    if spent.cost is not None and spent.unpriced_tokens:
        whole = [whole, el("small.muted.below", f"{spent.unpriced_tokens:,} without a price")]
    void = amount(spent.void_cost, spent.void_tokens)
    return [name(spent.agent), whole, void, amount(spent.other_cost, spent.other_tokens)]


def show_against_rating(run: Run, rows: list[Row], key: str, measure: str) -> None:
    """A chart of cost for the agents that have one, and of tokens if that leaves any out."""
    models = {n for n, own in run.agents().items() if own.get("kind") in ("hf", "checkpoint")}
    uncounted = [row["agent"] for row in rows if row["agent"] in models and not row["tokens"]]
    rated = [row for row in rows if row[key] is not None and row["agent"] not in uncounted]
    priced = [row for row in rated if row["priced"]]
    unpriced = ", ".join(short_name(row["agent"]) for row in rated if not row["priced"])
    drawn = {"cost": priced} if any(row["cost"] for row in priced) else {}
    if any(row["tokens"] for row in rated) and (unpriced or not drawn):
        drawn["tokens"] = rated
    about = None if drawn else "No rated agent in this game used tokens or money."
    if unpriced:
        about = f"Without prices, and so shown only by tokens: {unpriced}."
    if uncounted:
        left_out = "A local model in choose mode has no tokens counted, and is left out."
        about = f"{about} {left_out}" if unpriced else left_out
    draw("cost", section("Rating against cost", about=about))
    for spend, shown in drawn.items():
        points = [
            (
                short_name(row["agent"], 32),
                row[spend] / row["matches"],
                row[key],
                *(row[f"{key}_interval"] or [row[key]] * 2),
            )
            for row in shown
        ]
        st.vega_lite_chart(charts.scatter(points, _AXES[spend], measure))
