"""Every estimator's mean gradient on two-seat matches has the sign of the exact one."""

import math
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch

from arena.engine.runner import play_in_order
from arena.records import Fixture
from selfplay.credit.advantages import by_turn, most_varied
from selfplay.credit.table import ESTIMATORS
from selfplay.credit.trajectories import Trajectory, trajectories
from tests.support import Bot, first_decision

GROUP_SIZE = 2
# To a critic, every turn of these games looks the same.
POLICY = SimpleNamespace(
    adapter_for=lambda role: None, states=lambda _, turns: [torch.ones(1, 1) for _ in turns]
)


def play(game, chance, deals):
    """Both seats play the first legal move with this chance."""
    bot = Bot(lambda decision: decision.legal_moves[decision.rng.random() >= chance])
    fixtures = [
        Fixture(game, deal, deal, ("policy",) * 2, rollout=rollout)
        for deal in range(deals)
        for rollout in range(GROUP_SIZE)
    ]
    return play_in_order(fixtures, {"policy": bot})


def exact_gradient(game, chance):
    """Of a seat's return, by the logit of its own first move, while the other seat stays."""
    first, second = first_decision(game).legal_moves
    paid = {tuple(t.move for t in m.turns): m.returns[0] for m in play(game, 0.5, deals=30)}
    value = {m: chance * paid[m, first] + (1 - chance) * paid[m, second] for m in (first, second)}
    return chance * (1 - chance) * (value[first] - value[second])


@pytest.fixture(
    scope="module",
    params=[
        ("stag_hunt,rounds=1", 0.85),
        ("stag_hunt,rounds=1", 0.4),
        ("prisoners_dilemma,rounds=1", 0.5),
    ],
    ids=str,
)
def played(request):
    return *request.param, play(*request.param, deals=5000)


# The audit's tests have the estimators that need branches, or a critic that reads more.
@pytest.mark.parametrize("name", list(ESTIMATORS)[: list(ESTIMATORS).index("sweet_rl")])
def test_the_sign_of_the_gradient(played, name):
    game, chance, matches = played
    batch, estimator = trajectories(matches), ESTIMATORS[name]()
    estimator.estimate(batch[:100], POLICY)  # So that a critic or a moving mean has begun.
    advantages = by_turn(batch, estimator.estimate(batch, POLICY))
    gradient = fmean(
        turns[0][0] * ((own.turns[0].move == own.turns[0].legal_moves[0]) - chance)
        for own, turns in zip(batch, advantages, strict=True)
    )
    exact = exact_gradient(game, chance)
    assert math.copysign(1, exact) * gradient > 0.01  # Over three times the noise.
    if name in ("none", "rae", "mars", "rloo", "turn_gae", "hierarchical"):
        assert gradient == pytest.approx(exact, abs=0.015)


def test_rae_keeps_one_seat_out_of_the_others_baseline():
    first, second = play("stag_hunt,rounds=1", 0.5, deals=1)
    batch = trajectories([replace(first, returns=(1, 3)), replace(second, returns=(0, 0))])
    assert len({own.role for own in batch}) == 1
    assert ESTIMATORS["rae"](baseline_decay=0.5).estimate(batch, POLICY) == [1, 3, -1.75, -1.75]


def test_the_variance_filter_keeps_a_share_of_each_game():
    batch = [
        Trajectory(game, deal, "first", sign * stakes * deal, [], seat=0)
        for game, stakes in (("high", 100), ("low", 1))
        for deal in (1, 2)
        for sign in (1, -1)
    ]
    assert most_varied(batch, 0.5) == [2, 3, 6, 7]
