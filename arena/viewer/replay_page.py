from itertools import islice

import pandas as pd
import streamlit as st

from arena.records import Match, Turn
from arena.reports.terminal import ending, seat_label
from arena.reports.text import printable
from arena.store import Run
from arena.store.reader import Summary
from arena.viewer.widgets import line, plain_text

_LISTED_MATCHES = 500


def show(run: Run) -> None:
    if match_id := _choose_match(run):
        _show_match(run.match(match_id))


def _choose_match(run: Run) -> str | None:
    first, second, third = st.columns([2, 2, 1])
    game = first.selectbox("Game", list(run.games()), format_func=printable)
    agent = second.selectbox(
        "Agent", list(run.agents()), index=None, format_func=printable, placeholder="Any"
    )
    deal = third.number_input("From deal", min_value=0)
    fitting = (
        match
        for match in run.summaries()
        if match.game == game and match.deal >= deal and (agent is None or agent in match.table)
    )
    labels = {match.id: _label(match) for match in islice(fitting, _LISTED_MATCHES)}
    if not labels:
        st.info("No match fits.")
        return None
    return st.selectbox("Match", list(labels), format_func=lambda match_id: labels[match_id])


def _label(match: Summary) -> str:
    returns = [f" {payoff:+zg}" for payoff in match.returns] or [""] * len(match.seats)
    seats = ", ".join(name + payoff for name, payoff in zip(match.seats, returns, strict=True))
    step = "" if match.step is None else f", step {match.step}"
    return printable(f"Deal {match.deal}{step}: {seats} ({match.outcome}, {match.id[:8]})")


def _show_match(match: Match) -> None:
    if match.turns:
        key, last = f"turn of {match.id}", len(match.turns)
        number = st.session_state.setdefault(key, 1)
        with st.container(horizontal=True, vertical_alignment="center"):
            for label, shortcut, to in (
                ("Back", "Left", number - 1),
                ("Next", "Right", number + 1),
            ):
                st.button(
                    label,
                    shortcut=shortcut,
                    disabled=not 1 <= to <= last,
                    on_click=st.session_state.update,
                    args=({key: to},),
                )
            line(f"Turn {number} of {last}: {seat_label(match, match.turns[number - 1].seat)}")
        if last > 1:
            st.slider("Turn", 1, last, key=key, label_visibility="collapsed")
        _show_turn(match.turns[number - 1])
    else:
        st.info("This match has no moves.")
    st.subheader("Result")
    payoffs = (f"{seat_label(match, seat)}: {r:+zg}" for seat, r in enumerate(match.returns))
    line("\n".join([ending(match), *payoffs]))


def _show_turn(turn: Turn) -> None:
    asked, answered = st.columns([3, 2])
    with asked:
        st.subheader("Prompt")
        plain_text(turn.prompt)
    with answered:
        st.subheader("Reply")
        for attempt in turn.attempts:
            for label, text in (
                ("Reasoning", attempt.reply.reasoning),
                ("Text", attempt.reply.text),
            ):
                if text:
                    st.caption(label)
                    plain_text(text)
            if attempt.problem:
                line(f"Refused: {attempt.problem}")
        if turn.message is not None:
            line(f"Says: {turn.message}" if turn.message else "Says nothing.")
        if turn.move is not None:
            line(f"Plays: {turn.move}")
        if policy := turn.reply.probabilities:
            odds = pd.DataFrame({"Move": map(printable, policy), "Probability": policy.values()})
            bar = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1)
            st.dataframe(odds, hide_index=True, column_config={"Probability": bar})
