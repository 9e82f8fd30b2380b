"""The worked examples of each method."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agents import Attempt, Reply
from arena.records import Match, Turn
from selfplay import Trajectory
from selfplay.estimators.advantages import most_varied, normalise_by_game, spread_out
from selfplay.estimators import ESTIMATORS
from selfplay.experience import Experience
from selfplay.objectives import Scores, mirror, ppo, ratios
from selfplay.recipe import Recipe, load_recipe
from selfplay.rollouts import pool_weights
from selfplay.estimators.trajectories import trajectories


def played(*rewards, game="g", deal=0, role="r", values=()):
    return Trajectory(game, deal, role, sum(rewards), list(rewards), values=values)


def estimate(name, *batch, **settings):
    advantages = ESTIMATORS[name].estimate(batch, Recipe(games="g", **settings), {})
    return [value for own in spread_out(batch, advantages) for turn in own for value in turn]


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
        ("magrpo", [[1.9], [0.45]], [0.725, -0.725]),
    ],
)
def test_reference_values(name, rewards, expected):
    assert estimate(name, *(played(*own) for own in rewards)) == pytest.approx(expected, abs=1e-4)


def test_gae_over_turns_and_then_over_tokens():
    match = played(0.1, 1, values=[[0.5, 0.7], [0.8, 0.9, 0.4]])
    assert estimate("turn_gae", match, gamma=0.95) == pytest.approx([0.55, 0.2])
    # The turns' returns are 1.05 and 1.0.
    assert estimate("hierarchical", match, gamma=0.95) == pytest.approx([0.55, 0.35, 0.2, 0.1, 0.6])
    assert estimate("turn_gae", match, gamma=0.95, gae_lambda=0) == pytest.approx([0.36, 0.2])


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


def scores(*probabilities):
    return Scores(
        torch.tensor(probabilities).log().requires_grad_(), torch.zeros(()), torch.zeros(())
    )


def test_turn_ratios_and_the_two_clips():
    def reply(advantage):
        gains, setbacks = [max(advantage, 0)] * 2, [min(advantage, 0)] * 2
        return Experience(None, "", (), (5, 6), [1, 1], gains, setbacks, [math.log(0.25)] * 2)

    def loss(advantage, **settings):
        (function,) = ppo([reply(advantage)], Recipe(games="g", clip_above=0.28, **settings), 0, {})
        return function(scores(0.5, 0.125)).item()

    turn = Recipe(games="g", ratio="turn")
    assert ratios(reply(1), scores(0.5, 0.125).log_p, turn).tolist() == pytest.approx([1, 1])
    assert [loss(1), loss(-1), loss(1, ratio="turn")] == pytest.approx([-(1.28 + 0.5), 2 + 0.8, -2])
    assert loss(1, average_over="tokens") == pytest.approx(loss(1) / 2)


def test_the_mirror_target():
    recipe, memory = Recipe(games="g", step_size=0.6, carry_over=0), {}

    def target_gap(total):
        seen = Experience(
            None, "", ("a", "b"), (), [3, 3], [total, 0], [0, -total], [math.log(0.5)] * 2
        )
        (loss,), even = mirror([seen], recipe, 0.1, memory), scores(0.5, 0.5)
        loss(even).backward()
        return float(even.log_p.grad[1] - even.log_p.grad[0])

    # Values of ±0.75 the first time; then ±1.6875, which optimism carries on to ±2.625.
    assert target_gap(3) == pytest.approx(0.6 * 1.5 / 1.06, abs=1e-5)
    assert target_gap(6) == pytest.approx(0.6 * 5.25 / 1.06, abs=1e-5)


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
    assert [own.payoff for own in trajectories([match], load_recipe("spiral", {}))] == [0.5, -1.5]
    assert [own.rewards for own in trajectories([match], load_recipe("mars", {}))] == [
        [pytest.approx(1.55)],
        [-12],
    ]


def test_how_a_past_opponent_is_chosen():
    steps = [0, 10, 20, 30]
    metrics = {
        "trueskill/mu": dict(zip(steps, (5, 24, 15, 25), strict=True)),
        "trueskill/sigma": dict.fromkeys(steps, 1),
    }
    assert pool_weights("recent", steps, metrics) == [0, 1, 1, 1]
    weakest, equal, weaker, itself = pool_weights("quality", steps, metrics)
    assert weakest < weaker < equal < itself
