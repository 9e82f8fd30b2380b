"""One match, turn by turn. The frame after the last turn shows how it ended."""

from dataclasses import dataclass, field, replace

import streamlit as st

from arena.analysis import stories
from arena.analysis.playback import Playback, play_back
from arena.analysis.prices import Price, Pricer, pricer_for
from arena.records import Match
from arena.store import Run
from arena.store.selection import Selection
from arena.viewer import address, boards, branches, ending, live, timeline, turns
from arena.viewer.launch import is_named
from arena.viewer.markup import Content, Node, el, label
from arena.viewer.parts import folded, lineup
from arena.viewer.place import Place, linked_place
from arena.viewer.surface import draw
from games import InputError


@dataclass(frozen=True, slots=True)
class Analysis:
    """A match's playback and move prices, worked out once. Prices are added as they are found."""

    playback: Playback | None
    pricer: Pricer | None
    prices: dict[int, Price | None] = field(default_factory=dict)

    def known_at(self, place: Place) -> dict[int, Price | None]:
        """The prices that this view may show."""
        return {
            at: price
            for at, price in self.prices.copy().items()
            if not place.has_secrets or place.match.turns[at].seat == place.viewer
        }


def show(run: Run) -> None:
    if (match := _linked_match(run)) is None:
        live.follow(run.folder)
        st.info("This run has no match yet.")
        return
    summary = next(run.summaries([match.id]))
    analysis = _analysis(match.game, match.seed, match.id, summary.line, match)
    place = linked_place(match, run.games()[match.game], "autoplay" in st.query_params)
    shown = st.container()
    if analysis.pricer and analysis.pricer.exact:
        _price(analysis)
    with shown:
        draw("replay", _frame(run, place, summary.step, analysis))
    if _price(analysis):
        st.rerun()


def _frame(run: Run, place: Place, step: int | None, analysis: Analysis) -> Content:
    controls: Content = el("p.notice", "This match has no moves.")
    if place.match.turns:
        controls = [timeline.stepper(place), timeline.chips(place, analysis.known_at(place))]
    stored = {} if step is None else run.artefacts("advantages", step).get(step, {})
    advantage = dict(enumerate(stored.get(place.match.id, ()))).get(place.at)
    rules = folded("Rules", el("p.rules", place.game.rules))
    sides = el(".split", el("", board(place, analysis), rules), panel(place, analysis, advantage))
    return [_heading(run, place, step), branches.links(run, place), controls, sides]


def panel(place: Place, analysis: Analysis, advantage: float | None = None) -> Node:
    """What stands beside the board: the turn, or the ending."""
    match, prices = place.match, analysis.known_at(place)
    if place.ended:
        story = stories.tell(analysis.playback) if analysis.playback else []
        return ending.result(place, prices, analysis.pricer, story)
    if place.viewer not in (None, match.turns[place.at].seat):
        return turns.private_turn(place)
    return turns.turn(place, prices.get(place.at), analysis.pricer, advantage, analysis.playback)


def _linked_match(run: Run) -> Match | None:
    if (match_id := st.query_params.get("match")) is None:
        return next((run.match(first.id) for first in run.select(Selection(), limit=1)), None)
    try:
        return run.match(match_id)
    except InputError as error:
        if error.__cause__:  # The match is there, and cannot be read.
            raise
        raise address.BadLink(str(error)) from None


@st.cache_resource(max_entries=32, show_spinner=False)
def _analysis(game: str, seed: int, match_id: str, line: str, _match: Match) -> Analysis:
    """A match's analysis, cached by id and play: a resumed run may reuse an id for other play."""
    playback = play_back(_match, is_named(game))
    return Analysis(playback, pricer_for(game, is_named(game)) if playback else None)


def _price(analysis: Analysis) -> bool:
    """Price what is still unpriced, and say if there was any. A click interrupts this."""
    if analysis.playback is None or analysis.pricer is None:
        return False
    count = len(analysis.playback.match.turns)
    if not (missing := [at for at in range(count) if at not in analysis.prices]):
        return False
    progress = st.empty()
    for at in missing:
        # Only solved games have secrets, and there the number of turns may be one.
        progress.progress(0.0 if analysis.pricer.exact else at / count, "Pricing the moves")
        analysis.prices[at] = analysis.pricer.price(analysis.playback, at)
    progress.empty()
    return True


def _heading(run: Run, place: Place, step: int | None) -> Node:
    match = place.match
    facts = [label(match.game), f"deal {match.deal}", *[f"step {step}"] * (step is not None)]
    if match.branching:
        facts.append("a branch")
    # Who won tells a seat who is on its side, and a count of moves how many seats acted.
    knows_all = place.ended or not place.has_secrets
    if match.prefix:
        position = f"the position after {len(match.prefix)} moves"
        facts.append(f"from {position if knows_all else 'a later position'}")
    return el(
        ".heading",
        lineup(match.seats, match.returns if knows_all else ()),
        el("span.muted", " · ".join([*facts, *[match.outcome] * knows_all])),
        el(".links", _other_seatings(run, place)),
    )


def _other_seatings(run: Run, place: Place) -> Content:
    """Links that keep the reader's seat, and with it the same share of the deal's secrets."""
    match, seats = place.match, place.match.seats
    turned = {replace(match, seats=seats[n:] + seats[:n]).id: n for n in range(len(seats))}
    stored = {other.id for other in run.summaries(list(turned))} - {match.id}
    others = {other: places for other, places in turned.items() if other in stored}

    def link(text: str, other: str) -> Node:
        return address.link("replay", text, **place.query(match=other))

    if len(seats) == 2:
        return [link("Same deal from the other seat", other) for other in others]
    links = [link(str(places), other) for other, places in others.items()]
    return [el("span.muted", "Same deal with the table turned by"), links] if links else None


def board(place: Place, analysis: Analysis) -> Node:
    match, at, viewer = place.match, place.at, place.viewer
    turn = match.turns[at] if at < len(match.turns) else None
    if (playback := analysis.playback) is None:
        seen = [t for t in match.turns[: at + 1] if viewer in (None, t.seat)]
        about = "This game's rules are not loaded here, so this is the latest text that a seat got."
        latest = el("pre.follow", seen[-1].observation) if seen else None
        return el(".board", el("p.muted", about), latest)
    hides_nothing = playback.rules.perfect_information
    mover = turn.seat if turn and (hides_nothing or viewer in (None, turn.seat)) else None
    # The result beside it reveals all, so the last board does too.
    view = playback.view(at, None) | {"seat": viewer} if place.ended else playback.view(at, viewer)
    scene = boards.Scene(view, match.seats, mover, near=viewer, ended=place.ended)
    if turn and turn.move and hides_nothing:
        price = analysis.prices.get(at)
        scene = replace(
            scene,
            played=playback.view_after(at, turn.move),
            better=playback.view_after(at, price.best) if price and price.blunder else None,
        )
    return boards.draw(playback.rules.name, scene)
