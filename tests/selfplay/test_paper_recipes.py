"""Worked examples of the keys that `spiral` and `mars` need, and their earlier versions' runs."""

import math
from random import Random
from types import SimpleNamespace

import pytest
import torch

import arena
import selfplay
from agents import Reply
from games import InputError
from selfplay import Trajectory
from selfplay.credit.advantages import AdvantageOptions
from selfplay.credit.estimators import Mars
from selfplay.learning.learner import Learner, minibatches
from selfplay.learning.options import LearnerOptions, PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.learning.whitening import whiten_adapters
from selfplay.losses.segments import Experience, Segment
from selfplay.losses.terms import ClippedGradient, LossSum, PolicyGradient
from selfplay.recipe.files import load_recipe
from selfplay.recipe.keys import make_recipe
from selfplay.trainer import run_training
from selfplay.upgrade import former_readings
from tests.selfplay.teaching_support import values
from tests.selfplay.test_objectives import losses, scores, written
from tests.support import ROOT, Bot, cli, flags, self_play

SMALL = {
    "device": "cpu", "steps": 1, "matches_per_step": 6, "max_tokens": 4, "evaluation_deals": 1,
}  # fmt: skip


def wrote(*replies):
    """A trajectory whose turns have these tokens."""
    turns = [
        SimpleNamespace(prompt="", move=None, legal_moves=(), reply=Reply(tokens=own))
        for own in replies
    ]
    return Trajectory("g", 0, "r", 0, [0] * len(turns), turns)


def test_the_dual_clip_bounds_the_loss_of_a_bad_token_that_grew_likelier():
    def loss(advantage, **settings):
        (only,) = losses([ClippedGradient(**settings)], scores(0.75, 0.25), written(advantage))
        return only.item()  # The ratios are 3 and 1.

    assert [loss(-1), loss(-1, dual_clip=1.4)] == pytest.approx([3 + 1, 1.4 + 1])
    assert loss(1, dual_clip=1.4) == loss(1) == pytest.approx(-1.2 - 1)


def test_averaging_over_sequences_gives_each_trajectory_the_same_weight():
    """The reply (5,) is a quarter of one trajectory's tokens, and all of another's."""
    experience = Experience([wrote((5,), (6, 7, 8)), wrote((5,))], [[[1], [2]], [[-3]]])

    def loss_by_reply():
        loss = LossSum([PolicyGradient()], average_over="sequences")
        found = values(loss, experience, lambda own: scores(*[1 / math.e] * len(own.entries)))
        return [value.item() for value in found]

    short, long = (1 / 4 - 3) / 2, (2 * 3 / 4) / 2
    assert loss_by_reply() == pytest.approx([short, long])
    experience.segments[0].sampled_from = [math.log(0.5)]
    experience.reweigh({experience.segments[0]: [math.log(0.25)]}, cap=2)
    assert loss_by_reply() == pytest.approx([short / 2, long])


def test_advantages_are_whitened_over_tokens():
    batch, options = [wrote((5, 6, 7)), wrote((5,))], AdvantageOptions(whiten_advantages=True)
    for of_three in ([1], [1, 1, 1]):
        _, ((first,), (second,)) = options.filter_and_normalise(batch, [[of_three], [[-1]]])
        assert first + second == pytest.approx([0.57735] * len(of_three) + [-1.73205], abs=1e-4)
    assert options.filter_and_normalise(batch, [[[2]], [[2]]])[1] == [[[0]], [[0]]]


def test_whitened_rewards_let_a_matchs_length_in():
    """Both won. Centred, the rewards are -1/2, -1/2, 1/2 and 1/2, with a deviation of 0.577."""
    batch = [Trajectory("g", 0, "r", 1, rewards) for rewards in ([0, 0, 1], [1])]
    assert Mars().estimate(batch, None) == [[0, 0, 0], [0]]
    long, short = Mars(whiten_rewards=True).estimate(batch, None)
    assert long + short == pytest.approx([-1.0825, -0.2165, 0.6495, 0.6495], abs=1e-4)


@pytest.mark.parametrize("whitening", [0, 1e-3])
def test_weight_decay_shrinks_the_matrices(tiny_model, whitening):
    rank = 4 if whitening else 0
    policy = Policy(PolicyOptions(model=tiny_model, lora_rank=rank, whitening=whitening))
    learner = Learner(policy, LearnerOptions(weight_decay=0.5))
    segment = Segment(None, "Say.", ("yes", "no"))
    segment.visits = [1, 0]
    if whitening:
        maps = whiten_adapters(policy, lambda: learner.rescorer.log_probabilities([segment]))
        learner.start_whitened(maps)
    before = [weight.detach().clone() for weight in policy.weights]
    learner.update(LossSum([PolicyGradient()]), [[segment]], [0.1], step=1)
    for weight, start in zip(policy.weights, before, strict=True):
        torch.testing.assert_close(weight, start * (0.95 if weight.dim() == 2 else 1))


@pytest.mark.parametrize(("count", "sizes"), [(3, [3, 2, 2]), (48, [1] * 7)])
def test_a_count_of_minibatches(count, sizes):
    parts = minibatches(range(7), LearnerOptions(minibatches=count), False, Random(0))
    assert list(map(len, parts)) == sizes
    assert sorted(loss for part in parts for loss in part) == list(range(7))


def test_later_minibatches_are_clipped_against_the_weights_that_played(tiny_model):
    policy = Policy(PolicyOptions(model=tiny_model, mode="reply", lora_rank=0))
    options = LearnerOptions(minibatches=2, updates_per_step=1, learning_rate=0.05)
    batch = [wrote((5, 6)), wrote((5, 7))]
    for played in batch:
        played.turns[0].prompt = "Say."
    experience, loss = Experience(batch, [[[1]], [[1]]]), LossSum([ClippedGradient()])
    learner = Learner(policy, options)
    experience.reweigh(learner.rescorer.log_probabilities(experience.segments), cap=1)
    assert learner.learn(loss, loss.batch(experience, learner), 1)["clip fraction"] == 0.5


@pytest.mark.parametrize(("keys", "distinct"), [({}, 4), ({"top_k": 1}, 1), ({"top_p": 1e-6}, 1)])
def test_top_k_and_top_p_narrow_the_sampling(tiny_model, keys, distinct):
    policy = Policy(PolicyOptions(model=tiny_model, mode="reply", max_tokens=2, **keys))
    matches = self_play("tic_tac_toe", policy, deals=4)
    assert len({match.turns[0].reply.tokens for match in matches}) == distinct


@pytest.mark.parametrize(("name", "matches", "updates"), [("spiral", 6, 2), ("mars", 54, 48)])
def test_a_step_has_as_many_updates_as_the_authors(tiny_model, tmp_path, name, matches, updates):
    small = SMALL | {"matches_per_step": matches, "baselines": "random", "held_out": []}
    selfplay.train(name, tmp_path, model=tiny_model, **small)
    state = torch.load(tmp_path / "checkpoints/step-1/trainer_state.pt")["learner"]
    assert state["optimiser"]["state"][0]["step"] == updates


@pytest.mark.parametrize("name", ["spiral", "mars"])
def test_a_run_of_an_earlier_recipe_keeps_its_settings(tiny_model, tmp_path, name):
    small = SMALL | {"model": tiny_model, "games": "kuhn_poker", "held_out": []}
    shipped = ROOT / "selfplay/recipe/shipped"
    earlier = next(former_readings(name, {}, shipped)) | small
    del earlier["extends"], earlier["precedence"]
    earlier["baselines"] = [spec for spec in earlier["baselines"] if spec in ("random", "nash")]
    run_training(make_recipe(earlier, name), tmp_path, lambda *_: None)
    with arena.open_run(tmp_path) as run:
        before = run.settings()
    more = flags("set", *(f"{key}={value}" for key, value in (small | {"steps": 2}).items()))
    assert cli("train", name, "--out", tmp_path, *more, command="selfplay").exit_code == 0
    with arena.open_run(tmp_path) as run:
        assert run.settings() == before | {"steps": 2}
        assert list(run.metrics()["loss"]) == [1, 2]
    with pytest.raises(InputError, match="seed = 0"):
        selfplay.train(name, tmp_path, seed=1, **small)
    assert load_recipe(name, {}, tmp_path / "new").warmup_updates != before["warmup_updates"]


def test_a_kuhn_match_is_won_by_the_chips_of_five_hands():
    """The first seat always bets or calls, and the second checks or folds: it loses each ante."""
    bot = Bot(lambda decision: decision.legal_moves[decision.seat == 0])
    (match,) = self_play("kuhn_match", bot)
    assert [turn.seat for turn in match.turns] == [0, 1, 1, 0, 1] * 2 + [0, 1]
    assert match.returns == (1, -1)
    last = bot.decisions[-1].text
    assert last.startswith("Chips that you have gained so far: -4.")
    assert "Hand 2 of 5: You checked. Your opponent bet. You folded." in last
    assert "opponent's card" not in last
