from dataclasses import replace
from statistics import fmean

import pytest

import agents
import arena
import games
from agents.baselines.roshambo import bot_names
from arena.engine.referee import Limits, Referee
from arena.engine.runner import play_in_order, play_matches
from arena.jobs import schedule
from arena.records import Fixture
from tests.support import Bot, cli, first_decision, self_play


def returns_against(game, agent, opponent, deals):
    table = ("a", *["b"] * (games.info(game).players - 1))
    players = {"a": agents.make(agent), "b": agents.make(opponent)}
    matches = play_in_order(schedule.fixtures(game, [table], range(deals), 0), players)
    assert {match.outcome for match in matches} == {"finished"}
    return [match.returns[match.seats.index("a")] for match in matches]


def test_minimax_never_loses_tic_tac_toe_whatever_the_opponent_does():
    minimax, seen = agents.make("minimax"), set()

    def explore(moves, own_seat):
        referee = Referee(Fixture("tic_tac_toe", 0, 0, ("a", "b"), prefix=moves), Limits())
        if referee.result:
            assert referee.result.returns[own_seat] >= 0
        elif ((decision := referee.decision()).text, own_seat) not in seen:
            seen.add((decision.text, own_seat))
            own = decision.seat == own_seat
            for move in minimax.act([decision])[0].probabilities if own else decision.legal_moves:
                explore((*moves, move), own_seat)

    explore((), 0)
    explore((), 1)
    assert len(seen) > 4000


@pytest.mark.parametrize(
    ("game", "agent", "opponent", "deals", "at_least"),
    [
        ("connect_four", "mcts:200", "random", 5, 0.7),
        ("connect_four", "minimax:3", "random", 5, 0.5),
        ("pig,target=20", "mcts:100", "random", 20, 0.2),
        ("leduc_poker", "nash", "random", 300, 0.4),
        ("negotiation", "scripted", "random", 30, 0.7),
        ("rock_paper_scissors,throws=100", "roshambo:freqbot2", "roshambo:rockbot", 1, 90),
    ],
)
def test_baselines_beat_weak_opponents(game, agent, opponent, deals, at_least):
    assert fmean(returns_against(game, agent, opponent, deals)) >= at_least


@pytest.mark.parametrize(
    ("game", "at_least"),
    [("hanabi", 13), ("hanabi,players=4", 13), ("mini_hanabi", 2.5), ("simple_hanabi", 2.5)],
)
def test_scripted_hanabi_scores(game, at_least):
    assert fmean(m.returns[0] for m in self_play(game, agents.make("scripted"), 15)) >= at_least


def test_tit_for_tat():
    moves = iter(["defect", "cooperate", "defect", "defect"])
    match = arena.play("prisoners_dilemma,rounds=4", [Bot(lambda _: next(moves)), "scripted"])
    assert [turn.move for turn in match.turns[1::2]] == [
        "cooperate",
        "defect",
        "cooperate",
        "defect",
    ]


def side_win_rate(game, agent, side, deals):
    matches = self_play(game, agents.make(agent), deals)
    return fmean(match.returns[match.sides.index(side)] > 0 for match in matches)


def test_scripted_avalon_is_near_the_published_rate():
    """benchmarks/avalon_rate.py plays enough matches for a tight figure."""
    assert side_win_rate("avalon,talk=false", "scripted", "good", 600) == pytest.approx(
        0.382, abs=0.06
    )
    assert side_win_rate("avalon,talk=false,forced_fifth=false", "scripted", "good", 200) < 0.2
    larger = self_play("avalon,players=7", agents.make("scripted"), 10)
    assert {match.outcome for match in larger} == {"finished"}


def test_the_scripted_village_does_better_than_chance():
    scripted, uniform = (
        side_win_rate("werewolf", a, "village", 200) for a in ("scripted", "random")
    )
    assert scripted > uniform + 0.1


def test_all_43_roshambo_bots_play_the_same_however_matches_interleave():
    game, names = "rock_paper_scissors,throws=30", bot_names()
    players = {name: agents.make(f"roshambo:{name}") for name in names}
    fixtures = list(schedule.fixtures(game, [(name, names[0]) for name in names], [0], 0))
    together, alone = (
        {
            match.id: match
            for ended in play_matches(fixtures, players, in_flight=n)
            for match in ended
        }
        for n in (100, 1)
    )
    assert len(names) == 43
    assert {match.outcome for match in together.values()} == {"finished"}
    assert together == alone


@pytest.mark.parametrize(
    ("game", "agent", "reason"),
    [
        ("kuhn_poker", "mcts:10", "hide"),
        ("rock_paper_scissors", "minimax", "hide"),
        ("pig", "minimax", "without chance"),
        ("connect_four", "minimax", "give a depth"),
        ("connect_four", "nash", "too large"),
        ("chess", "scripted", "scripted bots for"),
        ("stag_hunt", "roshambo:rockbot", "rock_paper_scissors only"),
    ],
)
def test_a_baseline_refuses_what_it_cannot_play_fairly(game, agent, reason):
    result = cli("play", game, agent, "random")
    assert result.exit_code == 2
    assert reason in result.stderr


def test_a_person_plays_and_may_mistype():
    result = cli("play", "tic_tac_toe", "human", "human", typed="a1\nb1\nz9\nA2\nb2\na3\n")
    assert result.stdout.count("not one of the legal moves") == 1
    assert "human (Player 1, X): +1" in result.stdout
    assert cli("play", "tic_tac_toe", "human", "random", typed="a1\n").exit_code == 1


def test_rock_earns_the_published_return_against_the_43_bots():
    asked, returns = first_decision("rock_paper_scissors,throws=1000"), []
    for name in bot_names():
        bot, thrown = agents.make(f"roshambo:{name}"), []
        bot.start(asked.match_id, asked.seat)
        for played in range(1000):
            view = {"rounds_played": played, "history": [thrown, ["rock"]]}
            thrown += bot.act([replace(asked, view=view)])
        returns.append(thrown.count("scissors") - thrown.count("paper"))
    assert len(returns) == 43
    assert fmean(returns) == pytest.approx(-610.1, abs=15)
