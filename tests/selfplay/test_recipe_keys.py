"""No key of a recipe is silently ignored."""

from itertools import permutations

import pytest

import selfplay
from arena.store import RunWriter
from games import InputError
from selfplay.recipe.files import load_recipe
from selfplay.upgrade import upgraded
from tests.support import ROOT, cli

SHIPPED = ROOT / "selfplay/recipe/shipped"
KUHN = {"games": "kuhn_poker"}
ADAPTER = str(ROOT / "tests/stored/format-1/stopped-ppo/checkpoints/step-2")


@pytest.fixture
def load(tmp_path):
    def from_text(text, out=None, **keys):
        (tmp_path / "mine.toml").write_text(text)
        return load_recipe(tmp_path / "mine.toml", KUHN | keys, out)

    return from_text


@pytest.mark.parametrize(
    ("keys", "needed"),
    [
        ({"clip_above": 0.3}, "objective=ppo"),
        ({"gamma": 0.9}, "estimator=turn_gae or estimator=hierarchical"),
        ({"temperature": 0.5}, "mode=reply"),
        ({"format_reward": 1}, "mode=reply"),
        ({"pool": "recent"}, "pool among the opponents"),
        ({"lora_layers": 2, "lora_rank": 0}, "lora_rank above 0"),
        ({"estimator": "grpo", "objective": "dpo"}, "learns from advantages"),
        ({"reward_scale": 2, "objective": "dpo"}, "learns from advantages"),
        ({"baseline_decay": 0.5, "objective": "kto"}, "learns from advantages"),
        ({"forfeit_returns": [1, 0], "objective": "distil", "teacher": "nash"}, "from returns"),
        ({"scale_returns": True, "normalise_by_game": True}, "neither normalise_by_game"),
        ({"prompts_per_step": 9, "turns_per_step": 9}, "turns_per_step=none"),
        ({"minibatches": 2}, "minibatch_prompts=none"),
        ({"lora_rank": 8, "model": ADAPTER}, "a model without an adapter"),
        ({"anchor": "moves", "objective": "dpo"}, "score no texts"),
        ({"visit_power": 0.5, "objective": "mirror"}, "than mirror"),
        ({"opponents": "random", "objective": "dpo", "offline": "run"}, "not offline"),
        ({"worker_cpus": 2}, "workers"),
    ],
)
def test_a_key_that_cannot_act_is_refused(keys, needed, monkeypatch):
    monkeypatch.chdir(ROOT / "tests/stored/format-1")
    with pytest.raises(InputError, match=f"{next(iter(keys))} would have no effect.*{needed}"):
        load_recipe("rae", KUHN | keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"objective": "ppo", "clip_above": 0.3},
        {"gamma": 0.9, "estimator": f"py:{ROOT}/examples/estimator.py:median_baseline"},
        {"mode": "reply", "legal_weight": 0},
        {"turns_per_step": 9},
    ],
)
def test_a_key_that_acts_or_is_off_is_taken(keys):
    assert load_recipe("rae", KUHN | keys).model_dump(include=set(keys)) == keys


def test_a_files_key_is_refused_unless_an_override_made_it_idle(load):
    assert load("visit_power = 0.5", objective="mirror").objective == "mirror"
    with pytest.raises(InputError, match="visit_power would have no effect"):
        load('visit_power = 0.5\nobjective = "mirror"')


def test_none_switches_a_number_off():
    recipe = load_recipe("rae", KUHN | {"minibatches": 2, "minibatch_prompts": "none"})
    assert (recipe.minibatches, recipe.minibatch_prompts) == (2, None)


def test_a_run_that_began_with_an_idle_key_continues(load, tmp_path):
    with RunWriter(tmp_path / "run") as run:
        run.save_settings(load("").model_dump(mode="json") | {"clip_above": 0.3})
    assert load("clip_above = 0.3", tmp_path / "run").clip_above == 0.3
    with pytest.raises(InputError, match="no effect"):
        load("clip_above = 0.3")


@pytest.mark.parametrize("name", selfplay.recipes())
def test_a_copy_of_a_shipped_recipe_is_that_recipe(load, name):
    for keys in ({}, {"mode": "reply"}, {"games": "leduc_poker"}):
        copied = load((SHIPPED / f"{name}.toml").read_text(), **keys)
        assert copied == load_recipe(name, KUHN | keys)


@pytest.mark.parametrize("line", ["seed = 3", "sede = 3", "games = {pig = 1}"])
def test_a_key_below_the_last_table_does_not_vanish(load, line):
    with pytest.raises(InputError, match=r"move it above the first table|unknown objective"):
        load((SHIPPED / "rae.toml").read_text() + line)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[when.mode.replay]\nseed = 1", "'reply'"),
        ("[when.estimator.grop]\nseed = 1", "Did you mean 'grpo'"),
        ("[when.kind.coop]\nseed = 1", "'cooperative'"),
        ("[when.lora_rank.zero]\nseed = 1", "integer"),
        ("[when.mood.reply]\nseed = 1", "Did you mean 'mode'"),
        ("[when.mode.reply]\nmax_token = 1", "Did you mean 'max_tokens'"),
        ("when = 3", "only tables"),
        ("[when.seed.0]\nseed = 1", "on and off"),
        ("[when.seed.0]\nsteps = 1\n[when.mode.choose]\nsteps = 2", "differ in steps"),
    ],
)
def test_a_table_that_cannot_do_what_it_says_is_refused(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_the_order_of_tables_says_nothing(load):
    tables = ["[when.seed.0]\nsteps = 1", "[when.steps.2]\nlora_rank = 4"]
    tables.append("[when.mode.choose]\nsteps = 2")
    for order in permutations(tables):
        recipe = load("\n".join(['precedence = ["mode"]', *order]))
        assert (recipe.steps, recipe.lora_rank) == (2, 4)


def test_the_command_prints_the_keys_in_effect_by_part():
    shown = cli("recipes", "rae", "--set", "objective=ppo", command="selfplay").stdout
    assert "ClippedGradient\n  clip_below = 0.2" in shown
    assert "steps = 320" in shown
    assert "temperature" not in shown
    assert "step_size" not in shown


def test_released_runs_keep_their_loss_and_their_size_of_advantages():
    own, team = {"objective": "py:a.py:B", "entropy_start": 1}, {"estimator": "magrpo"}
    assert [upgraded(own | now)["entropy_start"] for now in ({}, {"terms": []})] == [0, 1]
    assert upgraded(team | {"group_size": 4})["reward_scale"] == 0.75
