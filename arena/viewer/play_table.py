"""What a person sees of their match: the board, and beside it their turn or the ending.

play.js turns its clicks and its form into moves.
"""

from collections.abc import Iterator

from agents import Decision
from arena.records import Match
from arena.reports.boards import role_of, signed
from arena.viewer import address, boards, ending
from arena.viewer.human_match import HumanMatch
from arena.viewer.markup import Node, el, label
from arena.viewer.parts import folded, payoff, seated, table, text_block
from games import GameInfo
from games.registry import rules_of
from games.rules import TEXT_LIMIT
from games.talk import MESSAGE_LIMIT

_FEW_MOVES = 14
"""With more legal moves than this, a move can also be typed."""


def whole(human_match: HumanMatch, run: str | None = None) -> Node:
    """`run` is the one that stores the match."""
    if decision := human_match.decision():
        panel = _turn(human_match, decision)
    elif human_match.result:
        panel = _ending(human_match, human_match.result, run)
    else:
        panel = el(
            ".panel", el("h3", "The others cannot go on"), text_block(human_match.problem or "")
        )
    return el(
        ".split.play",
        el("", _board(human_match, decision)),
        el("", panel, rules(human_match.game, opened=False)),
        data_turn=human_match.turn_token,
    )


def rules(game: GameInfo, opened: bool) -> Node:
    return folded("Rules", el("p.rules", game.rules), unfolded=opened)


def _board(human_match: HumanMatch, decision: Decision | None) -> Node | None:
    if (view := human_match.view()) is None:
        return None
    mover, legal = (human_match.seat, decision.legal_moves) if decision else (None, ())
    scene = boards.Scene(
        view,
        human_match.names,
        mover,
        clickable=legal,
        since=human_match.since,
        near=human_match.seat,
        ended=decision is None,
    )
    return boards.draw(rules_of(human_match.game.spec).name, scene)


def _turn(human_match: HumanMatch, decision: Decision) -> Node:
    answers = ", ".join(human_match.answers)
    problems = [human_match.problem] if human_match.problem else []
    problems = problems or [attempt.problem or "" for attempt in decision.refused[-1:]]
    return el(
        ".panel",
        el("h3", "Your turn"),
        el("p", answers and f"Your opponent played {answers}."),
        el("", (el(".failed", el("b", "Refused: "), problem) for problem in problems)),
        el("form", _fields(decision), autocomplete="off"),
        folded("As a model reads it", text_block(decision.text)),
    )


def _fields(decision: Decision) -> Iterator[Node]:
    def field(title: str, name: str, limit: int) -> Node:
        return el("label", title, el("input", name=name, type="text", maxlength=limit))

    if decision.talk:
        yield el(".entering", field("Say", "message", MESSAGE_LIMIT))
    if not decision.needs_move:
        yield el("button", "Speak")
        return
    if decision.free_text:
        typed = field(f"Type {decision.free_text}", "move", TEXT_LIMIT)
        yield el(".entering", typed, el("button", "Send"))
    elif len(decision.legal_moves) > _FEW_MOVES:
        yield el(".entering", field("Move", "move", TEXT_LIMIT), el("button", "Play it"))
    moves = (el("button", move, type="button", data_move=move) for move in decision.legal_moves)
    yield el(".moves", moves)


def _ending(human_match: HumanMatch, match: Match, run: str | None) -> Node:
    stored = el("p.muted", "It is not stored, since the viewer cannot write to its folder.")
    if run:
        replay = address.link("replay", "Replay", run=run, match=match.id)
        stored = el(
            "p.links", replay, address.link("", "Leaderboard", run=run, game=label(match.game))
        )
    if not match.returns:
        return el(".panel", el("h3", "The match is void"), text_block(match.reason or ""), stored)
    seats = enumerate(zip(match.seats, match.returns, strict=True))
    rows = ([seated(n, agent), role_of(match, n), payoff(paid)] for n, (agent, paid) in seats)
    return el(
        ".panel",
        el("h3", f"The match is over. Your return: {signed(match.returns[human_match.seat])}"),
        None if match.offender is None else el("p", f"Player {match.offender + 1} forfeited."),
        ending.explanation(match, human_match.game),
        table(["Agent", "Role", "Return"], rows),
        stored,
    )
