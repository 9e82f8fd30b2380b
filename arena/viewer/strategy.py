"""A checkpoint's poker strategy beside an equilibrium."""

from collections.abc import Mapping

import streamlit as st

import games
from arena.store import Run
from arena.viewer import address
from arena.viewer.markup import Node, el
from arena.viewer.parts import bar, section, table
from arena.viewer.surface import draw
from games.solvers import POKERS

_LOOKS = {"fold": "move2", "check": "move1", "call": "move3", "bet": "move0", "raise": "move0"}
_BY_GAP = "largest gap first"
_ORDERS = ("order of play", _BY_GAP)
_GAP = "The gap is the share of probability that would have to move to match the equilibrium."
_ABOUT = {
    "kuhn_poker": "This is one equilibrium of many: the first player may bet a Jack up to a third "
    "of the time, if it bets a King three times as often."
}


def show(run: Run) -> None:
    for game in POKERS:
        if not (steps := run.artefact_steps(f"strategy/{game}")):
            continue
        draw(f"{game} title", section(f"Strategy in {game}", about=_ABOUT.get(game)))
        step = address.step_slider("Checkpoint at step", game, steps)
        learned = run.artefacts(f"strategy/{game}", step)[step]
        with st.spinner("Solving the game"):
            solved = games.equilibrium(game)
        with st.container(horizontal=True):
            order = address.choice("Order", f"order_{game}", _ORDERS, required=True)
            words = address.typed("Situations with the words", f"filter_{game}").lower().split()
        gaps = {
            text: _gap(learned.get(text, {}), solved[text])
            for text in sorted(solved, key=_hand_last)
            if all(word in text.lower() for word in words)
        }
        texts = sorted(gaps, key=lambda t: -gaps[t]) if order == _BY_GAP else list(gaps)
        rows = (
            [el(".situation", t), _mix(learned.get(t, {})), _mix(solved[t]), f"{gaps[t]:.0%}"]
            for t in texts
        )
        header = ["Situation", f"Learned by step {step}", "Equilibrium", "Gap"]
        about = f"{len(texts)} of {len(solved)} situations. {_GAP}"
        draw(game, el("p.muted", about), table(header, rows, ".tall.strategy"))


def _gap(learned: Mapping[str, float], solved: Mapping[str, float]) -> float:
    """The total variation distance."""
    return sum(abs(learned.get(move, 0.0) - p) for move, p in solved.items()) / 2


def _hand_last(text: str) -> tuple[int, str, int]:
    """A sort key: short histories first, and in each the cards from low to high."""
    story, _, card = text.rpartition("Your card: ")
    return story.count("."), story, "JQK".find(card[:1])


def _mix(policy: Mapping[str, float]) -> Node:
    shares = [(_LOOKS.get(move, "move1"), p, f"{move} {p:.0%}") for move, p in policy.items()]
    return el("", bar(shares), el("small.muted.in-words", ", ".join(text for *_, text in shares)))
