"""HiPER's subgoals and Self-Challenging's tasks."""

import pytest

import arena
import selfplay
from games import InputError
from selfplay.credit.challenges import pay
from selfplay.credit.hiper import Hiper, Move
from selfplay.recipe.files import load_recipe
from tests.selfplay.test_credit_training import stop_at
from tests.selfplay.test_learning import curve
from tests.support import export

SMALL = {"model": "small", "turns_per_step": 256, "evaluation_deals": 1, "baselines": []}
TASKS = "tic_tac_toe,task_moves=4"


def test_hipers_worked_example():
    """Two moves under one goal, then a switch and a move that earns 1. Gamma and lambda are 0.5."""
    moves = [
        Move("", ["goal", "move"]),
        Move("", ["switch", "move"], switching=-0.25),
        Move("", ["switch", "goal", "move"], reward=1, switching=0.75),
    ]
    upper, lower, kept = [0.2, 0.3, 0.6], [0.1, 0.4, 0.8], [0, 0.4, 0.2]
    found = Hiper(gamma=0.5, gae_lambda=0.5).advantages(moves, upper, lower, kept)
    # The second move ends on the upper value: 0.5 * 0.6 - 0.4. The first: 0.1 + 0.25 * -0.1.
    assert [by["move"] for by in found] == pytest.approx([0.075, -0.1, 0.2])
    # The first stretch has two moves: 0.25 * 0.6 - 0.2 + 0.25 * 0.5 * 0.4.
    assert [by.get("goal") for by in found] == pytest.approx([0, None, 0.4])
    assert [by["switch"] for by in found[1:]] == pytest.approx([0.025, 0.3])


def test_the_audit_finds_hiper_near_the_gradient():
    assert selfplay.audit("hiper", "kuhn_poker,subgoals=2", turns=1).cosine > 0.9


def test_a_task_pays_most_where_half_of_the_tries_succeed():
    tries = [[1, 1, 1, 1], [1, 0, -1, 1], [0, -1, -1, -1], [-1, -1, -1, -1]]
    assert list(map(pay, tries)) == [0, 1, 0.5, 0]


def test_a_task_is_tried_four_times_and_only_its_setting_gets_its_pay(tmp_path):
    job = SMALL | {"steps": 1, "stored_matches": 99, "scale_returns": False}
    selfplay.train(
        "rae", tmp_path, games="tic_tac_toe,task_moves=6", estimator="self_challenging", **job
    )
    with arena.open_run(tmp_path) as run:
        advantages = run.artefacts("advantages")[1]
        matches = [run.match(name) for name in advantages]
    (usual,), roots = curve(tmp_path, "task pay"), [m for m in matches if not m.branching]
    assert any(len(root.turns) <= 6 for root in roots)
    for root in roots:
        tries = [m for m in matches if m.branching and m.branching.parent == root.id]
        assert [len(each.prefix) for each in tries] == [6] * 3 * (len(root.turns) > 6)
        earned = pay([each.returns[0] for each in (root, *tries)])
        assert advantages[root.id][:6] == pytest.approx([earned - usual] * min(6, len(root.turns)))


@pytest.mark.parametrize(
    "keys",
    [
        {"games": "pig,target=6,subgoals=2", "estimator": "hiper"},
        {"games": "mini_hanabi", "belief_reward": 1, "belief_model": "probe", "turns_per_step": 64},
    ],
    ids=["hiper", "probe"],
)
def test_a_stopped_run_ends_with_the_same_weights(tmp_path, keys):
    job = SMALL | {"steps": 3, "checkpoint_every": 2} | keys
    with pytest.raises(KeyboardInterrupt):
        selfplay.train("rae", tmp_path / "a", progress=stop_at(2), **job)
    for name in "ab":
        selfplay.train("rae", tmp_path / name, **job)
    assert len({(tmp_path / name / "final/model.safetensors").read_bytes() for name in "ab"}) == 1
    assert export(tmp_path / "a") == export(tmp_path / "b")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"games": "pig", "estimator": "hiper"}, "subgoals=3"),
        ({"games": "tic_tac_toe", "estimator": "self_challenging"}, "task_moves=3"),
        ({"games": TASKS, "estimator": "self_challenging", "sampler": "fresh"}, "several tries"),
        ({"games": TASKS, "estimator": "self_challenging", "opponents": "random"}, "but self"),
    ],
)
def test_what_cannot_work_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        load_recipe("rae", keys)
