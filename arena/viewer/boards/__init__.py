"""Draws a game's view. A drawing gets nothing else, so it shows no more than its seat may know."""

from collections.abc import Callable, Iterator

from arena.viewer.boards import diplomacy, duels, grids, hanabi, hidden_roles, trades, words
from arena.viewer.boards.scene import Scene, log
from arena.viewer.markup import Content, Node, el
from arena.viewer.parts import seat_badge
from games.rules import View

__all__ = ["DRAWINGS", "Scene", "draw"]

DRAWINGS: dict[str, Callable[[Scene], Content]] = {
    "kuhn_poker": duels.kuhn_poker,
    "kuhn_match": duels.kuhn_match,
    "leduc_poker": duels.leduc_poker,
    "liars_dice": duels.liars_dice,
    "pig": duels.pig,
    "tiny_hanabi": duels.tiny_hanabi,
    "rock_paper_scissors": duels.repeated,
    "prisoners_dilemma": duels.repeated,
    "stag_hunt": duels.repeated,
    "tic_tac_toe": grids.tic_tac_toe,
    "connect_four": grids.connect_four,
    "chess": grids.chess,
    "mini_hanabi": hanabi.hanabi,
    "simple_hanabi": hanabi.hanabi,
    "hanabi": hanabi.hanabi,
    "negotiation": trades.negotiation,
    "bargaining": trades.bargaining,
    "diplomacy": diplomacy.diplomacy,
    "avalon": hidden_roles.avalon,
    "werewolf": hidden_roles.werewolf,
    "word_clues": words.word_clues,
    "hidden_word": words.hidden_word,
}


def draw(game: str, scene: Scene) -> Node:
    """A game with no drawing of its own has its text in its view."""
    view, drawing = scene.view, DRAWINGS.get(game, _as_text)
    board = (
        el("p.muted", "Planning, before the deal") if "planning_round" in view else drawing(scene)
    )
    plan = log([seat_badge(seat), el(".bubble", text)] for seat, text in view.get("plan", ()))
    return el(".board", board, plan, _seats_own(view), data_game=game)


def _as_text(scene: Scene) -> Node:
    """It scrolls to its end, where the news are. TextArena's whole truth has each seat's text."""
    text, seat = scene.view["text"], scene.near if scene.mover is None else scene.mover
    if not isinstance(text, str):
        text = max(text, key=len) if seat is None else text[seat]
    return el("pre.follow", text)


def _seats_own(view: View) -> Iterator[Node]:
    """What the options `other_play` and `subgoals` give each seat."""
    for seat, labels in enumerate(view.get("labels", ())):
        if changed := [f"{word} as {label}" for word, label in labels.items() if word != label]:
            yield el("p.muted", f"Player {seat + 1} reads {', '.join(changed)}.")
    for seat, goal in enumerate(view.get("goals", ())):
        if goal:
            yield el("p.muted", f"Player {seat + 1} follows goal {goal}.")
