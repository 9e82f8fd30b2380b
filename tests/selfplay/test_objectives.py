"""The worked examples of each objective, and how losses are divided."""

import math
from random import Random
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from selfplay import Loss
from selfplay.learning.minibatches import minibatches, split_by_segment
from selfplay.objectives.mirror import Mirror
from selfplay.objectives.policy_gradient import Ppo, Reinforce, move_surprises
from selfplay.objectives.segments import ChosenSegment, Scores, WrittenSegment


def scores(*probabilities, entropy=0.0, penalty=0.0):
    log_p = torch.tensor(probabilities).log().requires_grad_()
    return Scores(log_p, torch.tensor(entropy), torch.tensor(penalty))


def chosen(visits, sums, prompt="", sampled_from=(0.5, 0.5)):
    segment = ChosenSegment(None, prompt, ("a", "b"), list(map(math.log, sampled_from)))
    segment.visits = list(visits)
    segment.gains, segment.setbacks = [max(s, 0) for s in sums], [min(s, 0) for s in sums]
    return segment


def written(advantage, move=None, turns=1):
    segment = WrittenSegment(None, "", (5, 6), [math.log(0.25)] * 2, move)
    for _ in range(turns):
        segment.add(None, [advantage], scale=1)
    return segment


def losses(objective, *segments):
    return objective.losses(SimpleNamespace(segments=segments, progress=0.0))


def test_turn_ratios_and_the_two_clips():
    def loss(advantage, **settings):
        (only,) = losses(Ppo(clip_above=0.28, **settings), written(advantage))
        return only.compute(scores(0.5, 0.125)).item()

    ratios = Ppo(ratio="turn").ratios(written(1), scores(0.5, 0.125).log_p)
    assert ratios.tolist() == pytest.approx([1, 1])
    assert [loss(1), loss(-1), loss(1, ratio="turn")] == pytest.approx([-(1.28 + 0.5), 2 + 0.8, -2])
    assert loss(1, average_over="tokens") == pytest.approx(loss(1) / 2)


@pytest.mark.parametrize("objective", [Reinforce, Ppo])
def test_the_penalty_and_the_entropy_count_for_each_turn(objective):
    (only,) = losses(objective(entropy_start=0.1, entropy_end=0.01), chosen([3, 1], [0, 0]))
    found = only.compute(scores(0.5, 0.5, entropy=0.7, penalty=0.2))
    assert found.item() == pytest.approx(0.2 - 0.07)


def test_a_visit_power_raises_the_share_of_a_rare_prompt():
    segments = chosen([8, 8], [0, 0], "common"), chosen([1, 0], [0, 0], "rare")
    for power, share in ((1, 1 / 17), (0.5, 1 / 5), (0, 1 / 2)):
        _, rare = losses(Reinforce(visit_power=power), *segments)
        assert rare.compute(scores(0.5, 0.5, penalty=1.0)).item() == pytest.approx(share)


def test_the_prior_pulls_up_a_dead_move_as_hard_as_any():
    (only,), saturated = losses(Reinforce(prior_turns=0.1), chosen([5, 0], [0, 0])), scores(1, 1e-9)
    only.compute(saturated).backward()
    assert saturated.log_p.grad.tolist() == pytest.approx([-0.01, -0.01])
    (reply,) = losses(Reinforce(prior_turns=0.1), written(0))
    assert reply.compute(scores(0.5, 0.5)).item() == 0


def test_entropy_over_moves_pays_for_rare_moves_and_not_for_invalid_replies():
    replies = [written(0, "bet", 2), written(0, "bet", 1), written(0, "check"), written(0, None, 9)]
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    bet, check = -math.log(0.75) - entropy, -math.log(0.25) - entropy
    assert move_surprises(replies) == pytest.approx([bet, bet, check, 0])


@pytest.mark.parametrize("carry_over", [0, 0.8, 1])
def test_the_mirror_target(carry_over):
    mirror = Mirror(step_size=0.6, carry_over=carry_over, entropy_start=0.1, entropy_end=0.1)

    def target_gap(total):
        (loss,), even = losses(mirror, chosen([3, 3], [total, -total])), scores(0.5, 0.5)
        loss.compute(even).backward()
        return float(even.log_p.grad[1] - even.log_p.grad[0])

    # Values of ±0.75 the first time; then ±1.6875, which optimism carries on to ±2.625.
    first = 0.6 * 1.5 / 1.06
    assert target_gap(3) == pytest.approx(first, abs=1e-5)
    # The policy has not moved, so all of the first target is still unfitted.
    assert target_gap(6) == pytest.approx((carry_over * first + 0.6 * 5.25) / 1.06, abs=1e-5)


def test_importance_weights_are_truncated():
    segment, now = chosen([1, 9], [1, 9], sampled_from=(0.1, 0.9)), [math.log(0.5)] * 2
    segment.setbacks = [-2, 0]
    segment.reweigh(now, cap=2)
    assert segment.visits + segment.gains + segment.setbacks == pytest.approx([2, 5, 2, 5, -4, 0])
    assert segment.sampled_from == now


@given(st.lists(st.sampled_from("abcdefghij"), min_size=1), st.integers(1, 5), st.integers())
def test_minibatches_keep_every_loss_and_each_prompts_replies_together(prompts, most, seed):
    every = [Loss([WrittenSegment(None, prompt, (1,))], len) for prompt in prompts]
    parts = minibatches(every, most, Random(seed))
    assert sorted(id(loss) for part in parts for loss in part) == sorted(map(id, every))
    sizes = [len({loss.segments[0].prompt for loss in part}) for part in parts]
    assert (sum(sizes), len(sizes)) == (len(set(prompts)), math.ceil(len(set(prompts)) / most))
    assert max(sizes) - min(sizes) <= 1


def test_a_loss_on_two_segments_is_split_with_its_value_and_gradient():
    def compare(one, other):
        return (one.log_p[0] * other.log_p[1]).sigmoid() + one.penalty * other.entropy

    segments = [written(0), written(0)]
    whole, apart = (
        [scores(0.3, 0.7, penalty=2.0), scores(0.9, 0.1, entropy=3.0)] for _ in range(2)
    )
    (expected := compare(*whole)).backward()
    singles = split_by_segment(Loss(segments, compare), dict(zip(segments, apart, strict=True)))
    values = [single.compute(own) for single, own in zip(singles, apart, strict=True)]
    for value in values:
        value.backward()
    assert sum(values).item() == pytest.approx(expected.item())
    for ours, theirs in zip(apart, whole, strict=True):
        assert torch.allclose(ours.log_p.grad, theirs.log_p.grad)
