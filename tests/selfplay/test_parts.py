"""A user's own parts, and going on from a finished run."""

import logging
import sys
from collections import Counter

import pytest

import arena
import selfplay
from games import InputError, Stopped
from selfplay.credit.trajectories import trajectories
from selfplay.recipe.files import load_recipe
from selfplay.trainer import Trainer
from tests.support import KUHN, ROOT, TINY_HANABI, cli, export

QUICK = {"steps": 4, "matches_per_step": 64, "checkpoint_every": 2, "evaluation_deals": 4}
REWARD = f"py:{ROOT}/examples/reward.py:TurnCost"
SAMPLER = f"py:{ROOT}/examples/sampler.py:FavourLongGames"
OBJECTIVE = f"py:{ROOT}/examples/objective.py:PreferBetter"
ESTIMATOR = f"py:{ROOT}/examples/clipped_estimator.py:Clipped"
TERM = f"py:{ROOT}/examples/term.py:Sureness"
FITTED = "final/fitted/adapter_model.safetensors"
WEIGHTS = "final/adapter_model.safetensors"


def stop_at(last):
    def progress(step, *_):
        if step == last:
            raise KeyboardInterrupt

    return progress


def test_a_reward_shapes_advantages_and_no_result(tiny_model, tmp_path):
    job = {**QUICK, "model": tiny_model, "estimator": "none", "reward": REWARD, "turn_cost": 0.25}
    selfplay.train(KUHN, tmp_path, **job)
    with arena.open_run(tmp_path) as run:
        assert run.settings()["turn_cost"] == 0.25
        for match_id, advantages in run.artefacts("advantages")[1].items():
            match = run.match(match_id)
            turns = Counter(turn.seat for turn in match.turns)
            assert sum(match.returns) == 0
            assert advantages == [match.returns[t.seat] - turns[t.seat] / 4 for t in match.turns]


def test_an_objective_that_compares_segments_learns(tiny_model, tmp_path):
    job = {**QUICK, "steps": 10, "checkpoint_every": 10, "evaluation_deals": 200, "group_size": 4}
    job |= {"model": tiny_model, "objective": OBJECTIVE, "learning_rate": 3e-3}
    selfplay.train(TINY_HANABI, tmp_path, **job)
    with arena.open_run(tmp_path) as run:
        before, after = run.metrics()["evaluation return/itself"].values()
    assert after > before + 0.7


def test_own_parts_compose_with_the_built_in_ones_and_resume(tiny_model, tmp_path):
    own = {"reward": REWARD, "sampler": SAMPLER, "objective": OBJECTIVE, "least_share": 0.01}
    job = {**QUICK, **own, "model": tiny_model, "group_size": 2, "stored_matches": 64}
    job |= {"games": ["tiny_hanabi", "tic_tac_toe"], "opponents": ["self", "random"]}
    job |= {"prompts_per_step": 10_000, "matches_per_step": 32, "whitening": 0, "baselines": []}
    with pytest.raises(KeyboardInterrupt):
        selfplay.train("rae_table", tmp_path / "stopped", progress=stop_at(3), **job)
    for name in ("stopped", "unbroken"):
        assert selfplay.train("rae_table", tmp_path / name, **job)["anchor kl"] > 0
    assert (tmp_path / "stopped" / FITTED).read_bytes() == (
        tmp_path / "unbroken" / FITTED
    ).read_bytes()
    played = Counter(m["game"] for m in export(tmp_path / "stopped") if "policy" in m["seats"])
    assert played["tiny_hanabi"] < 0.7 * played["tic_tac_toe"]


def test_an_estimator_and_a_term_have_their_own_keys_and_metrics(tiny_model, tmp_path):
    job = {**QUICK, "model": tiny_model, "games": "kuhn_poker", "unseen_wordings": 0}
    job |= {
        "estimator": ESTIMATOR,
        "largest_advantage": 0.5,
        "terms": TERM,
        "learning_rate": 0.03,
        "centring": 0,
    }
    plain, pushed = (
        selfplay.train("rae", tmp_path / str(weight), **job, sureness_weight=weight)
        for weight in (50, -50)
    )
    assert pushed["sureness"] > plain["sureness"] + 0.01
    assert plain["clipped advantages"] == 1
    with arena.open_run(tmp_path / "50") as run:
        advantages = run.artefacts("advantages")[1].values()
    assert {abs(advantage) for own in advantages for advantage in own} == {0.5}


def test_a_term_is_added_to_the_loss_and_leaves_the_rest_alone(tiny_model, tmp_path):
    job = {**QUICK, "steps": 1, "model": tiny_model, "games": "kuhn_poker"}
    plain = selfplay.train("rae_table", tmp_path / "plain", **job)
    added = selfplay.train("rae_table", tmp_path / "added", **job, terms=TERM, sureness_weight=2)
    assert added["loss"] - plain["loss"] == pytest.approx(2 * added["sureness"], abs=1e-4)


def test_an_objective_that_is_the_policy_gradient_trains_as_the_recipe_does(tiny_model, tmp_path):
    (tmp_path / "mine.py").write_text("""
from functools import partial
from selfplay import Loss, Objective
def gradient(segment, scores):
    gain = scores.log_p.new_tensor(segment.advantage_sums) @ scores.log_p / segment.turns
    return segment.share * (scores.penalty - gain)
class Mine(Objective):
    def losses(self, experience):
        return [Loss([segment], partial(gradient, segment)) for segment in experience.segments]
""")
    job = {**QUICK, "model": tiny_model, "games": "kuhn_poker", "unseen_wordings": 0}
    shipped = selfplay.train("rae", tmp_path / "a", **job)
    own = selfplay.train("rae", tmp_path / "b", **job, objective=f"py:{tmp_path}/mine.py:Mine")
    assert own == pytest.approx(shipped, abs=1e-3)


def test_a_step_of_rae_runs_through_few_files(tiny_model, tmp_path, monkeypatch):
    files, step = set(), Trainer.step

    def traced(*arguments):
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        try:
            return step(*arguments)
        finally:
            sys.setprofile(None)

    monkeypatch.setattr(Trainer, "step", traced)
    job = {**QUICK, "steps": 3, "matches_per_step": 8, "unseen_wordings": 0}
    selfplay.train("rae", tmp_path, **job, model=tiny_model, games="kuhn_poker")
    assert 5 < sum(file.startswith(f"{ROOT}/selfplay/") for file in files) <= 15


def test_a_sampler_may_branch_matches(tiny_model, tmp_path):
    (tmp_path / "mine.py").write_text("""
from selfplay import Sampler
last = []
class Branches(Sampler):
    def observe(self, matches):
        last[:] = matches
    def fixtures(self, fresh, rng):
        return [last[0].branch(1, rollout) for rollout in range(8)] if last else fresh
""")
    job = {**QUICK, "steps": 2, "games": "pig,target=20", "model": tiny_model, "baselines": []}
    job |= {"matches_per_step": 8}
    selfplay.train(KUHN, tmp_path / "run", **job, sampler=f"py:{tmp_path}/mine.py:Branches")
    with arena.open_run(tmp_path / "run") as run:
        trained = [match for match in run.matches() if match.seats[0] == "policy"]
    assert [len(match.prefix) for match in trained if match.prefix] == [1] * 8
    same_deal = [match for match in trained if match.deal == trained[0].deal]
    assert (len(same_deal), len({own.group for own in trajectories(same_deal)})) == (9, 4)


@pytest.mark.parametrize(
    ("kind", "body", "error", "cause"),
    [
        ("Reward", "pass", InputError, "must define rewards"),
        ("Reward", "def rewards(self, t): return 1", Stopped, "for each of"),
        ("Reward", "def rewards(self, t): return [1e999] * len(t.turns)", Stopped, "finite"),
        ("Sampler", "def fixtures(self, fresh, rng): pass", Stopped, "list of fixtures"),
        ("Sampler", "def fixtures(self, fresh, rng): return fresh * 2", Stopped, "twice"),
        ("Objective", "def losses(self, experience): return [0.5]", Stopped, "selfplay.Loss"),
        ("Term", "def loss(self, segment, scores): return scores.log_p", Stopped, "one number"),
        ("Term", "def loss(s, *_): s.log('x', float('nan'))", Stopped, "no finite number"),
        ("Estimator", "pass", InputError, "must define estimate"),
        ("Reward", "gamma: float = 0.5\n    def rewards(s, t): pass", InputError, "another name"),
        ("Reward", "progress: int = 0\n    def rewards(s, t): pass", InputError, "another name"),
        ("Sampler", "def fixtures(s, f, r): s.state[0] = lambda: 0; return f", Stopped, "plain"),
        ("Objective", "rate: int = 1\n    def losses(s, e): pass", InputError, "'rate'"),
    ],
)
def test_a_mistake_in_a_part_is_named(tiny_model, tmp_path, kind, body, error, cause):
    (tmp_path / "mine.py").write_text(f"import selfplay\nclass Mine(selfplay.{kind}):\n    {body}")
    key = "terms" if kind == "Term" else kind.lower()
    keys = {key: f"py:{tmp_path}/mine.py:Mine"} | ({"rat": 2} if "rate" in body else {})
    with pytest.raises(error, match=cause):
        selfplay.train(KUHN, tmp_path / "run", model=tiny_model, **QUICK, **keys)


def test_a_state_that_is_not_plain_data_costs_no_checkpoint(tiny_model, tmp_path, caplog):
    (tmp_path / "mine.py").write_text("""
from collections import defaultdict
def count(batch, recipe, memory):
    memory["seen"] = defaultdict(int)
    return [played.payoff for played in batch]
""")
    job = {**QUICK, "model": tiny_model, "estimator": f"py:{tmp_path}/mine.py:count", "steps": 2}
    selfplay.train(KUHN, tmp_path / "run", **job)
    assert "cannot be continued" in caplog.text
    with pytest.raises(InputError, match="plain lists"):
        selfplay.train(KUHN, tmp_path / "run", **job | {"steps": 3})
    assert (tmp_path / "run/checkpoints/step-2").is_dir()


def test_a_step_without_losses_changes_no_weight(tiny_model, tmp_path):
    job = {**QUICK, "model": tiny_model, "objective": OBJECTIVE}  # A group of one has no pair.
    selfplay.train(KUHN, tmp_path, **job)
    start = tmp_path / "checkpoints/step-0/adapter_model.safetensors"
    assert (tmp_path / WEIGHTS).read_bytes() == start.read_bytes()


def test_a_part_must_be_of_its_kind():
    with pytest.raises(InputError, match=r"subclass of selfplay\.Sampler"):
        load_recipe(KUHN, {"sampler": REWARD})


def test_more_steps_extend_a_finished_run(tiny_model, tmp_path, caplog):
    job, steps = {**QUICK, "model": tiny_model, "steps": 3}, []
    selfplay.train(KUHN, tmp_path, **job)
    before, weights = export(tmp_path), (tmp_path / WEIGHTS).read_bytes()
    with caplog.at_level(logging.WARNING):
        selfplay.train(KUHN, tmp_path, progress=lambda s, *_: steps.append(s), **job | {"steps": 6})
    assert steps == [4, 5, 6]
    assert "from 3 to 6 steps" in caplog.text
    assert "the learning rate goes from 3.3e-05 to 0.00015" in caplog.text
    assert "the entropy weight goes from 0.02 to 0.038" in caplog.text
    assert all(match in export(tmp_path) for match in before)
    assert (tmp_path / WEIGHTS).read_bytes() != weights
    with pytest.raises(InputError, match="steps = 6, not 3"):
        selfplay.train(KUHN, tmp_path, **job)


@pytest.mark.parametrize(
    ("first", "second", "settings"),
    [
        (KUHN, KUHN, {"kl_weight": 0.1}),
        ("rae", "rae", {}),
        (KUHN, "rae", {"adapter_per_role": True}),
        (KUHN, KUHN, {"lora_rank": 0}),
    ],
)
def test_training_goes_on_from_a_run_in_another_game(tiny_model, tmp_path, first, second, settings):
    job = {**QUICK, "learning_rate": 3e-3, "device": "cpu", "unseen_wordings": 0}
    ended = selfplay.train(first, tmp_path / "a", **job, games="kuhn_poker", model=tiny_model)
    job |= {"games": "tiny_hanabi", "held_out": "kuhn_poker", "model": str(tmp_path / "a")}
    job |= {"steps": 5, "checkpoint_every": 1}  # Without a weight, `kl` needs a checkpoint.
    selfplay.train(second, tmp_path / "b", **job, **settings)
    with arena.open_run(tmp_path / "b") as run:
        start, *_, end = run.metrics()["exploitability/kuhn_poker"].values()
        assert run.metrics().get("kl", {1: 0})[1] == pytest.approx(0, abs=1e-6)
    assert start == pytest.approx(ended["exploitability"], abs=1e-4)
    assert abs(end - start) > 1e-3
    (tmp_path / "a").rename(tmp_path / "gone")
    found = arena.exploitability("kuhn_poker", f"hf:{tmp_path}/b,device=cpu").exploitability
    assert found == pytest.approx(end, abs=1e-4)


def test_adapters_by_role_go_on_only_in_their_roles(tiny_model, tmp_path):
    selfplay.train(KUHN, tmp_path / "a", **QUICK, model=tiny_model, adapter_per_role=True)
    keys = [
        "--set",
        f"model={tmp_path}/a",
        "--set",
        "adapter_per_role=true",
        "--out",
        tmp_path / "b",
    ]
    result = cli("train", KUHN, "--game", "tic_tac_toe", *keys, command="selfplay")
    assert (result.exit_code, "role-N" in result.stderr) == (2, True)
