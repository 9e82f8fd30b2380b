"""Beside the last board of a replay: how the match ended, and what led to that."""

from collections.abc import Mapping, Sequence

from arena.analysis.prices import Price, Pricer
from arena.analysis.stories import KeyEvent
from arena.records import Match
from arena.reports.boards import role_of
from arena.viewer import address
from arena.viewer.markup import Content, Node, el, flags, label
from arena.viewer.parts import payoff, seated, table, text_block
from arena.viewer.place import Place
from games import GameInfo

_AFTER_A_FORFEIT = {
    "zero-sum": "The offender gets {low}, and the opponents share what it pays.",
    "hidden-role": "The offender's side gets {low}, and the other side wins.",
    "cooperative": "The whole team gets {low}.",
    "mixed-motive": "The offender gets {low}, and the others keep what they had earned.",
}
_VOID = "This match came to no result. It is not rated, and nor are the other seatings of its deal."
_TRUNCATED = "It was stopped at the limit on turns. Each seat keeps what it had earned by then."


def result(
    place: Place,
    prices: Mapping[int, Price | None],
    pricer: Pricer | None,
    story: Sequence[KeyEvent],
) -> Node:
    match, rows = place.match, []
    for seat, agent in enumerate(match.seats):
        own = [p for at, p in prices.items() if p and match.turns[at].seat == seat]
        costs = [str(sum(p.blunder for p in own)), f"{sum(p.cost for p in own):.2f}"]
        rows.append(
            [
                seated(seat, agent),
                label(role_of(match, seat)),
                payoff(match.returns[seat]) if match.returns else "",
                *(costs if own else ["", ""] if pricer else []),
            ]
        )
    culprit = "" if match.offender is None else f" by Player {match.offender + 1}"
    return el(
        ".panel",
        el("h3", f"Result: {match.outcome}{culprit}"),
        explanation(match, place.game),
        # It may quote the offender's reply.
        text_block(match.reason)
        if match.reason and place.viewer in (None, match.offender)
        else None,
        table(
            ["Agent", "Role", "Return", *(["Blunders", "Cost of moves"] if pricer else [])], rows
        ),
        el("p.muted", f"Moves are {pricer.method}.") if pricer else None,
        _story(place, story) if story else None,
    )


def explanation(match: Match, game: GameInfo) -> Node | None:
    """What an ending other than the game's own means for the returns."""
    if match.outcome == "forfeit":
        low = f"the game's lowest return, {game.return_range[0]:zg}"
        penalty = _AFTER_A_FORFEIT[game.kind].format(low=low)
        return el("p", f"A seat with no legal reply after its retries forfeits. {penalty}")
    text = {"void": _VOID, "truncated": _TRUNCATED}.get(match.outcome)
    return el("p", text) if text else None


def _story(place: Place, story: Sequence[KeyEvent]) -> Content:
    def entry(event: KeyEvent) -> Node:
        turn = address.link("replay", f"Turn {event.turn}", **place.query(turn=event.turn))
        decided = el("b", " This decided the match.") if event.loses else None
        return el(f"li{flags(deciding=decided)}", turn, el("span", event.text, decided))

    return [el("h4", "What led to it"), el("ol.story", map(entry, story))]
