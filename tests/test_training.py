import json
import math
import shutil
import subprocess
from types import SimpleNamespace

import peft
import pytest
import torch
import transformers

import agents
import arena
import selfplay
from selfplay import estimators
from selfplay.experience import Experience
from selfplay.objectives import mirror
from selfplay.recipe import Recipe, load_recipe
from tests.support import SELFPLAY, cli, export, first_decision, flags, wait_until
from tests.test_local_models import DEVICES

QUICK = {
    "steps": 6,
    "matches_per_step": 128,
    "checkpoint_every": 2,
    "evaluation_deals": 10,
    "learning_rate": 3e-3,
}


def settings(model, **more):
    return flags(
        "set",
        *(
            f"{key}={value}"
            for key, value in {"model": model, **QUICK, "device": "cpu", **more}.items()
        ),
    )


@pytest.fixture(scope="module")
def trained(tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    result = cli("train", "kuhn", "--out", out, *settings(tiny_model), command="selfplay")
    assert result.exit_code == 0
    assert all(word in result.stderr for word in ("return/first", "entropy", "exploitability"))
    return out


def test_rae_reference_values():
    def match(payoff):
        turns = [SimpleNamespace(seat=seat) for seat in (0, 1, 0)]
        return SimpleNamespace(game="g", roles=("x", "y"), returns=(payoff, 5), turns=turns)

    advantages = estimators.rae([match(r) for r in (1, 1, -1, 0)], Recipe(game="g"), {})
    assert [turns[0] for turns in advantages] == pytest.approx([1, 0.95, -1.0975, -0.042625])
    assert advantages[1] == pytest.approx([0.95, 4.75, 0.95]), "each role has its own baseline"


def test_the_mirror_target():
    recipe, memory = Recipe(game="g", step_size=0.6, carry_over=0), {}

    def target_gap(sums):
        seen = Experience("prompt", ("a", "b"), (0.5, 0.5), [3, 3], sums)
        log_p = torch.tensor([0.5, 0.5]).log().requires_grad_()
        (loss,) = mirror([seen], recipe, 0.1, memory)
        loss(log_p).backward()
        return float(log_p.grad[1] - log_p.grad[0])

    # Values of ±0.75 the first time; then ±1.6875, which optimism carries on to ±2.625.
    assert target_gap([3, -3]) == pytest.approx(0.6 * 1.5 / 1.06, abs=1e-5)
    assert target_gap([6, -6]) == pytest.approx(0.6 * 5.25 / 1.06, abs=1e-5)


@pytest.mark.parametrize("objective", ["reinforce", "mirror"])
@pytest.mark.parametrize("sign", [1, -1])
def test_training_follows_the_advantage(tiny_model, tmp_path, monkeypatch, objective, sign):
    def signed(*arguments):
        return [[sign * advantage for advantage in turns] for turns in estimators.rae(*arguments)]

    monkeypatch.setitem(estimators.ESTIMATORS, "rae", signed)
    overrides = {**QUICK, "steps": 12, "checkpoint_every": 12, "evaluation_deals": 300}
    selfplay.train("tiny_hanabi", tmp_path, model=tiny_model, objective=objective, **overrides)
    with arena.open_run(tmp_path) as run:
        before, after = run.metrics()["evaluation return/itself"].values()
    assert sign * (after - before) > 1


@pytest.mark.parametrize("device", DEVICES)
def test_self_play_lowers_exploitability(tiny_model, tmp_path, device):
    overrides = {**QUICK, "steps": 30, "matches_per_step": 512, "checkpoint_every": 30}
    final = selfplay.train("kuhn", tmp_path, model=tiny_model, device=device, **overrides)
    assert final["exploitability"] < 0.2


def test_the_run_holds_curves_matches_and_checkpoint_ratings(trained):
    with arena.open_run(trained) as run:
        metrics = run.metrics()
    assert list(metrics["exploitability"]) == list(metrics["trueskill/mu"]) == [0, 2, 4, 6]
    assert list(metrics["return/second"]) == [1, 2, 3, 4, 5, 6]
    assert sum(match["seats"] == ["policy", "policy"] for match in export(trained)) == 6 * 8
    rated = {row["agent"] for row in arena.leaderboard(trained)["games"]["kuhn_poker"]}
    assert rated == {"nash", "random", "step-0", "step-2", "step-4", "step-6"}
    moved = shutil.copytree(trained, trained.with_name("moved"))
    for step, spec in ((6, f"hf:{moved}"), (2, f"hf:{moved}/checkpoints/step-2")):
        found = json.loads(
            cli("exploitability", "kuhn_poker", f"{spec},device=cpu", "--json").stdout
        )
        assert found["exploitability"] == pytest.approx(metrics["exploitability"][step], abs=1e-4)


def test_plain_peft_gives_the_checkpoints_probabilities(trained, tiny_model):
    (reply,) = agents.make(f"hf:{trained},device=cpu").act([first_decision("kuhn_poker")])
    model = peft.AutoPeftModelForCausalLM.from_pretrained(trained / "final")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    logits = model(**tokenizer(reply.prompt, return_tensors="pt")).logits[0, -1]
    firsts = [tokenizer(move).input_ids[0] for move in reply.probabilities]
    assert logits[firsts].softmax(0).tolist() == pytest.approx(
        list(reply.probabilities.values()), abs=1e-4
    )


def test_a_checkpoint_remembers_its_prompt_settings(tiny_model, tmp_path):
    selfplay.train(
        "kuhn", tmp_path, model=tiny_model, **{**QUICK, "steps": 1}, system="Bluff well."
    )
    assert "Bluff well." in arena.play("kuhn_poker", [f"hf:{tmp_path}", "nash"]).turns[0].prompt


def test_a_killed_run_resumes_to_the_same_weights(trained, tiny_model, tmp_path):
    command = ["train", "kuhn", "--out", str(tmp_path), *settings(tiny_model)]
    with subprocess.Popen([SELFPLAY, *command], stderr=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "checkpoints/step-2").exists, process)
        process.kill()
    assert not (tmp_path / "final").exists()
    assert cli(*command, command="selfplay").exit_code == 0
    weights = "final/adapter_model.safetensors"
    assert (tmp_path / weights).read_bytes() == (trained / weights).read_bytes()
    assert export(tmp_path) == export(trained)


def test_one_policy_plays_every_role_of_a_game_with_talk(tiny_model, tmp_path):
    overrides = {
        **QUICK,
        "steps": 1,
        "matches_per_step": 2,
        "evaluation_deals": 1,
        "updates_per_step": 1,
    }
    final = selfplay.train(
        "kuhn",
        tmp_path,
        model=tiny_model,
        game="werewolf,players=5",
        baselines=["scripted"],
        **overrides,
    )
    assert final["return/Werewolf"] == -final["return/Seer"]
    assert math.isfinite(final["loss"])


def test_no_solver_takes_part_in_training(trained, tiny_model, tmp_path):
    """Without the equilibrium as a baseline, and with fewer evaluations, nothing changes."""
    arguments = settings(tiny_model, baselines="[]", checkpoint_every=6)
    assert cli("train", "kuhn", "--out", tmp_path, *arguments, command="selfplay").exit_code == 0
    weights = "final/adapter_model.safetensors"
    assert (tmp_path / weights).read_bytes() == (trained / weights).read_bytes()


def test_shipped_recipes_load():
    listing = cli("recipes", command="selfplay").stdout
    assert {load_recipe(name, {}).game for name in selfplay.recipes()} == {
        "kuhn_poker",
        "tiny_hanabi",
    }
    assert all(name in listing for name in selfplay.recipes())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["khun"], "'kuhn'"),
        (["kuhn", "--set", "step=3"], "'steps'"),
        (["kuhn", "--set", "steps=many"], "integer"),
        (["kuhn", "--set", "steps"], "key=value"),
        (["kuhn", "--set", "objective=miror"], "'mirror'"),
        (["kuhn", "--set", "game=chess"], "nash cannot play"),
        (["kuhn", "--set", "model=./nothing/here"], "./nothing/here"),
        (["missing.toml"], "cannot read"),
    ],
)
def test_bad_input(tmp_path, arguments, cause):
    result = cli("train", *arguments, "--out", tmp_path / "run", command="selfplay")
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_run_is_continued_only_with_its_own_settings(trained, tiny_model):
    changed = cli(
        "train", "kuhn", "--out", trained, "--seed", 1, *settings(tiny_model), command="selfplay"
    )
    tournament = cli("tournament", "--game", "tiny_hanabi", "--agent", "random", "--out", trained)
    assert (changed.exit_code, tournament.exit_code) == (2, 2)
    assert "seed = 0" in changed.stderr
