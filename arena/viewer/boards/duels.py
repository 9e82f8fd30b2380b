"""Two players across a table: cards, dice and repeated choices."""

from collections.abc import Sequence

from arena.viewer.boards.scene import Scene, facing, figure, log, move_log
from arena.viewer.markup import Content, Node, el, flags
from arena.viewer.parts import seat_badge
from games.rules import View

_PIPS = {1: "4", 2: "26", 3: "246", 4: "0268", 5: "02468", 6: "023568"}
"""The cells of a 3 by 3 grid that each face fills."""
_LATEST_ROUNDS = 10
_CHOICE_LOOKS = {"rock": 1, "paper": 0, "scissors": 2, "defect": 2, "hare": 2}


def kuhn_poker(scene: Scene) -> Content:
    history = scene.view["history"]
    paid = [mover for mover, move in history if move in ("bet", "call")]
    return [_poker_table(scene, [1 + paid.count(seat) for seat in range(2)]), move_log(history)]


def kuhn_match(scene: Scene) -> Content:
    """A hand ends and the next is dealt in one move, so only the log shows a showdown."""

    def summary(number: int, hand: View) -> Content:
        cards = ([seat_badge(seat), card or "?"] for seat, card in enumerate(hand["cards"]))
        moves = ", ".join(move for _, move in hand["history"])
        return [el("span.muted", f"Hand {number}"), cards, el("span.muted", moves)]

    earlier, chips = scene.view["earlier"], scene.view["chips"]
    gains = ([seat_badge(seat), el("span", f"{gain:+d}")] for seat, gain in enumerate(chips))
    now = [el("span.muted", f"Hand {len(earlier) + 1}. Chips so far"), gains]
    hands = (summary(number, hand) for number, hand in enumerate(earlier, start=1))
    return [kuhn_poker(scene), log([*hands, now])]


def leduc_poker(scene: Scene) -> Content:
    view = scene.view
    public = [
        el("small", "Public card"),
        _card(view["public_card"]) if view["public_card"] else el(".card.gap"),
    ]
    rounds = (
        [
            el("span.muted", f"Round {number}"),
            ([seat_badge(seat), el("span", move)] for seat, move in moves),
        ]
        for number, moves in enumerate(view["rounds"], start=1)
        if moves
    )
    return [_poker_table(scene, view["stakes"], public), log(rounds)]


def tiny_hanabi(scene: Scene) -> Content:
    cards = [el(f".card.plain.{c}", c) if c else _card(None) for c in scene.view["cards"]]
    return [facing(scene, cards), move_log(scene.view["history"])]


def liars_dice(scene: Scene) -> Content:
    hands, history = scene.view["dice"], scene.view["history"]
    count = max(len(hand or ()) for hand in hands)
    rolls = [el(".row", map(_die, hand or [None] * count)) for hand in hands]
    bid = next((move for _, move in reversed(history) if move != "liar"), "none")
    return [facing(scene, rolls, figure("Standing bid", bid)), move_log(history)]


def pig(scene: Scene) -> Content:
    view, last = scene.view, scene.view["last"]
    die = _die(last["roll"]) if last and last["roll"] else el(".die.gap")
    scores = [figure("Score", score) for score in view["scores"]]
    moves = [each["last"] for each in scene.since or [view] if each["last"]]
    return [
        facing(scene, scores, [die, figure("Turn total", view["turn_total"])]),
        move_log((move["seat"], _pig_move(move["roll"])) for move in moves),
    ]


def _pig_move(roll: int | None) -> str:
    if roll == 1:
        return "rolled a 1, and lost the turn total"
    return f"rolled a {roll}" if roll else "held"


def repeated(scene: Scene) -> Content:
    view, played = scene.view, scene.view["rounds_played"]
    rounds = list(
        enumerate(zip(*view["history"], strict=True), played - len(view["history"][0]) + 1)
    )
    lines = (
        el(".round", _choice(first), el("span.muted", str(number)), _choice(second))
        for number, (first, second) in reversed(rounds[-_LATEST_ROUNDS:])
    )
    left_out = played - _LATEST_ROUNDS
    totals = [figure("Total", f"{score:zg}") for score in view["scores"]]
    return [
        facing(scene, totals, figure("Rounds played", f"{played} of {view['rounds'] or '?'}")),
        el("", lines),
        el("small.muted", f"The first {left_out} rounds are left out.") if left_out > 0 else None,
    ]


def _poker_table(scene: Scene, stakes: Sequence[int], public: Content = None) -> Node:
    hands = [
        [
            _card(card),
            el(".row.stake", (el("i.coin") for _ in range(stake)), title=f"{stake} staked"),
        ]
        for card, stake in zip(scene.view["cards"], stakes, strict=True)
    ]
    return facing(scene, hands, [public, figure("Pot", sum(stakes))])


def _card(rank: str | None) -> Node:
    return (
        el(".card", el("b", rank[0]), el("small", rank))
        if rank
        else el(".card.back", title="Hidden")
    )


def _die(face: int | None) -> Node:
    if face is None:
        return el(".die.back", title="Hidden")
    return el(".die", (el(f"i{flags(pip=str(at) in _PIPS[face])}") for at in range(9)), title=face)


def _choice(move: str) -> Node:
    return el(f"span.choice.move{_CHOICE_LOOKS.get(move, 3)}", move)
