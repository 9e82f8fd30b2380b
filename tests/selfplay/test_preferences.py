"""Pairs, the worked example of each preference loss, and training on them."""

import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import arena
import selfplay
from agents import Reply
from arena.engine.runner import play_in_order
from arena.records import Fixture
from games import InputError, Stopped
from selfplay.credit.trajectories import POLICY, trajectories
from selfplay.losses.pairs import pairs_in
from selfplay.losses.preferences import Dmpo, Dpo, Kto, Sdpo
from tests.selfplay.teaching_support import QUICK, experience_of, rollout, same_after_a_stop, total
from tests.support import ALWAYS_BET, KING_ONLY, KUHN, Bot, cli

# The policy gives a and b 0.8 and 0.2, and the reference 0.5 each.
A, B = math.log(1.6), math.log(0.4)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def loss_of(objective, *rollouts):
    experience = experience_of(*rollouts)
    for segment in experience.segments:
        segment.references["anchor"] = [math.log(0.5)] * 2
    return total([objective], experience, (0.8, 0.2)).item()


@pytest.mark.parametrize(
    ("objective", "better", "worse", "margin"),
    [
        (Dpo, "a", "b", A - B),
        (Dpo, "aab", "b", 2 * A + B - B),
        # At a discount of 0.5, three turns weigh 1, 3/7 and 1/7, and two weigh 1 and 1/3.
        (Dmpo, "aab", "ba", A + 3 / 7 * A + B / 7 - B - A / 3),
        # The segment begins at the second turn, and ends after two or with the shorter side.
        (Sdpo, "aaaa", "abbb", 2 * (A - B)),
        (Sdpo, "aaaa", "ab", A - B),
    ],
)
def test_the_margin_of_each_kind_of_dpo(objective, better, worse, margin):
    own = {Dmpo: {"turn_discount": 0.5}, Sdpo: {"segment_turns": 2}}.get(objective, {})
    found = loss_of(objective(preference_beta=0.5, **own), rollout(worse, -1), rollout(better, 1))
    assert found == pytest.approx(-math.log(sigmoid(0.5 * margin)))


def test_kto_measures_each_side_against_the_mean_kl():
    kl = 0.8 * A + 0.2 * B
    desirable, undesirable = 1 - sigmoid(0.5 * (A - kl)), 1 - sigmoid(0.5 * (kl - B))
    objective = Kto(preference_beta=0.5, desirable_weight=3)
    found = loss_of(objective, rollout("a", 1), rollout("b", -1))
    assert found == pytest.approx((3 * desirable + undesirable) / 2)


def test_weighed_pairs_count_as_their_gap_in_return():
    rollouts = rollout("a", 2), rollout("b", -1), rollout("a", -2, deal=1), rollout("b", -1, deal=1)
    for_a, for_b = (-math.log(sigmoid(margin)) for margin in (A - B, B - A))
    even, weighed = (loss_of(Dpo(preference_beta=1, weigh_pairs=w), *rollouts) for w in (0, 1))
    assert [even, weighed] == pytest.approx([(for_a + for_b) / 2, (3 * for_a + for_b) / 4])


def test_a_written_side_sums_its_own_tokens():
    experience = experience_of(rollout("a", 1, tokens=(5, 6)), rollout("b", 0, tokens=(7, 8)))
    for segment, reference in zip(experience.segments, ([-1, -1], [-2, -0.5]), strict=True):
        segment.references["anchor"] = reference
    found = total([Dpo(preference_beta=1)], experience, (0.8, 0.2))
    assert found.item() == pytest.approx(-math.log(sigmoid(-0.5)))


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.text("ab", min_size=1, max_size=3), *[st.integers(0, 1)] * 3), max_size=12
    )
)
def test_a_pair_shares_deal_and_seat_and_differs_in_play_and_return(drawn):
    found = pairs_in([rollout(*each) for each in drawn])
    wanted = [
        (one, other)
        for one in drawn
        for other in drawn
        if one[2:] == other[2:] and one[1] > other[1]
        if not (one[0].startswith(other[0]) or other[0].startswith(one[0]))
    ]

    def described(side):
        played = side.trajectory
        return "".join(turn.move for turn in side.turns), played.payoff, played.deal, played.seat

    assert sorted((described(p.better), described(p.worse)) for p in found) == sorted(wanted)


def test_a_branch_is_paired_from_where_it_begins_and_only_along_its_own_line():
    def play(fixture, choose):
        return play_in_order([fixture], {POLICY: Bot(choose)})[0]

    first = play(Fixture("kuhn_poker", 0, 0, (POLICY,) * 2), lambda d: d.legal_moves[1])
    branch = play(first.branch(1, rollout=1), lambda d: d.legal_moves[0])
    elsewhere = play(Fixture("kuhn_poker", 0, 0, (POLICY,) * 2), lambda d: d.legal_moves[0])
    (pair,) = pairs_in(trajectories([first, branch]))
    assert {pair.better.turns[0].move, pair.worse.turns[0].move} == set(first.turns[1].legal_moves)
    assert not pairs_in(trajectories([replace(elsewhere, returns=(9, -9)), branch]))


def test_a_branch_is_not_paired_with_a_match_that_got_there_with_other_cards():
    def play(fixture, move):
        agent = Bot(lambda d: move if move in d.legal_moves else d.legal_moves[0])
        return play_in_order([fixture], {POLICY: agent})[0]

    first = play(Fixture("leduc_poker", 0, 0, (POLICY,) * 2), "check")
    branch = play(first.branch(2, rollout=0), "bet")  # After the public card.
    redealt = [play(first.branch(1, rollout), "check") for rollout in range(1, 9)]
    same_card = [m.turns[1].observation == branch.turns[0].observation for m in redealt]
    paired = [bool(pairs_in(trajectories([replace(m, returns=(9, -9)), branch]))) for m in redealt]
    assert paired == same_card
    assert set(paired) == {True, False}


@pytest.mark.parametrize("sampler", ["random_branches", "late_branches", "entropy_branches"])
def test_branches_give_pairs_without_groups(tiny_model, tmp_path, sampler):
    job = {**QUICK, "steps": 1, "model": tiny_model, "objective": "dpo", "sampler": sampler}
    metrics = selfplay.train(KUHN, tmp_path, **job)
    assert min(metrics["pairs"], metrics["gradient norm"]) > 0


def test_a_run_without_pairs_stops_at_once_and_says_why(tiny_model, tmp_path):
    for sampler in ("fresh", "rods"):
        with pytest.raises(InputError, match="group_size must exceed 1"):
            selfplay.train(KUHN, tmp_path / "alone", games="pig", objective="dpo", sampler=sampler)
    # An untrained model's first reply is invalid, so every rollout is the same forfeit.
    job = {**QUICK, "model": tiny_model, "objective": "kto", "group_size": 2, "mode": "reply"}
    with pytest.raises(Stopped, match=r"first step has no pair.*had the same return"):
        selfplay.train(KUHN, tmp_path / "forfeits", **job | {"max_tokens": 1})


@pytest.mark.parametrize(
    ("agents", "game", "why"),
    [
        ([ALWAYS_BET, f"also_{ALWAYS_BET}"], "kuhn_poker", "had the same return"),
        (["nash", "random"], "leduc_poker", "it played only kuhn_poker"),
        ({"a": Bot(lambda _: "?"), "b": Bot(lambda _: "?")}, "kuhn_poker", "was a forfeit"),
    ],
)
def test_a_stored_run_without_pairs_is_refused_before_anything_begins(tmp_path, agents, game, why):
    arena.tournament("kuhn_poker", agents, tmp_path / "stored", deals=5)
    sets = ["--set", "objective=dpo", "--set", f"offline={tmp_path / 'stored'}", "--game", game]
    result = cli("train", KUHN, *sets, "--out", tmp_path / "run", command="selfplay")
    assert (result.exit_code, why in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "run").exists()


def test_offline_pairs_improve_a_model_that_never_plays(tiny_model, tmp_path):
    stored = str(tmp_path / "stored")
    arena.tournament("kuhn_poker", {"a": "random", "b": "random"}, stored, deals=300)
    job = {**QUICK, "model": tiny_model, "objective": "dpo", "offline": stored, "weigh_pairs": True}
    job |= {"steps": 12, "checkpoint_every": 12, "matches_per_step": 200, "turns_per_step": 300}
    job |= {"games": "kuhn_poker", "learning_rate": 0.01, "entropy_start": 0, "entropy_end": 0}
    selfplay.train("rae_table", tmp_path / "run", **job)
    with arena.open_run(tmp_path / "run") as run:
        metrics = run.metrics()
        assert all(POLICY not in match.seats for match in run.matches())
        assert run.settings()["taught_by"] == [f"the matches in {stored}"]
    assert all(300 <= turns < 306 for turns in metrics["turns"].values())
    before, after = metrics["exploitability"].values()
    assert after < before - 0.1


@pytest.mark.parametrize(("objective", "mode"), [("kto", "reply"), ("sdpo", "reason")])
def test_the_reference_is_the_imitation_of_the_stored_run(tiny_model, tmp_path, objective, mode):
    def writer(decision):
        return Reply(text=f"Hm. <answer>{decision.rng.choice(decision.legal_moves)}</answer>")

    stored = str(tmp_path / "stored")
    arena.tournament("kuhn_poker", {"writer": Bot(writer), "king": KING_ONLY}, stored, deals=4)
    job = {"model": tiny_model, "objective": objective, "mode": mode, "max_tokens": 2}
    job |= {"offline": stored, "warm_start": stored, "warm_start_updates": 2, "warm_start_turns": 2}
    metrics = same_after_a_stop(tmp_path, **job, learning_rate=3e-3, updates_per_step=1)
    assert metrics["reference kl"][1] == pytest.approx(0, abs=1e-6)
    assert min(metrics["kl"][1], metrics["reference kl"][2]) > 1e-5


def test_pairs_from_play_are_self_play(tiny_model, tmp_path):
    metrics = same_after_a_stop(tmp_path, model=tiny_model, objective="dmpo", group_size=4)
    assert min(metrics["pairs"].values()) > 0
    assert metrics["anchor kl"][2] > 0
    with arena.open_run(tmp_path / "unbroken") as run:
        assert "taught_by" not in run.settings()
