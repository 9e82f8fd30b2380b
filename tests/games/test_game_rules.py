"""The rules that are our own, and our readings of OpenSpiel's."""

from random import Random

import pytest

import games
from arena.measures.conformance import replay
from games.solvers import situations
from tests.games.test_solvers import information_states
from tests.support import Bot, cli, self_play


def start(game, roles=None):
    env = games.make(game)
    seed = 0
    while True:
        env.reset(seed=seed)
        dealt = [info["role"] for info in env.infos.values()]
        if roles is None or dealt[: len(roles)] == roles:
            return env
        seed += 1


def play(env, *moves):
    for move in moves:
        env.step(env.last()[4]["moves"][move])
    return env


@pytest.mark.parametrize(
    ("game", "states", "uniform", "bound"),
    [("kuhn_poker", 12, 0.458333, 1e-4), ("leduc_poker", 936, 2.373611, 0.01)],
)
def test_poker_reference_values(game, states, uniform, bound):
    assert sum(map(len, information_states(game).values())) == states
    assert f"{uniform:.6f}" in cli("exploitability", game, "random").stdout
    assert games.exploitability(game, games.equilibrium(game)) < bound


@pytest.mark.parametrize(
    "game", ["rock_paper_scissors", "prisoners_dilemma,opening=3", "stag_hunt,rounds=30"]
)
def test_a_repeated_games_totals_are_openspiels_after_every_move(game):
    env, rng = start(game), Random(0)
    while moves := env.last()[4]["moves"]:
        play(env, rng.choice(list(moves)))
        assert env.last()[4]["view"]["scores"] == env.position.spiel.returns()
    assert env.position.spiel.is_terminal()


def test_the_first_player_loses_an_eighteenth_in_kuhn_poker():
    policy, deals = games.equilibrium("kuhn_poker"), {}

    def value(seed, moves):
        env = games.make("kuhn_poker")
        env.reset(seed=seed)
        deals[tuple(env.describe()["cards"])] = seed
        observation, payoff, over, *_ = play(env, *moves).last()
        if over:
            return payoff
        return sum(p * value(seed, [*moves, m]) for m, p in policy[observation["text"]].items())

    values = {seed: value(seed, []) for seed in range(40)}
    assert len(deals) == 6
    assert sum(values[seed] for seed in deals.values()) / 6 == pytest.approx(-1 / 18, abs=1e-4)


def test_probabilities_must_add_up():
    halves = {s.text: dict.fromkeys(s.moves, 0.4) for s in situations("kuhn_poker")}
    with pytest.raises(games.InputError, match="not probabilities"):
        games.exploitability("kuhn_poker", halves)


def test_leduc_stakes_are_what_the_loser_pays():
    for match in self_play("leduc_poker", deals=200):
        if loss := min(match.returns):
            assert replay(match).describe()["stakes"][match.returns.index(loss)] == -loss


def test_liars_dice_is_judged_as_the_rules_say():
    faces = ["one", "two", "three", "four", "five", "six"]
    for match in self_play("liars_dice,dice=2", deals=100):
        truth = replay(match).describe()
        (bidder, bid), _ = truth["history"][-2:]
        count, name = bid.split()
        face = next(n for n, word in enumerate(faces, start=1) if name.startswith(word))
        shown = sum(die in (face, 6) for hand in truth["dice"] for die in hand)
        assert match.returns[bidder] == (1 if shown >= int(count) else -1)


def test_the_middle_move_scores_eight_in_tiny_hanabi():
    assert {m.returns for m in self_play("tiny_hanabi", Bot(lambda _: "middle"), 20)} == {(8, 8)}


def test_hanabi_shows_each_seat_the_other_hands_where_they_are():
    (match,) = self_play("hanabi,players=4", Bot(lambda d: d.legal_moves[-1]))
    env = replay(match, 9)
    truth = env.describe()["hands"]
    for seat, info in enumerate(env.infos.values()):
        for owner, hand in enumerate(info["view"]["hands"]):
            hidden = [{**card, "colour": None, "rank": None} for card in truth[owner]]
            assert hand == (hidden if owner == seat else truth[owner])


def test_losing_the_last_life_takes_hanabis_rewards_back():
    matches = self_play("hanabi", Bot(lambda _: "play 1"), deals=10)
    assert {match.returns for match in matches} == {(0, 0)}
    assert any(turn.reward > 0 for match in matches for turn in match.turns)


def test_the_prisoners_dilemma_pays_3_0_5_1():
    rounds = ["cooperate", "cooperate", "cooperate", "defect", "defect", "defect"]
    assert play(start("prisoners_dilemma"), *rounds).describe()["scores"] == [4, 9]


def test_the_larger_gain_wins_a_negotiation():
    env = play(start("negotiation,turns=2"), "offer 1 wood for 5 gold", "accept")
    assert env.describe()["stock"] == [[9, 15], [11, 5]]
    assert list(env.rewards.values()) == [1, -1]
    first, second = env.describe()["values"]
    assert (first[0] > first[1]) != (second[0] > second[1])
    assert (
        "accept"
        not in play(start("negotiation"), "offer 1 wood for 1 gold", "pass").last()[4]["moves"]
    )


COURT = ["Merlin", "Servant", "Servant", "Assassin", "Minion"]


@pytest.mark.parametrize(("target", "good"), [("assassinate 1", -1), ("assassinate 2", 1)])
def test_after_three_successes_the_assassin_decides(target, good):
    env = start("avalon,talk=false", COURT)
    for team in ("1 2", "1 2 3", "2 3"):
        play(env, f"propose {team}", *["approve"] * 5)
    assert list(play(env, target).rewards.values()) == [good] * 3 + [-good] * 2


@pytest.mark.parametrize("forced", [True, False])
def test_the_fifth_proposal(forced):
    env = start(f"avalon,talk=false,forced_fifth={forced}", COURT)
    play(env, *["propose 1 4", *["reject"] * 5] * 4, "propose 1 4")
    if forced:
        assert play(env, "fail").describe()["quests"] == [
            {"team": (0, 3), "fails": 1, "succeeded": False}
        ]
    else:
        assert play(env, *["reject"] * 5).describe()["winner"] == "evil"


def test_a_night_and_a_day_of_werewolf():
    env = start("werewolf,players=5,talk=false", ["Werewolf", "Seer", "Doctor"])
    assert play(env, "kill 2", "protect 2", "inspect 1").describe()["alive"] == [0, 1, 2, 3, 4]
    assert "Player 1 is a Werewolf" in env.observe("player_1")["text"]
    play(env, "vote 2", "vote 1", "abstain", "abstain", "abstain")
    assert play(env, "kill 2", "protect 3", "inspect 4").describe()["alive"] == [0, 2, 3, 4]
    play(env, "vote 3", "vote 1", "vote 1", "abstain")
    assert list(env.rewards.values()) == [-1, 1, 1, 1, 1]


def test_a_village_in_which_nobody_dies_ends_in_a_draw():
    env = start("werewolf,players=5,talk=false", ["Werewolf", "Seer", "Doctor"])
    play(env, *["kill 2", "protect 2", "inspect 1", *["abstain"] * 5] * 10)
    assert all(env.terminations.values())
    assert set(env.rewards.values()) == {0}
