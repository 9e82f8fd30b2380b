"""Worked examples of branching, curricula, critics, belief gain, AEM and SeeUPO."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from agents import Reply
from agents.types import sample
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.records import Fixture
from games import InputError, Stopped
from selfplay.credit.advantages import AdvantageOptions, assign_credit
from selfplay.credit.rewards import BeliefGain, FeedbackGain, FormatReward, Omission
from selfplay.credit.table import ESTIMATORS
from selfplay.credit.trajectories import trajectories
from selfplay.credit.trees import Trees
from selfplay.learning.turn_stages import last_turns_first
from selfplay.losses.segments import Experience
from selfplay.recipe.files import load_recipe
from selfplay.rollouts.playing import StepSize
from selfplay.rollouts.samplers import Deals, FreshDeals, StepPlan, StepSampling
from selfplay.rollouts.table import SAMPLERS, find_sampler
from tests.support import KUHN, KUHN_REPLY, Bot, first_decision

SEATS = ("policy", "policy")
KING_FIRST, JACK_FIRST = (
    next(seed for seed in range(99) if card in first_decision("kuhn_poker", seed).text)
    for card in ("King", "Jack")
)
PLAN = StepPlan(1, {"kuhn_poker": 1.0, "pig": 1.0}, {"policy": 1.0}, max_turns=100, retries=0)


def play(fixture, *moves, chances=None, limits=None):
    """A match with these moves. `chances` gives each the probability with which it was played."""
    replies = list(moves)
    if chances:
        other = {"check": "bet", "bet": "check", "fold": "call", "call": "fold"}
        pairs = zip(moves, chances, strict=True)
        replies = [Reply(m, probabilities={m: p, other[m]: 1 - p}) for m, p in pairs]
    bot = Bot(lambda _: replies.pop(0))
    return play_in_order([fixture], dict.fromkeys(fixture.seats, bot), limits)[0]


def hand(seed=KING_FIRST, deal=0, rollout=0, seats=SEATS):
    return Fixture("kuhn_poker", deal, seed, seats, rollout=rollout)


def first_seat(name, matches, policy=None, rewards=(), estimator=None, **keys):
    """The first seat's advantages, match by match."""
    estimator = estimator or ESTIMATORS[name](**keys)
    batch, advantages = assign_credit(matches, {}, rewards, estimator, policy)
    return [t[0] for p, own in zip(batch, advantages, strict=True) if p.seat == 0 for t in own]


class Reader:
    """To a critic each text is a feature of its own. It believes in the king after a bet."""

    def __init__(self):
        self.texts = {}

    def adapter_for(self, role):
        return None

    def with_rules(self, game, text):
        return text

    def prompt(self, text):
        return text

    def states(self, adapter, turns):
        return [torch.eye(16)[[self.texts.setdefault(text, len(self.texts))]] for text, _ in turns]

    def answers(self, questions, at_start):
        king = {q: 0.8 if "opponent bet" in q.text else 0.5 for q in questions}
        return {
            q: {a: math.log(king[q] if a == "King" else 1 - king[q]) for a in q.answers}
            for q in questions
        }


@pytest.fixture(scope="module")
def trees():
    """Two trees of one deal. The king earns -1 and 2 in the first, and 1 in the second."""
    folded = play(hand(), "check", "bet", "fold")
    return [folded, play(hand(rollout=1), "bet", "fold"), play(folded.branch(2, 2), "call")]


# The deal's leaves have the mean 2/3 and the deviation 1.5275, so their z-scores are -1.0911,
# 0.2182 and 0.8729. The turns are, in order: check, fold, bet, call.
@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("tree_grpo", {}, [0 - 0.1091, -0.7071 - 1.0911, 0 + 0.2182, 0.7071 + 0.8729]),
        ("branpo", {}, [-0.7071, -1.0911, 0.2182, 0.8729]),
        ("at2po", {}, [-0.1091, -1.0911 + 0.1091, 0.2182, 0.8729 + 0.1091]),
        ("at2po", {"node_advantage": "value"}, [-0.1091, -1.0911, 0.2182, 0.8729]),
    ],
)
def test_tree_advantages(trees, name, keys, expected):
    assert first_seat(name, trees, **keys) == pytest.approx(expected, abs=2e-4)


def test_a_shared_turn_counts_once_and_its_continuations_share_its_weight(trees):
    weights = SAMPLERS["random_branches"]().weights(trees)
    assert list(weights.values()) == [[1, 1, 0.5], [1, 1], [0.5]]
    experience = Experience(*assign_credit(trees, weights, (), ESTIMATORS["none"](), None))
    visits = {s.entries: s.visits for s in experience.segments if "King" in s.prompt}
    assert visits == {("check", "bet"): [1, 1], ("fold", "call"): [0.5, 0.5]}


@settings(max_examples=15)
@given(st.sampled_from(["random", "late", "entropy"]), st.integers(1, 3), st.integers(0, 99))
def test_the_endings_of_a_tree_weigh_as_one_match(kind, rounds, seed):
    keys = {"games": "leduc_poker", "sampler": f"{kind}_branches", "branch_rounds": rounds}
    recipe = load_recipe("rae_table", keys | {"seed": seed, "group_size": 2, "branches": 2})
    sampler, deals = recipe.options(recipe.sampler_class()), Deals(recipe, 0)
    bot = Bot(lambda d: sample(dict.fromkeys(d.legal_moves, 1 / len(d.legal_moves)), d.rng))
    sampling = StepSampling(sampler, deals, deals.plan(1), 4, Random(seed))
    matches = sampling.play(lambda fixtures: play_in_order(fixtures, {"policy": bot}))
    weights, roots, totals = sampler.weights(matches), Trees(matches).roots, Counter()
    for match in matches:
        totals[roots[match.id]] += weights[match.id][-1]
    assert len(matches) >= 12
    assert list(totals.values()) == pytest.approx([1] * 4)


def test_branpo_branches_earlier_only_while_the_endings_agree():
    sampler, rng = SAMPLERS["late_branches"](branch_rounds=3), Random(0)
    roots = [play(hand(deal=deal), "check", "bet", "fold") for deal in range(2)]
    same, other = sampler.more([roots], rng)
    assert (same.branching.turn, other.branching.turn) == (2, 2)
    (again,) = sampler.more([roots, [play(same, "fold"), play(other, "call")]], rng)
    assert (again.branching.parent, again.branching.turn) == (roots[0].id, 1)


def test_at2po_branches_where_entropy_is_highest():
    root = play(hand(), "check", "bet", "fold", chances=[0.9, 0.5, 0.2])
    branches = SAMPLERS["entropy_branches"](branches=2).more([[root]], Random(0))
    assert [branch.branching.turn for branch in branches] == [1, 2]


def restarts(sampler, matches, count=400):
    sampler.observe(matches)
    fresh = [replace(hand(deal=9 + deal), game=matches[0].game) for deal in range(count)]
    return [fixture for fixture in sampler.fixtures(fresh, Random(0)) if fixture.branching]


def test_sentinel_restarts_only_from_losers_turns_where_nothing_is_hidden():
    board = Fixture("tic_tac_toe", 0, 0, SEATS)
    won = play(board, "a1", "a2", "b1", "b2", "c1")
    lost = play(replace(board, deal=1), "a1", "a2", "b1", "b2", "c3", "c2")
    found = restarts(SAMPLERS["sentinel"](), [won, lost])
    assert 70 < len(found) < 130
    losers_turns = {(won.id, 1), (won.id, 3), (lost.id, 0), (lost.id, 2), (lost.id, 4)}
    assert {(f.branching.parent, f.branching.turn) for f in found} == losers_turns


def test_sentinel_weights_its_restarts_where_cards_are_hidden():
    won, lost = play(hand(), "bet", "call"), play(hand(JACK_FIRST, deal=1), "bet", "call")
    sampler = SAMPLERS["sentinel"](restart_share=0.9)
    openings = {f.seed: f for f in restarts(sampler, [won, lost]) if not f.prefix}
    again = [play(openings[seed], "bet", "call") for seed in (KING_FIRST, JACK_FIRST)]
    # Of two matches' four turns, a winner's is drawn 1 time in 16 and a loser's 7 times.
    assert list(sampler.weights(again).values()) == [[8, 4], pytest.approx([8 / 7, 4 / 7])]


@pytest.mark.parametrize("name", ["sentinel", "rods"])
def test_weighted_restarts_reach_every_turn_as_often_as_ordinary_play(name):
    matches = [play(hand(), "bet", "call"), play(hand(deal=1), "check", "bet", "fold")]
    matches.append(play(hand(JACK_FIRST, deal=2), "check", "bet", "call"))
    sampler, parents = SAMPLERS[name](restart_share=0.9), {match.id: match for match in matches}
    drawn = restarts(sampler, matches, count=4000)
    starts = [(fixture.branching.parent, fixture.branching.turn) for fixture in drawn]
    reached = Counter()
    for (parent, start), fixture in dict(zip(starts, drawn, strict=True)).items():
        again = play(fixture, *(turn.move for turn in parents[parent].turns[start:]))
        for number, weight in enumerate(sampler.weights([again])[again.id], start):
            reached[parent, number] += weight * starts.count((parent, start)) / len(starts)
    assert list(reached.values()) == pytest.approx([1 / 3] * 8, rel=0.2)


def test_rods_favours_the_positions_and_games_whose_returns_vary():
    sampler = SAMPLERS["rods"]()
    matches = [play(hand(), "bet", "call"), play(hand(deal=1), "bet", "fold")]
    matches += [play(hand(JACK_FIRST, deal=deal), "bet", "call") for deal in (2, 3)]
    # The king earned 2 and 1, and the jack -2 twice. The mean variance is 0.125.
    expected = [(0.5 + 0.125) / 2] * 2 + [0.125 / 2] * 2
    assert sampler.priorities([(match, 0) for match in matches]) == expected
    sampler.observe(matches)
    # Over half the range of 4, returns vary by 0.797. A game not yet played counts as 1.
    assert sampler.plan(PLAN).games == pytest.approx({"kuhn_poker": 0.797, "pig": 1}, abs=1e-3)


def test_scaling_inter_grows_the_limit_or_the_game():
    by_turns = SAMPLERS["scaling_inter"](stage_steps=2, stage_max_turns=(3, 9))
    by_game = SAMPLERS["scaling_inter"](stage_steps=2)
    plans = [replace(PLAN, step=step) for step in (1, 2, 3, 9)]
    assert [by_turns.plan(plan).max_turns for plan in plans] == [3, 3, 9, 9]
    assert [[*by_game.plan(plan).games] for plan in plans] == [["kuhn_poker"]] * 2 + [["pig"]] * 2


def test_sead_favours_the_opponent_that_is_beaten_half_of_the_time():
    sampler, wins = SAMPLERS["sead"](), {"weak": 10, "near": 6, "even": 5}
    seeds = {True: KING_FIRST, False: JACK_FIRST}
    sampler.observe(
        [
            play(hand(seeds[deal < count], deal, seats=("policy", name)), "bet", "call")
            for name, count in wins.items()
            for deal in range(10)
        ]
    )
    plan = sampler.plan(replace(PLAN, opponents=dict.fromkeys(wins, 1.0)))
    assert plan.opponents == pytest.approx({"weak": 0.02, "near": 1 / math.e, "even": 1})


def test_a_refused_reply_is_retried_until_a_step_and_trained_as_a_turn():
    deals = Deals(load_recipe(KUHN_REPLY, {"retry_steps": 2}), 0)
    assert [deals.plan(step).retries for step in (1, 2, 3)] == [1, 1, 0]
    replies = [Reply(text=text, tokens=(1,)) for text in ("what?", "bet", "fold")]
    match = play(hand(), *replies, limits=Limits(retries=1))
    rewards = [FormatReward(invalid_penalty=0.25)]
    (first, _), _ = assign_credit([match], {}, rewards, ESTIMATORS["none"](), None)
    assert [turn.reply.text for turn in first.turns] == ["what?", "bet"]
    assert (first.rewards, first.turn_numbers) == ([-0.25, 1], [0, 0])


def test_sweet_rl_tells_apart_turns_that_look_alike_to_the_policy():
    queens = [s for s in range(99) if "Queen" in first_decision("kuhn_poker", s).text][:8]
    matches = [play(hand(seed, deal=seed), "bet", "call") for seed in queens]
    assert {match.returns[0] for match in matches} == {-2, 2}
    for name, surprise in (("sweet_rl", 0), ("turn_gae", 2)):
        estimator, reader = ESTIMATORS[name](), Reader()
        first_seat(name, matches, reader, estimator=estimator)
        advantages = first_seat(name, matches, reader, estimator=estimator)
        assert sum(map(abs, advantages)) / 8 == pytest.approx(surprise, abs=0.01 + surprise / 4)


def test_vrpo_takes_the_luck_of_a_later_move_out_of_an_advantage():
    """The king bets. A call pays 2 and a fold 1, and each is as likely, so a bet is worth 1.5."""
    matches = [play(hand(), "bet", answer, chances=[1, 0.5]) for answer in ("call", "fold")] * 200
    for name, expected in (("vrpo", [0, 0]), ("turn_gae", [0.5, -0.5])):
        estimator, reader = ESTIMATORS[name](), Reader()
        for _ in range(3):
            found = first_seat(name, matches, reader, estimator=estimator)
        assert found[:2] == pytest.approx(expected, abs=0.02)


def test_archer_values_old_turns_by_what_the_policy_does_now():
    estimator, reader = ESTIMATORS["archer"](), Reader()
    first_seat("archer", [play(hand(), "check", "bet", "fold")] * 5, reader, estimator=estimator)
    now = [play(hand(), "check", "bet", "call"), play(hand(rollout=1), "bet", "fold")]
    # A check is worth the 2 of a call, although five of six checks ended in a fold. A bet earns 1.
    found = first_seat("archer", now, reader, estimator=estimator)
    assert found == pytest.approx([0.5, 0, -0.5], abs=0.02)


def test_belief_gain_pays_for_the_rise_in_the_truths_log_probability():
    jacks = [s for s in range(99) if "Jack" in first_decision("kuhn_poker", s).text][:8]
    matches = [play(hand(seed, deal=seed), "check", "bet", "fold") for seed in jacks]
    rewards = [BeliefGain(belief_reward=0.5)]
    batch, _ = assign_credit(matches, {}, rewards, ESTIMATORS["none"](), Reader())
    for first, second in zip(batch[::2], batch[1::2], strict=True):
        belief = 0.8 if "King" in second.turns[0].observation else 0.2
        assert first.rewards == pytest.approx([0.5 * math.log(belief / 0.5), -1])
        assert second.rewards == [1]


def test_a_probe_learns_a_secret_from_the_steps_before():
    """Only the king bets, so a bet after a check tells the jack what it faces."""
    jacks = [s for s in range(99) if "Jack" in first_decision("kuhn_poker", s).text][:16]
    matches = [play(hand(seed, deal=seed), "check", "check") for seed in jacks]
    kings = [m for m in matches if "King" in m.turns[1].observation]
    told = [play(hand(m.seed, deal=m.seed), "check", "bet", "fold") for m in kings]
    matches = [*told, *(match for match in matches if match not in kings)]
    rewards, reader = [BeliefGain(belief_reward=1, belief_model="probe")], Reader()
    first, second = (
        assign_credit(matches, {}, rewards, ESTIMATORS["none"](), reader)[0][0].rewards[0]
        for _ in range(2)
    )
    assert (first, second) == pytest.approx((0, math.log(len(matches) / len(told))), abs=0.06)


def test_infopo_pays_the_divergence_that_feedback_causes_where_returns_are_alike():
    class Surprised:
        """It calls 4 times in 5 once it has read of a bet, and else half of the time."""

        adapter_for, with_rules = Reader.adapter_for, Reader.with_rules

        def answers(self, questions, at_start):
            calls = {q: 0.8 if "bet" in q.text else 0.5 for q in questions}
            return {q: {"call": math.log(p), "fold": math.log(1 - p)} for q, p in calls.items()}

    def earned(*last_moves):
        matches = [play(hand(rollout=n), "check", "bet", m) for n, m in enumerate(last_moves)]
        rewards = [FeedbackGain(feedback_reward=2)]
        return assign_credit(matches, {}, rewards, ESTIMATORS["none"](), Surprised())[0][0].rewards

    divergence = 0.8 * math.log(1.6) + 0.2 * math.log(0.4)
    assert earned("call", "call") == pytest.approx([2 * divergence, 2])
    assert 0 < earned("call", "fold")[0] < divergence


def test_agent_omit_pays_for_saved_tokens_only_in_matches_that_went_well():
    def thinking(move, tokens):
        return Reply(move, tokens=(7,) * tokens)

    matches = [
        play(hand(), thinking("bet", 1), thinking("call", 4)),
        play(hand(rollout=1), thinking("bet", 1), thinking("fold", 2)),
    ]
    batch, _ = assign_credit(matches, {}, [Omission(omit_reward=0.4)], ESTIMATORS["none"](), None)
    # The first seat did better in the first match, and the second seat in the second.
    assert [played.payoff for played in batch] == pytest.approx([2 + 0.3, -2, 1, -1 + 0.2])


def test_aem_shrinks_the_advantage_of_a_surprising_reply():
    likely = play(hand(), "bet", "fold", chances=[0.8, 0.5])
    rare = play(hand(rollout=1), "check", "check", chances=[0.2, 0.5])
    options = AdvantageOptions(surprisal_scaling=math.log(3))
    _, found = options.filter_and_normalise(trajectories([likely, rare]), [[[2.0]]] * 4)
    assert [own[0][0] for own in found] == pytest.approx([3, 2, 1, 2])


def test_seeupo_fits_last_turns_first_and_weights_earlier_ones_by_their_new_ratios():
    batch = trajectories([play(hand(), "check", "bet", "call", chances=[0.5, 0.5, 0.4])])

    def after_update(segments):
        return dict.fromkeys(segments, (math.log(0.4), math.log(0.6)))

    learner = SimpleNamespace(rescorer=SimpleNamespace(log_probabilities=after_update))
    stages = last_turns_first(Experience(batch, [[[2.0], [2.0]], [[-2.0]]]), 2, learner)
    fitted = [[segment.advantage_sums for segment in stage.segments] for stage in stages]
    assert fitted == [[[0, 2]], [[pytest.approx(2 * 0.6 / 0.4), 0], [0, -2]]]


def test_steps_make_up_for_the_turns_that_branches_add():
    recipe = load_recipe("rae_table", {"games": "kuhn_poker", "turns_per_step": 100})
    match, played = play(hand(), "bet", "call"), 0
    size = StepSize(recipe, [match])
    for _ in range(20):
        played += 2 * len(matches := [match] * 3 * size.matches)
        size.observe(matches)
    assert played == pytest.approx(2000, abs=6)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"sampler": "rods+random_branches"}, "both choose where matches begin"),
        ({"sampler": "rods+seed"}, "sead"),
        ({"sampler": "stored_prefixes+fresh", "prefix_run": "run"}, "take it alone"),
        ({"sampler": "sentinel", "objective": "dpo"}, "no such weights"),
        ({"sampler": "sentinel", "history": "chat"}, "history=none"),
        ({"sampler": "random_branches", "estimator": "rloo", "group_size": 2}, "tree_grpo"),
        ({"estimator": "at2po", "keep_groups": 0.5}, "keep_groups"),
        ({"sampler": "scaling_inter"}, "stage_max_turns"),
        ({"sampler": "scaling_inter+rods", "stage_max_turns": [2]}, "outlast"),
        ({"sampler": "sead"}, "two or more"),
        ({"sampler": "sead", "opponents": ["self", "random"], "games": "hanabi"}, "who wins"),
        ({"feedback_reward": 1}, "group_size must exceed 1"),
        ({"omit_reward": 1}, "needs mode=reason"),
        ({"belief_reward": 1, "games": "chess"}, "hide nothing"),
        ({"surprisal_scaling": 1}, "group_size"),
        ({"turn_stages": 2, "objective": "mirror"}, "reinforce or ppo"),
        ({"turn_stages": 2, "sampler": "rods"}, "whole match"),
    ],
)
def test_methods_that_do_not_fit_together_say_why(keys, reason):
    with pytest.raises(InputError, match=reason):
        load_recipe("rae_table", {"games": "kuhn_poker"} | keys)


def test_joined_samplers_all_act():
    sampler = find_sampler("sead+scaling_inter+rods")()
    sampler.observe([play(hand(seats=("policy", "weak")), "bet", "call")])
    plan = sampler.plan(replace(PLAN, opponents={"weak": 1.0}))
    assert (plan.games, plan.opponents) == ({"kuhn_poker": 0.01}, {"weak": 0.02})


@pytest.mark.parametrize(
    ("method", "body", "cause"),
    [
        ("more", lambda self, rounds, rng: rounds[0], "twice"),
        ("more", lambda self, rounds, rng: [1], "list of fixtures"),
        ("plan", lambda self, usual: None, "copy"),
        ("plan", lambda self, usual: replace(usual, games={"chess": 1}), "chess"),
        ("plan", lambda self, usual: replace(usual, games={}), "above 0"),
    ],
)
def test_a_mistake_in_a_samplers_plan_or_rounds_is_named(method, body, cause):
    sampler = type("Mine", (FreshDeals,), {method: body, "__module__": __name__})()
    deals = Deals(load_recipe(KUHN, {}), 0)
    play_round = partial(play_in_order, agents={"policy": Bot()})
    with pytest.raises(Stopped, match=f"Mine.{method} .*{cause}"):
        StepSampling(sampler, deals, deals.plan(1), 1, Random(0)).play(play_round)
