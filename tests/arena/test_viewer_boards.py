"""Boards and human matches at every turn of every built-in game: too many for a browser."""

import json
from random import Random

import pytest

import games
from agents import Reply
from agents.baselines.simple import choices
from arena.analysis.playback import play_back
from arena.engine.referee import Limits
from arena.guests.host import Host
from arena.viewer import boards, play_table
from arena.viewer.human_match import HumanMatch
from arena.viewer.markup import label
from tests.support import Bot, self_play


def talk(decision):
    return Reply(decision.rng.choice(choices(decision)), "Hello." * decision.talk or None)


@pytest.mark.parametrize("game", games.names())
def test_a_drawing_follows_the_match_and_differs_by_seat_where_anything_is_hidden(game):
    differs = False
    for match in self_play(game, Bot(talk), deals=3, limits=Limits(max_turns=120)):
        playback, truths = play_back(match), []
        for at in [*range(0, len(match.turns), 1 + len(match.turns) // 12), len(match.turns)]:
            truth, *seen = (
                json.dumps(boards.draw(game, boards.Scene(playback.view(at, seat), match.seats)))
                for seat in (None, *range(len(match.seats)))
            )
            truths.append(truth)
            differs |= any(drawing != truth for drawing in seen)
        assert truths[0] != truths[-1]
    repeated = game in ("rock_paper_scissors", "prisoners_dilemma", "stag_hunt")
    assert differs != (games.info(game).perfect_information or repeated)


@pytest.mark.parametrize("game", games.names())
def test_a_person_can_play_any_game_out_and_gets_only_their_own_view(game):
    human_match, rng, played = (
        HumanMatch(Host(None), games.info(game), 1, "You", "bot", Bot(talk)),
        Random(0),
        [],
    )
    human_match.let_others_play()
    while human_match.result is None:
        assert human_match.view()["seat"] == human_match.decision().seat == 1
        needs_move = human_match.decision().needs_move
        turn_token, move = human_match.turn_token, rng.choice(choices(human_match.decision()))
        for _ in range(2):  # A double click.
            human_match.play(turn_token, move, None)
            human_match.let_others_play()
        played.append(move if needs_move else None)
    assert (human_match.result.outcome, human_match.view()["seat"]) == ("finished", 1)
    assert [turn.reply.move for turn in human_match.result.turns if turn.seat == 1] == played
    assert None not in human_match.view().get("roles", ())


def test_a_person_sees_every_roll_since_their_last_move(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda _: 0)
    human_match = HumanMatch(Host(None), games.info("pig"), 0, "You", "bot", Bot(lambda _: "hold"))
    human_match.let_others_play()
    while not human_match.answers:  # Until a 1 ends the turn.
        human_match.play(human_match.turn_token, "roll", None)
        human_match.let_others_play()
    drawn = json.dumps(play_table.whole(human_match))
    assert drawn.index("rolled a 1, and lost") < drawn.index("held")


@pytest.mark.parametrize(("seat", "corner"), [(0, "h1"), (1, "a8")])
def test_a_chess_board_has_ones_own_side_below_and_a_click_for_each_move(seat, corner):
    human_match = HumanMatch(Host(None), games.info("chess"), seat, "You", "bot", Bot())
    human_match.let_others_play()
    legal = human_match.decision().legal_moves
    scene = boards.Scene(human_match.view(), "ab", clickable=legal, near=seat)
    board = boards.draw("chess", scene).children[1]
    squares = [node.attributes for node in board.children if "data-square" in node.attributes]
    assert squares[0]["data-square"] == corner
    targets = [json.loads(square.get("data-targets", "{}")) for square in squares]
    assert sorted(move for own in targets for move in own.values()) == sorted(legal)


def test_labels_are_short_printable_and_distinct():
    names = ["a b", "a\nb", "a  b", "a\x00", "x" * 1_000_000, "x" * 1_000_000 + "y"]
    labels = list(map(label, names))
    assert (labels[0], len(set(labels))) == ("a b", len(names))
    assert all(len(text) < 80 and text.isprintable() for text in labels)
