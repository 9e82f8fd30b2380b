"""A seat's picture shows what the seat may know, and nothing else."""

import io
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

import games
from games.chance import Chance
from games.pictures import has_picture, picture, undrawn_lines
from games.registry import definition
from games.tasks import SETTING
from tests.games.test_pettingzoo import PENNIES, PZ
from tests.support import TAKE_AWAY, Bot, first_decision, self_play


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def held(view, seat):
    key = next(key for key in ("cards", "dice", "hands") if key in view)
    return str(view[key][seat])


@pytest.mark.parametrize(
    ("game", "seen"),
    [
        ("kuhn_poker", 0),
        ("kuhn_match", 0),
        ("leduc_poker", 0),
        ("liars_dice", 0),
        ("tiny_hanabi", 0),
        (f"{PZ}leduc_holdem_v4", 0),
        ("mini_hanabi", 1),
        (f"{PZ}hanabi_v5,colors=2,ranks=2,hand_size=2", 1),
    ],
)
def test_a_hidden_card_changes_no_pixel_and_a_visible_one_does(game, seen):
    """Seat 0 sees the hand of seat `seen`, and not the other."""
    rules, deals = definition(game), defaultdict(dict)
    for seed in range(40):
        state = rules.deal(Chance(seed))
        if rules.to_move(state) == 0:  # In Leduc hold'em, so that the blinds are the same.
            truth = rules.view(state, None)
            deals[held(truth, seen)][held(truth, 1 - seen)] = rules.view(state, 0)
    groups = [list(views.values())[:2] for views in deals.values() if len(views) > 1][:3]
    drawn = [{picture(game, view) for view in group} for group in groups]
    assert all(len(group) == 1 for group in drawn)
    assert len(set.union(*drawn)) == len(groups) > 1


def test_in_holdem_too():
    game = f"{PZ}texas_holdem_v4"
    rules = definition(game)
    state = rules.deal(Chance(0))
    before = [picture(game, rules.view(state, seat)) for seat in (0, 1)]
    table = state.env.env.game
    table.players[1].hand[0] = table.dealer.deck.pop()
    rules.take_notes(state)
    assert picture(game, rules.view(state, 0)) == before[0]
    assert picture(game, rules.view(state, 1)) != before[1]


@pytest.mark.parametrize(
    "game",
    [
        *("tic_tac_toe", "connect_four", "leduc_poker", "liars_dice,dice=5", "simple_hanabi"),
        *("chess", "hanabi,players=5", f"{PZ}go_v6,board_size=5", f"{PZ}texas_holdem_no_limit_v6"),
        *("kuhn_match", "py:pettingzoo.classic.tictactoe_v3:env"),
    ],
)
def test_each_turn_has_a_picture_of_its_own(game):
    bot = Bot(lambda d: d.rng.choice([m for m in d.legal_moves if m != "fold"]))
    self_play(game, bot)
    drawn = [picture(game, decision.view) for decision in bot.decisions[:5]]
    assert has_picture(game)
    assert len(set(drawn)) == len(drawn) > 1
    assert pixels(drawn[0]).shape == (512, 512, 3)


def test_a_mark_is_drawn_in_the_cell_that_its_move_names():
    empty = pixels(picture("tic_tac_toe", {"seat": 0, "board": ["..."] * 3}))
    env = games.make("tic_tac_toe")
    env.reset(seed=0)
    env.step(env.last()[4]["moves"]["c1"])
    marked = pixels(picture("tic_tac_toe", env.infos["player_0"]["view"]))
    rows, columns = np.nonzero((empty != marked).any(2))
    assert rows.max() < 220
    assert columns.min() > 338


def test_every_chess_piece_looks_different():
    view = {"seat": 1, "history": []}
    boards = [[piece + "." * 7] + ["." * 8] * 7 for piece in "pnbrqkPNBRQK."]
    assert len({picture("chess", view | {"board": board}) for board in boards}) == 13


@pytest.mark.parametrize("game", ["werewolf", "openspiel:nim", TAKE_AWAY, PENNIES])
def test_other_games_have_none(game):
    assert not has_picture(game)
    assert picture(game, first_decision(game).view) is None


def test_there_is_none_before_the_deal():
    assert picture("hanabi,planning=1", first_decision("hanabi,planning=1").view) is None


def test_an_image_in_the_seats_own_observation_is_passed_on():
    game = f"{PENNIES},image=true"
    env = games.make(game)
    env.reset(seed=0)
    assert has_picture(game)
    for initial in "abc":
        observation, *_, info = env.last()
        assert env.observation_space(env.agent_selection).contains(observation)
        assert "image" not in observation["text"]
        png = picture(game, info["view"], observation["image"])
        assert np.array_equal(pixels(png), np.full((4, 6, 3), ord(initial)))
        env.step(0)
    assert picture(game, {}, png) == picture(game, {}, Image.open(io.BytesIO(png))) == png


def test_a_large_image_is_reduced_and_a_transparent_one_lies_on_white():
    reduced = pixels(picture(TAKE_AWAY, {}, np.zeros((1000, 2048, 4), np.uint8)))
    assert (reduced.shape, reduced.min()) == ((500, 1024, 3), 255)


def test_a_games_own_image_is_found_behind_planning():
    game = PENNIES.replace("zero-sum", "cooperative").replace("mixed-motive", "cooperative")
    assert has_picture(f"{game},image=true,planning=1")
    assert not has_picture(f"{game},planning=1")


@pytest.mark.parametrize("image", ["board.png", b"GIF89a", np.zeros((4, 4)), np.zeros(4, np.uint8)])
def test_what_is_no_image_is_refused(image):
    with pytest.raises(TypeError, match="uint8"):
        picture(TAKE_AWAY, {}, image)


@pytest.mark.parametrize(
    ("game", "lines"),
    [
        ("tic_tac_toe", []),
        ("tic_tac_toe,subgoals=2", ["Choose a goal."]),
        ("tic_tac_toe,task_moves=1", [SETTING]),
    ],
)
def test_what_an_option_adds_to_the_text_stays_beside_a_picture(game, lines):
    assert undrawn_lines(game, first_decision(game).view) == lines
