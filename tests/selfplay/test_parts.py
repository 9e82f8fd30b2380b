"""A user's own parts, keys without effect, and going on from a finished run."""

import logging
from collections import Counter

import pytest

import arena
import selfplay
from games import InputError, Stopped
from selfplay.estimators.trajectories import trajectories
from selfplay.recipe import Recipe
from selfplay.recipe_files import load_recipe
from tests.support import KUHN, ROOT, TINY_HANABI, cli, export

QUICK = {"steps": 4, "matches_per_step": 64, "checkpoint_every": 2, "evaluation_deals": 4}
REWARD = f"py:{ROOT}/examples/reward.py:TurnCost"
SAMPLER = f"py:{ROOT}/examples/sampler.py:FavourLongGames"
OBJECTIVE = f"py:{ROOT}/examples/objective.py:PreferBetter"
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
    job |= {"prompts_per_step": 10_000, "matches_per_step": 32}
    with pytest.raises(KeyboardInterrupt):
        selfplay.train("rae_table", tmp_path / "stopped", progress=stop_at(3), **job)
    for name in ("stopped", "unbroken"):
        assert selfplay.train("rae_table", tmp_path / name, **job)["anchor kl"] > 0
    assert (tmp_path / "stopped" / WEIGHTS).read_bytes() == (
        tmp_path / "unbroken" / WEIGHTS
    ).read_bytes()
    played = Counter(m["game"] for m in export(tmp_path / "stopped") if "policy" in m["seats"])
    assert played["tiny_hanabi"] < 0.7 * played["tic_tac_toe"]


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
    job = {**QUICK, "steps": 2, "games": "pig,target=20", "model": tiny_model}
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
        ("Reward", "gamma: float = 0.5\n    def rewards(s, t): pass", InputError, "another name"),
        ("Reward", "progress: int = 0\n    def rewards(s, t): pass", InputError, "another name"),
        ("Sampler", "def fixtures(s, f, r): s.state[0] = lambda: 0; return f", Stopped, "plain"),
        ("Objective", "rate: int = 1\n    def losses(s, e): pass", InputError, "'rate'"),
    ],
)
def test_a_mistake_in_a_part_is_named(tiny_model, tmp_path, kind, body, error, cause):
    (tmp_path / "mine.py").write_text(f"import selfplay\nclass Mine(selfplay.{kind}):\n    {body}")
    keys = {kind.lower(): f"py:{tmp_path}/mine.py:Mine"} | ({"rat": 2} if "rate" in body else {})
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


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"clip_above": 0.3}, "objective=ppo"),
        ({"gamma": 0.9}, "estimator=turn_gae or estimator=hierarchical"),
        ({"temperature": 0.5}, "mode=reply"),
        ({"format_reward": 1}, "mode=reply"),
        ({"pool": "recent"}, "pool among the opponents"),
        ({"lora_rank": 0, "lora_layers": 2}, "lora_rank above 0"),
        ({"objective": "ppo", "clip_above": 0.3}, None),
        ({"gamma": 0.9, "estimator": f"py:{ROOT}/examples/estimator.py:median_baseline"}, None),
    ],
)
def test_a_key_without_effect_gets_a_warning(caplog, keys, warning):
    recipe = load_recipe(KUHN, keys)
    assert all(getattr(recipe, key) == value for key, value in keys.items())
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])


@pytest.mark.parametrize("name", sorted(set(selfplay.recipes()) - {"rae"}))
def test_no_shipped_recipe_has_a_key_without_effect(caplog, name):
    load_recipe(ROOT / f"selfplay/recipes/{name}.toml", {})
    assert caplog.messages == []


def test_every_released_key_keeps_its_meaning_by_default():
    with arena.open_run(ROOT / "tests/stored/format-1/training") as run:
        released = {key: value for key, value in run.settings().items() if key != "command"}
    recipe = Recipe(**released)
    assert len(released) == 72
    assert recipe.model_dump(mode="json", include=set(released)) == released
    assert recipe.changed_settings().keys() <= released.keys()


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
        ("kuhn", "kuhn", {"kl_weight": 0.1}),
        ("rae", "rae", {}),
        ("kuhn", "rae", {"adapter_per_role": True}),
        ("kuhn", "kuhn", {"lora_rank": 0}),
    ],
)
def test_training_goes_on_from_a_run_in_another_game(tiny_model, tmp_path, first, second, settings):
    job = {**QUICK, "learning_rate": 3e-3, "device": "cpu"}
    ended = selfplay.train(first, tmp_path / "a", **job, games="kuhn_poker", model=tiny_model)
    job |= {"games": "tiny_hanabi", "held_out": "kuhn_poker", "model": str(tmp_path / "a")}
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
