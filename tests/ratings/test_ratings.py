import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ratings
from benchmarks.simulation import ADAPTIVE_FIELD, correlated_tournament, coverage, matches_to_settle
from ratings import Result, skill
from ratings.nash import cycles, max_entropy_equilibrium

TAU = 25 / 300


def record(*rows):
    """(first, second, the first's return, times) as results, each on a deal of its own."""
    matches = [(a, b, payoff) for a, b, payoff, times in rows for _ in range(times)]
    return [Result(deal, (a, b), (r, -r)) for deal, (a, b, r) in enumerate(matches)]


def beliefs(results):
    return [value for s in ratings.trueskill(results, TAU).values() for value in (s.mu, s.sigma)]


def test_trueskill_reference_values():
    assert beliefs(record(("a", "b", 1, 1))) == pytest.approx(
        [29.396, 7.171, 20.604, 7.171], abs=1e-3
    )
    assert beliefs(record(("a", "b", 0, 1))) == pytest.approx([25, 6.458] * 2, abs=1e-3)
    teams = Result(0, tuple("abcd"), (1, 1, -1, -1), tuple("xxyy"))
    assert beliefs([teams]) == pytest.approx([28.108, 7.774] * 2 + [21.892, 7.774] * 2, abs=1e-3)
    assert beliefs([Result(0, tuple("abc"), (3, 2, 1))])[::2] == pytest.approx(
        [31.675, 25, 18.325], abs=1e-3
    )


def test_trueskill_survives_a_huge_upset_and_endless_draws():
    known = {"a": (-323.263, 2.965), "b": (-48.441, 2.190)}
    skill.update(known, [{"a": 1}, {"b": 1}], [1, 0], TAU)
    assert [*known["a"], *known["b"]] == pytest.approx([-273.060, 2.683, -75.848, 2.080], abs=2e-3)
    drawn = ratings.trueskill(record(("a", "b", 0, 5000)))["a"]
    assert (drawn.mu, drawn.conservative) == pytest.approx((25, 25), abs=0.3)
    assert drawn.history[-1] == (5000, drawn.mu, drawn.sigma)
    assert len(drawn.history) == 100


@given(
    st.lists(st.tuples(st.floats(10, 40), st.floats(0.5, 8)), min_size=3, max_size=3),
    st.integers(1, 2),
    st.sampled_from([(1, 0), (0, 1), (0, 0)]),
)
def test_the_closed_form_equals_the_package(start, weight, scores):
    ours, theirs, teams = (
        dict(enumerate(start)),
        dict(enumerate(start)),
        [{0: weight}, {1: 1, 2: 1}],
    )
    skill.update(ours, teams, scores, TAU)
    skill.update_by_engine(theirs, teams, scores, TAU)
    assert np.array(list(ours.values())) == pytest.approx(np.array(list(theirs.values())), abs=5e-3)


def test_a_deals_two_seatings_are_one_result():
    deal = [Result(0, ("a", "b"), (2, -2)), Result(0, ("b", "a"), (1, -1))]
    assert beliefs(deal) == beliefs(record(("a", "b", 1, 1)))


def test_the_smaller_side_is_not_taken_for_the_weaker():
    """Equal agents; one is nearly always on the side of two, which wins 62% of matches."""
    rng, results = Random(0), []
    for deal in range(3000):
        seats = rng.sample("abcdef", 5)
        if "a" in seats and rng.random() < 0.8:
            seats.sort(key="a".__eq__)
        good = 1 if rng.random() < 0.38 else -1
        results.append(Result(deal, tuple(seats), (good,) * 3 + (-good,) * 2, tuple("gggee")))
    mus = [s.mu for s in ratings.trueskill(results).values()]
    assert max(mus) - min(mus) < 1.5


def test_an_agent_on_both_sides_counts_by_its_net_seats():
    skills = ratings.trueskill([Result(0, tuple("abcac"), (1, 1, 1, -1, -1), tuple("gggee"))])
    assert (skills["a"].mu, skills["c"].mu) == (25, 25)
    assert skills["b"].mu > 25


def test_overall_skill_weighs_games_equally():
    long, short = record(("a", "b", 1, 6), ("a", "b", -1, 3)), record(("a", "b", -1, 1))
    per_game = [ratings.trueskill(long), ratings.trueskill(short)]
    assert ratings.overall_skill(per_game)["a"].mu == pytest.approx(
        (per_game[0]["a"].mu + 20.604) / 2, abs=1e-3
    )


def test_two_wins_to_one_are_120_elo_before_smoothing():
    elo = ratings.bradley_terry(record(("a", "b", 1, 2), ("a", "b", -1, 1)), prior=0).ratings
    assert elo["a"].value - elo["b"].value == pytest.approx(120.4, abs=0.05)
    assert elo["a"].interval is None, "under five deals"


@pytest.mark.parametrize("payoff", [1, 0])
def test_sweeps_and_draws_have_finite_intervals_with_width(payoff):
    results = record(("a", "b", payoff, 10), ("b", "c", payoff, 10), ("a", "c", payoff, 10))
    estimates = [
        *ratings.bradley_terry(results).ratings.values(),
        *ratings.mean_returns(results).values(),
    ]
    for each in estimates:
        low, high = each.interval
        assert -3000 < low <= each.value <= high < 3000
        assert high - low > 0.05


def test_groups_that_never_met_are_kept_apart():
    elo = ratings.bradley_terry(record(("a", "b", 1, 6), ("c", "d", -1, 6)))
    assert elo.groups == [["a", "b"], ["c", "d"]]
    assert elo.ratings["a"].value == pytest.approx(-elo.ratings["b"].value)
    assert elo.ratings["a"].value == pytest.approx(elo.ratings["d"].value)


@pytest.mark.parametrize("seed", range(3))
def test_names_and_finishing_order_change_no_rating(seed):
    results = correlated_tournament(np.random.default_rng(seed), [0, 50, 100, 300], 20)
    other = {"0": "z", "1": "y", "2": "x", "3": "w"}
    changed = [replace(r, agents=tuple(other[agent] for agent in r.agents)) for r in results]
    Random(seed).shuffle(changed)
    for rate in (
        ratings.trueskill,
        ratings.mean_returns,
        lambda rs: ratings.bradley_terry(rs).ratings,
        lambda rs: ratings.nash_average(ratings.head_to_head(rs)).ratings,
    ):
        assert {other[agent]: rating for agent, rating in rate(results).items()} == rate(changed)


def test_intervals_cover_the_truth():
    """benchmarks/rating_coverage.py runs enough tournaments for a tight figure."""
    assert 0.9 <= coverage(tournaments=60) <= 0.99


@pytest.mark.parametrize("deals", [5, 30])
def test_a_steady_mean_in_a_wide_range_gets_an_honest_interval(deals):
    rng, intervals = np.random.default_rng(0), []
    for _ in range(300):
        results = record(*(("a", "b", payoff, 1) for payoff in rng.normal(10, 18, deals)))
        intervals.append(ratings.mean_returns(results, (-1000, 1000))["a"].interval)
    assert np.mean([low < 10 < high for low, high in intervals]) > 0.9
    assert np.ptp(intervals, axis=1).mean() < 1.5 * 2 * 1.96 * 18 / deals**0.5


def test_copies_of_a_deal_add_no_confidence():
    results = correlated_tournament(np.random.default_rng(0), [0, 100], 50)
    once, often = (ratings.bradley_terry(rs).ratings["0"].interval for rs in (results, results * 9))
    assert once == pytest.approx(often)


def test_ranks_say_which_steps_are_real_and_what_it_would_take():
    def places(scale):
        rows = [
            ("a", "b", 1, 27),
            ("a", "b", -1, 23),
            ("a", "c", 1, 45),
            ("a", "c", -1, 5),
            ("b", "c", 1, 45),
            ("b", "c", -1, 5),
        ]
        return ratings.rank(
            ratings.bradley_terry(record(*((*r[:3], r[3] * scale) for r in rows))).ratings
        )

    first, second, last = places(1)
    assert [place.rank_interval for place in (first, second, last)] == [(1, 2), (1, 2), (3, 3)]
    assert [place.ahead_of_next for place in (first, second, last)] == [False, True, None]
    assert places(1 + math.ceil(first.deals_needed / 100))[0].ahead_of_next
    assert not places(first.deals_needed // 400)[0].ahead_of_next


def test_of_many_agents_the_unequal_ones_are_still_told_apart():
    results = correlated_tournament(np.random.default_rng(0), [400, 0, 0, 0, 0, 0, -400], 20)
    places = ratings.rank(ratings.bradley_terry(results).ratings)
    assert [place.rank_interval for place in places] == [(1, 1), *[(2, 6)] * 5, (7, 7)]
    assert [place.ahead_of_next for place in places] == [True, *[False] * 4, True, None]


@pytest.mark.parametrize(("deals", "is_ahead"), [(4, False), (5, False), (8, True)])
def test_how_long_a_sweep_must_be(deals, is_ahead):
    first, _ = ratings.rank(ratings.bradley_terry(record(("a", "b", 1, deals))).ratings)
    assert first.ahead_of_next is is_ahead


def test_nash_averaging_of_a_cycle_with_a_clone():
    payoffs = 4.6 * np.array([[0, 1, -1, -1], [-1, 0, 1, 1], [1, -1, 0, 0], [1, -1, 0, 0]])
    weights = max_entropy_equilibrium(payoffs)
    assert weights == pytest.approx([1 / 3, 1 / 3, 1 / 6, 1 / 6])
    assert payoffs @ weights == pytest.approx(np.zeros(4), abs=1e-6)
    assert payoffs.mean(1) == pytest.approx([-1.15, 1.15, 0, 0])


def test_of_many_equilibria_the_one_of_most_entropy():
    # The first two tie. The third loses to the first and beats the second, which caps its weight.
    def weights(edge):
        return max_entropy_equilibrium(np.array([[0, 0, 1], [0, 0, -edge], [-1, edge, 0]]))

    assert weights(0.5) == pytest.approx([0.5, 0.5, 0], abs=1e-5)
    assert weights(3) == pytest.approx([0.75, 0.25, 0], abs=1e-5)


@given(st.integers(0, 10_000), st.integers(2, 6), st.booleans())
def test_cloning_an_agent_changes_no_nash_rating(seed, size, with_ties):
    rng = np.random.default_rng(seed)
    upper = np.triu(
        rng.integers(-1, 2, (size, size)) if with_ties else rng.normal(size=(size, size)), 1
    )
    payoffs, entries = (upper - upper.T).astype(float), [*range(size), seed % size]
    cloned = payoffs[np.ix_(entries, entries)]
    before, after = (matrix @ max_entropy_equilibrium(matrix) for matrix in (payoffs, cloned))
    assert after == pytest.approx(before[entries], abs=1e-4)
    assert before.max() == pytest.approx(0, abs=1e-5)


def test_a_repeated_game_gains_no_weight():
    games = {"x": {"a": 9, "b": 0, "c": 3}, "y": {"a": -1, "b": 1, "c": -0.5}}
    twice = ratings.nash_average_over_games({**games, "x again": games["x"]})
    assert twice.ratings == pytest.approx(ratings.nash_average_over_games(games).ratings)
    assert twice.weights == pytest.approx({"x": 0.25, "y": 0.5, "x again": 0.25})


def test_only_a_cycle_that_holds_is_reported():
    def ring(wins):
        rows = [
            (a, b, r, n) for a, b in ("ab", "bc", "ca") for r, n in ((1, wins), (-1, 20 - wins))
        ]
        return cycles(ratings.head_to_head(record(*rows)))

    assert (ring(19), ring(11)) == ([["a", "b", "c"]], [])


def test_looking_after_every_deal_rarely_orders_equal_agents():
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(100):
        race = ratings.Race("ab", tolerance=1)
        for _ in range(100):
            race.add(("a", "b"), rng.integers(0, 2, 5))
        wrong += race.verdict("a", "b") != "open"
    assert wrong <= 5


@pytest.mark.parametrize(("score", "verdict"), [(0.5, "level"), (0.6, "ahead"), (0.4, "behind")])
def test_a_race_ends(score, verdict):
    race = ratings.Race("ab")
    race.add(("a", "b"), [score] * 5)
    assert race.open_pairs() == [("a", "b")]
    race.add(("a", "b"), [score] * 500)
    assert (race.verdict("a", "b"), race.open_pairs()) == (verdict, [])


def test_the_adaptive_schedule_needs_under_half_the_matches():
    (adaptive, order), (round_robin, _) = (
        matches_to_settle(ADAPTIVE_FIELD, 0, a) for a in (True, False)
    )
    assert adaptive <= round_robin / 2
    assert order == sorted(ADAPTIVE_FIELD, reverse=True)
