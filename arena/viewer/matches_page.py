"""The run's matches, filtered."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import streamlit as st

from arena.store import Run
from arena.store.reader import Summary
from arena.store.selection import FAILURES, RESULTS, Selection
from arena.viewer import address
from arena.viewer.branches import starts_later
from arena.viewer.markup import Content, el, label
from arena.viewer.parts import lineup, seat_badge, table
from arena.viewer.surface import draw

_A_PAGE, _MOST_PAGES = 25, 999_999_999
_RESULT_OF_AGENT = (
    "An agent whose seats both won and lost has a split result. A cooperative match has no "
    "result, unless a forfeit lost it."
)
_RESULT_OF_ANY = "Without an agent, a match fits if any seat had this result."


def show(run: Run) -> None:
    agents = list(run.agents())
    filters = [
        ("Game", "game", list(run.games())),
        ("Agent", "agent", agents),
        ("With or against", "other", agents),
        ("Agent's result", "result", list(RESULTS)),
        ("Failure", "failure", list(FAILURES)),
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        chosen: dict[str, Any] = {
            key: address.choice(title, key, options) for title, key, options in filters
        }
    with st.container(horizontal=True):
        by_anyone = address.switch("Count any seat's failure", "by_anyone")
        only = address.switch("No other agent at the table", "only")
    selection = Selection(**chosen, by_anyone=by_anyone, only=only)
    if not (count := run.count(selection)):
        elsewhere = run.count(replace(selection, by_anyone=True))
        st.info("No match fits." + f" In {elsewhere:,}, another seat failed so." * bool(elsewhere))
        return
    pages, wanted = math.ceil(count / _A_PAGE), address.number("page", 1, _MOST_PAGES) or 1
    page = st.session_state["page"] = min(wanted, pages)
    remarks = [f"{count:,} {'match' if count == 1 else 'matches'}."]
    if wanted > pages:
        remarks.append(f"There is no page {wanted:,}, so this is the last one.")
    if selection.result:
        remarks.append(_RESULT_OF_AGENT if selection.agent else _RESULT_OF_ANY)
    matches = run.select(selection, (page - 1) * _A_PAGE, _A_PAGE)
    stepped = any(match.step is not None for match in matches)
    draw(
        "matches",
        el("p.muted", " ".join(remarks)),
        table(header(stepped), (cells(m, stepped, starts_later(m)) for m in matches)),
    )
    if pages > 1:
        st.number_input(
            f"Page, of {pages:,}",
            1,
            pages,
            key="page",
            width=200,
            on_change=address.on_change("page", lambda page: address.update(page=page)),
        )


def header(stepped: bool) -> list[str]:
    return ["Match", "Game", "Deal", *["Step"] * stepped, "Seats and returns", "Turns", "Outcome"]


def cells(match: Summary, stepped: bool, is_later: bool) -> Iterator[Content]:
    yield address.link("replay", match.id[:8], look=".id", match=match.id)
    yield from (label(match.game), str(match.deal))
    if stepped:
        yield "" if match.step is None else str(match.step)
    yield lineup(match.seats, match.returns)
    later = el("small.muted.below", "from a later position") if is_later else None
    yield [str(sum(effort.turns for effort in match.efforts)), later]
    culprit = None if match.offender is None else [" by ", seat_badge(match.offender)]
    retried = sum(effort.retried_turns for effort in match.efforts)
    yield [
        el("span" if match.outcome == "finished" else "span.loss", match.outcome, culprit),
        el("span.muted", f" · refused in {retried} {'turn' if retried == 1 else 'turns'}")
        if retried
        else None,
    ]
