"""The options that wrap a game: other-play, subgoals and tasks."""

from collections import Counter

import pytest

import arena
import games
from arena.analysis import stories
from arena.analysis.playback import play_back
from arena.viewer import boards
from games.chance import Chance, ScriptedSeed
from games.registry import definition
from games.subgoals import asking, read_text
from games.tasks import SETTING
from tests.games.test_secrets import reach, shown
from tests.support import Bot, first_decision, self_play

WRAPPED = [
    "mini_hanabi,other_play=true,planning=1",
    "simple_hanabi,other_play=true,subgoals=2",
    "tic_tac_toe,task_moves=3",
    *(f"{game},subgoals=3" for game in ("pig,target=9", "bargaining", "werewolf,players=5")),
]


@pytest.mark.parametrize("game", WRAPPED)
def test_it_passes_the_check_and_its_matches_are_drawn_and_told(game):
    assert not any(arena.check_game(game, matches=1).values())
    (match,) = self_play(game)
    playback = play_back(match)
    for seat in (None, 1):
        assert boards.draw(games.info(game).name, boards.Scene(playback.view(2, seat), match.seats))
    stories.tell(playback)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("tiny_hanabi,other_play=true", "declare symmetries"),
        ("kuhn_poker,task_moves=1", "hide nothing"),
        ("word_clues,subgoals=2", "all named"),
        ("pig,subgoals=10", "less than or equal to 9"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(spec, cause):
    with pytest.raises(games.InputError, match=cause):
        games.info(spec)


def test_an_option_that_is_off_gives_the_plain_game():
    assert games.info("mini_hanabi,other_play=false,subgoals=0").spec == "mini_hanabi"


def test_under_other_play_a_partner_reads_exactly_the_plain_game_with_the_colours_exchanged():
    """So not even the order of words or moves tells it of the exchange."""
    wrapped, plain = definition("mini_hanabi,other_play=true"), definition("mini_hanabi")
    swapped = {"red": "yellow", "yellow": "red"}

    def dealt(cards):
        state = plain.deal(Chance(ScriptedSeed(0, (0.0,) * 6)))
        state.spiel = plain.spiel.new_initial_state()
        for card in cards:
            state.spiel.apply_action(card)
        return state

    cards = [0, 1, 2, 0, 2, 3]  # A colour has two ranks, so `card ^ 2` is its mirror image.
    seen, mirror = wrapped.deal(Chance(0)), dealt([card ^ 2 for card in cards])
    seen.game, seen.labels = dealt(cards), [{}, swapped]
    for move, mirrored in [
        ("hint Player 2 red", "hint Player 2 yellow"),
        ("hint Player 1 red",) * 2,
        ("hint Player 2 rank 1",) * 2,
    ]:
        wrapped.apply(seen, wrapped.moves(seen)[move], "")
        plain.apply(mirror, plain.moves(mirror)[mirrored], "")
        assert wrapped.view(seen, 1) == plain.view(mirror, 1)
        assert wrapped.render(wrapped.view(seen, 1)) == plain.render(plain.view(mirror, 1))
    assert list(wrapped.moves(seen)) == list(plain.moves(mirror))


def test_half_of_the_deals_exchange_two_colours():
    rules = definition("mini_hanabi,other_play=true")
    reads = Counter(rules.deal(Chance(seed)).labels[1]["red"] for seed in range(400))
    assert 170 < reads["red"] < 230


def test_a_goal_is_kept_until_it_is_switched_and_only_its_seat_sees_it():
    game, start = "tic_tac_toe,subgoals=2", ["goal 2", "a1"]
    assert shown(reach(game, 0, start)) == shown(reach(game, 0, ["goal 1", "a1"]))
    again = [*start, "goal 1", "b2"]
    assert reach(game, 0, again).decision().legal_moves == ("keep goal", "switch goal")
    for moves, goal in ((["keep goal"], 2), (["switch goal", "goal 1"], 1)):
        plain = reach("tic_tac_toe", 0, ["a1", "b2"]).decision().text
        assert read_text(reach(game, 0, again + moves).decision().text) == (plain, "move", goal)
    assert read_text(asking("a\nb", "switch", 3)) == ("a\nb", "switch", 3)


def test_a_scripted_bot_plays_on_between_the_goals():
    assert arena.play("stag_hunt,subgoals=2", ["scripted"] * 2).returns == (40, 40)


def test_once_a_task_is_set_the_text_is_the_plain_games():
    first = Bot(lambda decision: decision.legal_moves[0])
    (task,), (plain,) = (self_play(g, first) for g in ("tic_tac_toe,task_moves=2", "tic_tac_toe"))
    assert task.turns[0].observation == f"{first_decision('tic_tac_toe').text}\n{SETTING}"
    same = [a.observation == b.observation for a, b in zip(task.turns, plain.turns, strict=True)]
    assert same == [False, False] + [True] * 5
