"""Two matches that differ only in what a seat cannot know give that seat the same replay."""

import json

import pytest
import streamlit as st

import games
from agents import Reply
from arena.engine.runner import play_in_order
from arena.records import Fixture
from arena.store import RunWriter
from arena.viewer import replay_page
from arena.viewer.markup import el
from tests.support import Bot


@pytest.fixture
def page_at(monkeypatch):
    """A function that gives all that the replay page sends to a browser for an address."""
    drawn = []
    monkeypatch.setattr(replay_page, "draw", lambda _, *content: drawn.append(content))

    def page(run, **query):
        monkeypatch.setattr(st, "query_params", {key: str(value) for key, value in query.items()})
        replay_page.show(run)
        return json.dumps(el("", drawn.pop()), ensure_ascii=False)

    return page


def played(game, seed, choose):
    fixture = Fixture(game, 0, seed, ("a",) * games.info(game).players)
    return play_in_order([fixture], {"a": Bot(choose)})[0]


def stored(folder, match):
    run = RunWriter(folder)
    run.add_game(games.info(match.game))
    run.add_agent("a", {})
    run.add_matches([match], step=1)
    run.add_artefact("advantages", 1, {match.id: [match.returns[t.seat] for t in match.turns]})
    return run


def own_turns(match, seat):
    return [(turn.observation, turn.move) for turn in match.turns if turn.seat == seat]


def first_move(decision):
    return Reply(decision.legal_moves[0], reasoning=decision.text)


def throwing(second):
    return lambda decision: second if decision.seat else "rock"


def lookalikes(game, differ):
    """A seat and two matches in which it saw and did the same, and that `differ` all the same."""
    seen = {}
    for seed in range(200):
        match = played(game, seed, first_move)
        for seat in range(len(match.seats)):
            other = seen.setdefault((seat, *own_turns(match, seat)), match)
            if own_turns(match, seat) and differ(match) != differ(other):
                return seat, match, other
    raise AssertionError("no two matches look alike")


CASES = {
    "quests": lambda: lookalikes("avalon,talk=false", lambda match: len(match.turns)),
    "cards": lambda: lookalikes("kuhn_poker", lambda match: match.returns),
    "dice": lambda: lookalikes("liars_dice", lambda match: match.returns),
    "throws": lambda: (
        0,
        *(played("rock_paper_scissors,throws=1", 0, throwing(t)) for t in ("paper", "scissors")),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_seats_pages_are_the_same_up_to_the_result(case, page_at, tmp_path):
    seat, *matches = CASES[case]()
    frames = len(own_turns(matches[0], seat)) + (matches[0].turns[0].seat != seat)
    replays = []
    for number, match in enumerate(matches):
        with stored(tmp_path / str(number), match) as run:
            pages = [page_at(run, seat=seat + 1, frame=n + 1) for n in range(frames + 1)]
            replays.append((pages[:-1], pages[-1], page_at(run)))
    (one, one_result, one_truth), (other, other_result, other_truth) = replays
    assert one == other
    assert len(set(one)) == frames
    assert "Result: finished" in one_result
    assert one_result != other_result
    assert one_truth != other_truth


def test_a_turn_in_an_address_is_counted_over_all_seats(page_at, tmp_path):
    match = played("avalon,talk=false", 0, first_move)
    seat = match.turns[9].seat + 1
    with stored(tmp_path, match) as run:
        assert json.dumps(match.turns[9].observation) in page_at(run, seat=seat, turn=10)
        assert "Another seat's turn" in page_at(run, seat=seat, turn=11)
        first = next(n for n, t in enumerate(match.turns) if n and t.seat == seat - 1)
        assert page_at(run, frame=2, of=seat) == page_at(run, turn=first + 1)
