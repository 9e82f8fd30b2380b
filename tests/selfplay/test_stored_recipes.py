"""A training run gives back its recipe, and nothing risky in it without being told."""

import shutil
from pathlib import Path

import pytest

import arena
import selfplay
from arena.store import RunWriter
from games import InputError
from selfplay.recipe.files import load_recipe, recipes
from selfplay.recipe.stored import stored_recipe
from selfplay.upgrade import upgraded
from tests.released_runs import TRAININGS
from tests.support import KUHN, ROOT, cli


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def store(recipe, **changed):
    with RunWriter("run") as run:
        run.save_settings({"command": "train", **recipe.model_dump(mode="json"), **changed})


def test_every_shipped_recipe_comes_back_whole_and_only_its_model_needs_trust():
    for name in recipes():
        recipe = load_recipe(name, {"games": "kuhn_poker"} if name.startswith("rae") else {})
        store(recipe, workers=4, ray_address="elsewhere")
        trust = [] if "SmolLM2" in recipe.model else ["model"]
        assert stored_recipe("run", {}, trust) == recipe


@pytest.mark.parametrize("name", TRAININGS)
def test_a_released_run_gives_its_recipe(name):
    shutil.copytree(ROOT / "tests/stored/format-1" / name, "run")
    recipe = stored_recipe("run", {"steps": 9}, "model")
    with RunWriter("run") as run:
        run.check_same_settings(recipe.identity() | {"steps": 6}, upgraded(run.settings()))
    assert (recipe.steps, recipe.objective) == (9, contents("run")[0]["objective"])


def test_whatever_names_code_a_file_or_a_server_waits_for_trust(server):
    Path("loud.py").write_text("open('ran', 'w').close()")
    code, address = "py:loud.py:Part", server.spec().rpartition("=")[2]
    risky = {
        "model": "theirs", "games": {code: 1}, "held_out": [code], "estimator": code,
        "objective": code, "sampler": f"fresh+{code}", "reward": [code], "teacher": server.spec(),
        "baselines": ["random", f"mcts:1={code}"], "opponents": {server.spec(): 1},
        "prompt": "secret.txt", "warm_start": "nash", "rollout_url": [address], "own_key": "file",
    }  # fmt: skip
    store(load_recipe(KUHN, {}), **risky)
    for key in risky:
        with pytest.raises(InputError, match=f"add --trust-all or --trust {key}$"):
            stored_recipe("run", {}, risky.keys() - {key})
    assert (Path("ran").exists(), server.requests) == (False, [])


def test_what_a_run_lacks_is_named():
    with pytest.raises(InputError, match="holds no run"):
        stored_recipe("run", {})
    store(load_recipe(KUHN, {}), experience={"digest": "0"})
    with pytest.raises(InputError, match="--set experience=RUN"):
        stored_recipe("run", {}, True)


def go_on(*more):
    return cli("train", "--out", "run", *more, command="selfplay")


def contents(folder):
    with arena.open_run(folder) as run:
        return run.settings(), run.metrics()


def test_a_stopped_seed_and_one_that_has_not_begun_continue_without_the_recipe():
    small = {
        "model": str(ROOT / "tests/stored/format-1/model"), "steps": 2, "matches_per_step": 8,
        "evaluation_deals": 1, "baselines": [], "updates_per_step": 1,
    }  # fmt: skip

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        selfplay.train(KUHN, "run/seed-1", progress=stop, seed=1, **small)
    assert "continue them with --seeds" in go_on().stderr
    assert "--trust model" in go_on("--seeds", "1,2").stderr
    assert go_on("--seeds", "1,2", "--trust", "model").exit_code == 0
    selfplay.train(KUHN, "whole", seed=2, **small)
    assert contents("run/seed-2") == contents("whole")
    assert list(contents("run/seed-1")[1]["loss"]) == [1, 2]


def test_the_command_continues_a_released_run_once_its_model_is_trusted():
    shutil.copytree(ROOT / "tests/stored/format-1/stopped-ppo", "run")
    shutil.copytree(ROOT / "tests/stored/format-1/model", "model")
    before = contents("run")
    assert (go_on().exit_code, contents("run")) == (2, before)
    with pytest.raises(InputError, match="--trust model"):
        selfplay.train(None, "run")
    assert go_on("--trust", "model").exit_code == 0
    assert max(contents("run")[1]["loss"]) == 6


def test_a_command_with_no_recipe_needs_a_run():
    assert "name a recipe" in cli("train", command="selfplay").stderr
    assert "holds no run" in go_on().stderr
    assert list(Path().iterdir()) == []
