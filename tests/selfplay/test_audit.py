"""The audit: its exact gradient, its statistics and its command."""

import json
import math

import numpy as np
import pytest
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms.expected_game_score import policy_value

import selfplay
from games.registry import definition
from games.solvers.walk import graph
from selfplay.auditing.comparison import compare
from selfplay.auditing.table_policy import TablePolicy
from tests.games.test_solvers import information_states
from tests.support import ROOT, TAKE_AWAY, cli

BROKEN = f"py:{ROOT}/examples/broken_estimator.py:match_baseline"
STAG_HUNT = "stag_hunt,rounds=1"
QUICK = {"turns": 1, "matches_per_step": 32}


def test_the_exact_gradient_equals_differences_of_openspiels_values():
    policy, spiel = TablePolicy(graph("kuhn_poker"), seed=3), definition("kuhn_poker").spiel
    keys = {text: min(own) for text, own in information_states("kuhn_poker").items()}

    def value(text, move, nudge):
        table = spiel_policy.TabularPolicy(spiel)
        for (own, _), row in policy.rows.items():
            odds = np.array(
                [p * math.exp(nudge * ((own, m) == (text, move))) for m, p in row.items()]
            )
            table.policy_for_key(keys[own])[:] = odds / odds.sum()
        seat = len(keys[text]) == 2  # A key is the card and then the moves so far.
        return policy_value(spiel.new_initial_state(), [table] * 2)[int(seat)]

    entries = [(text, move) for text, moves in policy.rows for move in moves]
    slopes = [(value(*entry, 1e-5) - value(*entry, -1e-5)) / 2e-5 for entry in entries]
    assert policy.exact_gradient() == pytest.approx(slopes, abs=1e-7)


def test_two_seats_that_share_a_prompt_add_their_gradients():
    policy = TablePolicy(graph(STAG_HUNT), seed=0)
    ((stag, hare),) = (row.values() for row in policy.rows.values())
    slope = 2 * stag * hare * (4 * stag - (3 * stag + 2 * hare))
    assert policy.exact_gradient() == pytest.approx([slope, -slope])


@pytest.mark.parametrize(
    ("degrees", "noise", "verdict"),
    [
        (0, 0.3, "unbiased"),
        (5, 0.03, "slightly biased"),
        (30, 0.3, "biased"),
        (180, 0.3, "biased"),
        (0, 30, "too noisy"),
    ],
)
def test_noise_is_not_taken_for_bias(degrees, noise, verdict):
    angle, rng = math.radians(degrees), np.random.default_rng(0)
    mean = np.array([math.cos(angle), math.sin(angle), *[0] * 48])
    found = compare(7 * (mean + rng.normal(0, noise, (200, 50))), np.eye(50)[0], turns=100_000)
    assert found.verdict == verdict
    if verdict != "too noisy":
        assert found.cosine == pytest.approx(math.cos(angle), abs=0.02)
        # A step has 500 turns.
        assert found.variance == pytest.approx(50 * noise**2 / 2, rel=0.1)


def test_the_command_catches_a_baseline_that_mixes_seats():
    arguments = ["audit", BROKEN, "--game", STAG_HUNT, "--turns", 1, "--set", "matches_per_step=8"]
    found = json.loads(cli(*arguments, "--json", command="selfplay").stdout)
    assert (found["verdict"], found["cosine"] < 0.9, found["bias"] > 0.4) == ("biased", True, True)
    assert "It is biased" in cli(*arguments, command="selfplay").stdout


@pytest.mark.parametrize(
    ("estimator", "game", "keys"),
    [
        ("rae", "kuhn_poker", {"sampler": "random_branches"}),
        ("sweet_rl", "tiny_hanabi", {}),
        ("archer", "tiny_hanabi", {}),
        ("vrpo", "kuhn_poker", {"gae_lambda": 0.5}),
        ("rae", "pig,target=3", {}),
    ],
)
def test_what_should_be_unbiased_is(estimator, game, keys):
    assert selfplay.audit(estimator, game, **QUICK | keys).cosine > 0.97


def test_vrpo_has_less_variance_than_gae():
    vrpo, gae = (selfplay.audit(name, "tiny_hanabi", turns=1) for name in ("vrpo", "turn_gae"))
    assert vrpo.variance < 0.7 * gae.variance


def test_a_users_game_is_walked_on_fixed_deals():
    found = selfplay.audit("rae", f"{TAKE_AWAY},most=2", turns=1, matches_per_step=12)
    assert (found.deals, found.cosine > 0.8) == (2000, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rae", "--game", "chess"], "too large"),
        (["rae", "--game", "tic_tac_toe"], "too large"),
        (["rae", "--game", "word_clues"], "free text"),
        (["rea", "--game", "kuhn_poker"], "rae"),
        (["rae", "--game", "kuhn_poker", "--turns", 0], "turns"),
        (["rae", "--game", "kuhn_poker", "--set", "game=pig"], "own argument"),
        (["rae", "--game", "kuhn_poker", "--set", "opponents=pool"], "no pool"),
        (["rae", "--game", "kuhn_poker", "--set", "belief_reward=1"], "an audit has none"),
        (["rae", "--game", "kuhn_poker", "--set", "objective=dpo"], "policy gradient"),
    ],
)
def test_what_cannot_be_audited_is_refused(arguments, cause):
    result = cli("audit", *arguments, command="selfplay")
    assert (result.exit_code, cause in result.stderr) == (2, True)
