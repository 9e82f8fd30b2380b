"""Beside the board of a replay: one turn in full."""

from collections.abc import Iterator

from arena.analysis.playback import Playback
from arena.analysis.prices import Price, Pricer
from arena.records import Turn
from arena.reports.boards import role_of, signed
from arena.viewer import exchange
from arena.viewer.markup import Content, Node, el, flags, label
from arena.viewer.parts import bar, facts, folded, seated, table
from arena.viewer.place import Place
from arena.viewer.sent_picture import sent_picture
from games.library.diplomacy import NO_MESSAGE
from games.registry import is_plain
from games.talk import MESSAGE_LIMIT, spoken

_LISTED_MOVES, _FOLDED_MOVES = 9, 500

_PRIVATELY = {"whisper": "Whispers", "letter": "Writes"}


def turn(
    place: Place,
    price: Price | None,
    pricer: Pricer | None,
    advantage: float | None,
    playback: Playback | None,
) -> Node:
    match, made = place.match, place.match.turns[place.at]
    # A reward and an advantage come of what follows the turn, and of what the others hold.
    earned = () if place.has_secrets else _earnings(made, advantage)
    role = label(role_of(match, made.seat))
    return el(
        ".panel",
        _title(place),
        seated(made.seat, match.seats[made.seat], el("span.muted", f"as {role}")),
        _move(made),
        made.message and _said(place, made.message, playback),
        el("p.muted", "Says nothing.") if made.message == "" else None,
        _verdict(price, pricer) if price and pricer else None,
        _moves(made, price),
        facts([*earned, *_spending(made)]),
        exchange.replies(made),
        exchange.notes(made, match.turns[place.at + 1 :]),
        sent_picture(match, place.at, playback),
        exchange.prompt(made),
    )


def private_turn(place: Place) -> Node:
    about = "This turn is another seat's. The whole truth shows its prompt and reasoning."
    if place.has_secrets:
        about = (
            "This view steps through the seat's own turns, since it was shown nothing in between. "
            "The whole truth has every seat's turns."
        )
    return el(".panel", _title(place), el("p.muted", about))


def _title(place: Place) -> Node:
    turns = place.match.turns
    if not place.has_secrets:
        return el("h3", f"Turn {place.at + 1} of {len(turns)}")
    seat = turns[place.at].seat
    if seat != place.viewer:
        return el("h3", "Another seat's turn" if place.at else "The deal")
    number = sum(turn.seat == seat for turn in turns[: place.at + 1])
    return el("h3", f"Player {seat + 1}'s turn {number}")


def _move(made: Turn) -> Node | None:
    if made.move is None:
        return None
    if made.move in made.legal_moves:
        return el("p", "Plays ", el("b", made.move))
    asked = el("small.muted.below", f"Free text. The game asked for {made.free_text}.")
    return el("p", "Types ", el("b", el("q", made.move)), asked)


def _said(place: Place, message: str, playback: Playback | None) -> Node:
    """What the others heard. A user's own game may do anything with a message."""
    if not (is_plain(place.match.game) or place.match.game.startswith("textarena:")):
        return el("p", "Gives the game the message ", el("q", message))
    views = [playback.view(at, None) for at in (place.at, place.at + 1)] if playback else [{}, {}]
    before, after = (view.get("events", []) for view in views)
    kinds = (event["kind"] for event in after[len(before) :])
    verb = next((_PRIVATELY[kind] for kind in kinds if kind in _PRIVATELY), "Says")
    if place.match.turns[place.at].move == NO_MESSAGE:
        verb = "Does not send"
    heard = spoken(message)
    lost = len(" ".join(message.split())) - len(heard)
    cut = el("small.muted.below", f"The game cut off {lost:,} more characters.")
    return el(
        "p", f"{verb} ", el("q", heard), cut if len(heard) == MESSAGE_LIMIT and lost > 0 else None
    )


def _verdict(price: Price, pricer: Pricer) -> Node:
    """Green if the move is shown to be right, and grey if nothing is known against it."""
    proof = [] if price.tactic is None else [str(price.tactic)]
    if price.blunder or price.cost:
        cost = f"{price.cost:.2f}" if pricer.exact else f"an estimated {price.cost:.2f}"
        kind = "Blunder" if price.blunder else "Inaccuracy"
        headline = " ".join([f"{kind}: it costs {cost}.", *proof, f"Better: {price.best}"])
    elif proof:
        headline = proof[0]
    elif pricer.exact:
        headline = "No move is better." if price.sound else "Every move is worth the same."
    else:
        headline = "The search cannot tell whether a move is better."
    method = f"{pricer.method[0].upper()}{pricer.method[1:]}."
    if proof:
        method = f"The short win is proven. Other values are {pricer.method}."
    is_open = not (price.blunder or price.cost or price.sound)
    look = flags(blunder=price.blunder, sound=price.sound, open=is_open)
    return el(f".verdict{look}", el("b", headline), el("small", method))


def _moves(made: Turn, price: Price | None) -> Iterator[Node]:
    policy, values = made.reply.probabilities or {}, price.values if price else {}
    marked = (made.move, price and price.best)
    ranking = policy or values
    moves = sorted({**values, **policy}, key=lambda m: (m not in marked, -ranking.get(m, 0)))

    def cells(move: str) -> Iterator[Content]:
        yield el("b" if move == made.move else "span", label(str(move)))
        if policy:
            share = policy.get(move, 0.0)
            yield el(".odds", bar([("move0", share, "")]), f"{share:.1%}")
        if values:
            yield f"{values[move]:+z.2f}" if move in values else ""

    if moves:
        worth = "Expected return" if price and price.exact else "Estimated return"
        header = ["Move", *["Probability"] * bool(policy), *[worth] * bool(values)]
        yield table(header, map(cells, moves[:_LISTED_MOVES]), ".tight")
    if rest := moves[_LISTED_MOVES:]:
        yield folded(
            f"{len(rest):,} more moves",
            table(header, map(cells, rest[:_FOLDED_MOVES]), ".tight"),
        )


def _earnings(made: Turn, advantage: float | None) -> Iterator[tuple[str, str]]:
    if advantage is not None:
        yield "Advantage", f"{advantage:+z.3f}"
    if made.reward:
        yield "Reward", signed(made.reward)


def _spending(made: Turn) -> Iterator[tuple[str, str]]:
    if used := [attempt.reply.usage for attempt in made.attempts if attempt.reply.usage]:
        yield "Tokens in", f"{sum(usage.input_tokens for usage in used):,}"
        yield "Tokens out", f"{sum(usage.output_tokens for usage in used):,}"
        yield "Time", f"{sum(usage.seconds for usage in used):.2f} s"
        if cost := sum(usage.cost or 0.0 for usage in used):
            yield "Cost", f"{cost:.4g}"
