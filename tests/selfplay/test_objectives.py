"""The worked example of each term, and how a step's loss is divided."""

import math
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from selfplay import Loss
from selfplay.learning.learner import by_segment, minibatches
from selfplay.learning.options import LearnerOptions
from selfplay.losses.mirror import Mirror
from selfplay.losses.penalties import Anchor
from selfplay.losses.segments import Experience, Scores, Segment
from selfplay.losses.terms import ClippedGradient, Entropy, LossSum, Prior, move_surprises
from tests.selfplay.teaching_support import experience_of, rollout, scored, values


def scores(*probabilities, entropy=0.0, penalty=0.0):
    log_p = torch.tensor(probabilities).log().requires_grad_()
    return Scores(log_p, torch.tensor(entropy), torch.tensor(penalty))


def chosen(visits, sums, prompt="", sampled_from=(0.5, 0.5)):
    segment = Segment(None, prompt, ("a", "b"), list(map(math.log, sampled_from)))
    segment.visits = list(visits)
    segment.gains, segment.setbacks = [max(s, 0) for s in sums], [min(s, 0) for s in sums]
    return segment


def written(advantage, move=None, turns=1):
    segment = Segment(None, "", (5, 6), [math.log(0.25)] * 2, move)
    for _ in range(turns):
        segment.add(None, [advantage], scale=1)
    return segment


def holding(*segments, step=1):
    experience = Experience([], [], step)
    experience.segments = list(segments)
    return experience


def losses(terms, found, *segments, **averaging):
    """Each segment's part of the loss, if all have the scores `found`."""
    return values(LossSum(terms, **averaging), holding(*segments), lambda _: found)


def test_turn_ratios_and_the_two_clips():
    def loss(advantage, ratio="token", **averaging):
        term = ClippedGradient(clip_above=0.28, ratio=ratio)
        return losses([term], scores(0.5, 0.125), written(advantage), **averaging)[0].item()

    ratios = ClippedGradient(ratio="turn").ratios(scored(written(1), scores(0.5, 0.125)))
    assert ratios.tolist() == pytest.approx([1, 1])
    assert [loss(1), loss(-1), loss(1, ratio="turn")] == pytest.approx([-(1.28 + 0.5), 2 + 0.8, -2])
    assert loss(1, average_over="tokens") == pytest.approx(loss(1) / 2)


def test_st_ppo_scales_the_gradient_by_what_clipping_leaves_of_it():
    """The ratios are 2 and 0.5, and with a gain only the first is clipped: 0.5 of |(2, 0.5)|."""
    slopes = []
    for corrects in (False, True):
        found = scores(0.5, 0.125)
        losses([ClippedGradient(clip_correction=corrects)], found, written(1))[0].backward()
        slopes.append(found.log_p.grad.tolist())
    assert slopes == [[0, pytest.approx(-0.5)], [0, pytest.approx(-0.5 * 0.5 / math.hypot(2, 0.5))]]


def test_the_loss_is_the_sum_of_its_terms_for_each_turn():
    segment = chosen([3, 1], [0, 0])
    segment.references["anchor"] = [math.log(0.8), math.log(0.2)]
    terms = [Entropy(entropy_start=0.1, entropy_end=0.01), Anchor(anchor_weight=2)]
    (found,) = losses(terms, scores(0.5, 0.5, entropy=0.7), segment)
    assert found.item() == pytest.approx(2 * math.log(1.25) - 0.07)


def test_a_visit_power_raises_the_share_of_a_rare_prompt():
    common, rare = chosen([8, 8], [0, 0], "common"), chosen([1, 0], [0, 0], "rare")
    for power, share in ((1, 1 / 17), (0.5, 1 / 5), (0, 1 / 2)):
        holding(common, rare).weigh(power, "turns")
        assert (common.share, rare.share) == pytest.approx((1 - share, share))


def test_the_prior_pulls_up_a_dead_move_as_hard_as_any():
    prior, saturated = [Prior(prior_turns=0.1)], scores(1, 1e-9)
    losses(prior, saturated, chosen([5, 0], [0, 0]))[0].backward()
    assert saturated.log_p.grad.tolist() == pytest.approx([-0.01, -0.01])
    assert losses(prior, scores(0.5, 0.5), written(0)) == [0]


def test_entropy_over_moves_pays_for_rare_moves_and_not_for_invalid_replies():
    replies = [written(0, "bet", 2), written(0, "bet", 1), written(0, "check"), written(0, None, 9)]
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    bet, check = -math.log(0.75) - entropy, -math.log(0.25) - entropy
    assert list(move_surprises(replies).values()) == pytest.approx([bet, bet, check])


@pytest.mark.parametrize("carry_over", [0, 0.8, 1])
def test_the_mirror_target(carry_over):
    mirror = Mirror(step_size=0.6, carry_over=carry_over, entropy_start=0.1, entropy_end=0.1)

    def target_gap(total):
        even = scores(0.5, 0.5)
        losses([mirror], even, chosen([3, 3], [total, -total]))[0].backward()
        return float(even.log_p.grad[1] - even.log_p.grad[0])

    # Values of ±0.75 the first time; then ±1.6875, which optimism carries on to ±2.625.
    first = 0.6 * 1.5 / 1.06
    assert target_gap(3) == pytest.approx(first, abs=1e-5)
    # The policy has not moved, so all of the first target is still unfitted.
    assert target_gap(6) == pytest.approx((carry_over * first + 0.6 * 5.25) / 1.06, abs=1e-5)


def test_importance_weights_are_truncated():
    """It played a and b with 0.8 and 0.2."""
    experience = experience_of(rollout("a", 1), rollout("b", 3), rollout("b", -1))
    (segment,), now = experience.segments, [math.log(0.4), math.log(0.6)]
    experience.reweigh({segment: now}, cap=2)
    found = segment.visits + segment.gains + segment.setbacks
    assert (found, segment.sampled_from) == (pytest.approx([0.5, 4, 0.5, 6, 0, -2]), now)


@given(
    st.lists(st.sampled_from("abcdefghij"), min_size=1),
    st.integers(1, 5),
    st.booleans(),
    st.integers(),
)
def test_minibatches_keep_all_and_each_prompts_replies_together(prompts, most, by_template, seed):
    every = [Segment(None, prompt, (1,)) for prompt in prompts]
    parts = minibatches(every, LearnerOptions(minibatch_prompts=most), by_template, Random(seed))
    assert sorted(id(segment) for part in parts for segment in part) == sorted(map(id, every))
    sizes = [len({segment.prompt for segment in part}) for part in parts]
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
    first = {s: replace(o, log_p=o.log_p.detach()) for s, o in zip(segments, apart, strict=True)}
    singles = by_segment([Loss(segments, compare)], lambda _: [SimpleNamespace(each=first)])
    found = sum(singles[s][0].compute(own) for s, own in zip(segments, apart, strict=True))
    found.backward()
    assert found.item() == pytest.approx(expected.item())
    for ours, theirs in zip(apart, whole, strict=True):
        assert torch.allclose(ours.log_p.grad, theirs.log_p.grad)


def test_the_anchor_is_a_moving_mean_of_a_situations_play():
    anchor, steps = Anchor(anchor="moves", anchor_weight=1, anchor_rate=0.5), iter(range(99))

    def anchor_after(bet):
        segment = chosen([1, 1], [0, 0], sampled_from=(bet, 1 - bet))
        anchor.prepare(holding(segment, step=next(steps)), None)
        return math.exp(segment.references["anchor"][0])

    assert list(map(anchor_after, (0.8, 0.2, 0.6))) == pytest.approx([0.8, 0.5, 0.45])
    for _ in range(10):
        anchor.prepare(holding(step=next(steps)), None)
    assert (anchor.state["past"], anchor_after(0.1)) == ({}, pytest.approx(0.1))


def test_a_reply_is_as_far_from_the_anchor_as_its_move():
    anchor = Anchor(anchor="moves", anchor_weight=1, anchor_rate=1)
    for step, bets in enumerate((1, 3)):
        bet, check, invalid = written(0, "bet", bets), written(0, "check"), written(0, None, 5)
        anchor.prepare(holding(bet, check, invalid, step=step), None)
    assert bet.references["anchor"] == pytest.approx([math.log(0.25 * 2 / 3)] * 2)
    assert (check.references["anchor"][1], invalid.references) == (pytest.approx(math.log(0.5)), {})
