"""The worked examples of each method."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import Attempt, Reply
from arena.records import Match, Turn
from selfplay import Trajectory
from selfplay.credit.advantages import by_turn, most_varied, normalise_by_game
from selfplay.credit.critics import Hierarchical, TurnGae
from selfplay.credit.rewards import add_rewards
from selfplay.credit.table import ESTIMATORS
from selfplay.credit.trajectories import trajectories
from selfplay.recipe.files import load_recipe
from selfplay.rollouts.samplers import pool_weights


def played(*rewards, game="g", deal=0, role="r", values=()):
    return Trajectory(game, deal, role, sum(rewards), list(rewards), values=values)


def estimate(name, *batch):
    advantages = ESTIMATORS[name]().estimate(batch, None)
    return [value for own in by_turn(batch, advantages) for turn in own for value in turn]


@pytest.mark.parametrize(
    ("name", "rewards", "expected"),
    [
        ("none", [[0, 2], [-1]], [2, 2, -1]),
        ("rae", [[1], [1], [-1], [0]], [1, 0.95, -1.0975, -0.042625]),
        ("mars", [[0, 1], [0, 0, -1]], [1.2, 1.2, -0.8, -0.8, -0.8]),
        ("agentwise", [[0, 0, 1], [0]], [0.5, 0.5, 0.5, -1.5]),
        ("agentwise", [[3]], [3]),
        ("grpo", [[0, 1], [0]], [0.7071, 0.7071, -0.7071]),
        ("rloo", [[1], [0], [0]], [1, -0.5, -0.5]),
        ("magrpo", [[1.9], [0.45]], [1.45, -1.45]),
    ],
)
def test_reference_values(name, rewards, expected):
    assert estimate(name, *(played(*own) for own in rewards)) == pytest.approx(expected, abs=1e-4)


def test_gae_over_turns_and_then_over_tokens():
    match = played(0.1, 1, values=[[0.5, 0.7], [0.8, 0.9, 0.4]])
    assert TurnGae(gamma=0.95).from_values(match) == pytest.approx([0.55, 0.2])
    # The turns' returns are 1.05 and 1.0.
    first, second = Hierarchical(gamma=0.95).from_values(match)
    assert first + second == pytest.approx([0.55, 0.35, 0.2, 0.1, 0.6])
    assert TurnGae(gamma=0.95, gae_lambda=0).from_values(match) == pytest.approx([0.36, 0.2])


@pytest.mark.parametrize("name", ["rae", "mars", "agentwise", "grpo", "rloo", "magrpo"])
@given(st.lists(st.lists(st.integers(-3, 3), max_size=3), min_size=1, max_size=5))
def test_other_roles_and_games_change_no_advantage(name, rewards):
    own = [played(*each) for each in rewards]
    others = [played(9, role="other"), played(-9, game="other")]
    alone = estimate(name, *own)
    assert estimate(name, *others, *own)[2:] == alone
    assert all(map(math.isfinite, alone))


def test_normalising_by_game():
    batch = [played(0)] * 4 + [played(0, game="flat")] * 2
    normalised = normalise_by_game(batch, [[[value]] for value in (1, 1, 1, -1, 7, 7)])
    assert [own[0][0] for own in normalised] == pytest.approx(
        [0.577] * 3 + [-1.732, 0, 0], abs=1e-3
    )


def test_the_variance_filter_keeps_whole_groups_and_at_least_one():
    batch = [
        played(sign * spread, deal=deal)
        for deal, spread in enumerate([1, 0, 3, 2])
        for sign in (1, -1)
    ]
    assert [most_varied(batch, share) for share in (0.01, 0.25, 0.5)] == [
        [4, 5],
        [4, 5],
        [4, 5, 6, 7],
    ]


def test_the_papers_shaping():
    def turn(seat, length, reward, problem=None):
        return Turn(seat, "", (), (Attempt(Reply(tokens=(0,) * length), problem),), reward=reward)

    turns = (turn(0, 11 + 2 * 2037, 2), turn(1, 2048, -2, "unreadable"))
    match = Match(
        "g",
        0,
        0,
        ("policy",) * 2,
        outcome="forfeit",
        returns=(2, -2),
        roles=("a", "b"),
        sides=(None,) * 2,
        turns=turns,
        offender=1,
    )
    shaped = {name: trajectories([match]) for name in ("spiral", "mars")}
    for name, batch in shaped.items():
        add_rewards(batch, load_recipe(name, {}).make_rewards(), None)
    assert [own.payoff for own in shaped["spiral"]] == [0.5, -1.5]
    assert [own.rewards for own in shaped["mars"]] == [[pytest.approx(0.05 - 0.5)], [-10]]


def test_how_a_past_opponent_is_chosen():
    steps = [0, 10, 20, 30]
    metrics = {
        "trueskill/mu": dict(zip(steps, (5, 24, 15, 25), strict=True)),
        "trueskill/sigma": dict.fromkeys(steps, 1),
    }
    assert pool_weights("recent", steps, metrics) == [0, 1, 1, 1]
    weakest, equal, weaker, itself = pool_weights("quality", steps, metrics)
    assert weakest < weaker < equal < itself
