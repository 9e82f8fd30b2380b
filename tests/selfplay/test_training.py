import json
import math
import shutil
import subprocess

import peft
import pytest
import torch
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import agents
import arena
import games
import selfplay
from arena.reports.training_warnings import problems
from selfplay.credit.trajectories import trajectories
from selfplay.losses.mirror import Mirror
from tests.agents.test_local_models import DEVICES
from tests.support import KUHN, SELFPLAY, cli, export, first_decision, flags, wait_until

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


def assert_a_kill_changes_nothing(command, tmp_path):
    """Returns the run that was killed and continued."""
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    command = [*command, "--out"]
    with subprocess.Popen([SELFPLAY, *command, killed], stderr=subprocess.DEVNULL) as process:
        wait_until((killed / "checkpoints/step-4").exists, process)
        process.kill()
    assert not (killed / "final").exists()
    for out in (killed, unbroken):
        assert cli(*command, out, command="selfplay").exit_code == 0
    weights = "final/adapter_model.safetensors"
    assert (killed / weights).read_bytes() == (unbroken / weights).read_bytes()
    assert export(killed) == export(unbroken)
    return killed


@pytest.fixture(scope="module")
def trained(tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    result = cli("train", KUHN, "--out", out, *settings(tiny_model), command="selfplay")
    assert result.exit_code == 0
    assert all(word in result.stderr for word in ("return/first", "entropy", "exploitability"))
    return out


@pytest.mark.parametrize("device", DEVICES[1:])
def test_self_play_lowers_exploitability(tiny_model, tmp_path, device):
    overrides = {**QUICK, "steps": 30, "matches_per_step": 512, "checkpoint_every": 30}
    final = selfplay.train(KUHN, tmp_path, model=tiny_model, device=device, **overrides)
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


def test_the_run_holds_advantages_and_each_checkpoints_strategy(tiny_model, tmp_path):
    plain = {"estimator": "none", "opponents": "random", "steps": 2}
    selfplay.train(KUHN, tmp_path, model=tiny_model, **{**QUICK, **plain})
    with arena.open_run(tmp_path) as run:
        advantages, strategies = (
            run.artefacts("advantages", 2),
            run.artefacts("strategy/kuhn_poker"),
        )
        assert [len(stored) for stored in advantages.values()] == [8]
        for match_id, by_turn in advantages[2].items():
            match = run.match(match_id)
            own = match.seats.index("policy")
            assert by_turn == [match.returns[own] if t.seat == own else None for t in match.turns]
        found = {step: games.exploitability("kuhn_poker", s) for step, s in strategies.items()}
        assert found == pytest.approx(run.metrics()["exploitability"])


def test_a_past_opponent_keeps_its_own_weights(tiny_model, tmp_path):
    job = {**QUICK, "steps": 3, "checkpoint_every": 9, "opponents": "pool", "stored_matches": 64}
    selfplay.train(KUHN, tmp_path, model=tiny_model, **job)
    policies = {"step-0": set(), "policy": set()}
    for match in export(tmp_path):
        first = match["turns"][0]
        if "policy" in match["seats"] and first["prompt"].count("King") == 2:
            policies[match["seats"][0]].add(round(first["probabilities"]["bet"], 3))
    assert (len(policies["step-0"]), len(policies["policy"])) == (1, 3)


def test_an_adapter_may_cover_only_the_last_layers(tiny_model, tmp_path):
    selfplay.train(KUHN, tmp_path, model=tiny_model, **{**QUICK, "steps": 1}, lora_layers=1)
    model = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "final")
    adapted = [name for name, _ in model.named_parameters() if "lora_" in name]
    assert {name.split("layers.")[1][0] for name in adapted} == {"1"}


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
    selfplay.train(KUHN, tmp_path, model=tiny_model, **{**QUICK, "steps": 1}, system="Bluff well.")
    assert "Bluff well." in arena.play("kuhn_poker", [f"hf:{tmp_path}", "nash"]).turns[0].prompt


@pytest.mark.parametrize(
    "method",
    [
        {},
        {
            "estimator": "turn_gae",
            "objective": "ppo",
            "kl_weight": 0.1,
            "opponents": '["self","pool"]',
            "keep_checkpoints": 2,
        },
    ],
    ids=["mirror", "pool"],
)
def test_a_killed_run_resumes_to_the_same_weights(tiny_model, tmp_path, method):
    command = ["train", KUHN, *settings(tiny_model, steps=10, **method)]
    killed = assert_a_kill_changes_nothing(command, tmp_path)
    assert len(list(killed.glob("checkpoints/*"))) == method.get("keep_checkpoints", 6)


def test_a_mix_of_games_and_opponents(tiny_model, tmp_path):
    mix = {
        "games": {"kuhn_poker": 3, "stag_hunt,rounds=1": 1},
        "held_out": "tiny_hanabi",
        "opponents": ["self", "pool", "random"],
    }
    overrides = {**QUICK, "steps": 3, "stored_matches": 128, "model": tiny_model, **mix}
    final = selfplay.train(KUHN, tmp_path, **overrides)
    training = [match for match in export(tmp_path) if "policy" in match["seats"]]
    assert {match["game"] for match in training} == set(mix["games"])
    assert sum(m["game"] == "kuhn_poker" for m in training) / len(training) == pytest.approx(
        0.75, abs=0.06
    )
    assert {name for match in training for name in match["seats"]} >= {"policy", "random", "step-0"}
    assert {
        "exploitability/kuhn_poker",
        "evaluation return/tiny_hanabi itself",
        "advantage/kuhn_poker first",
        "kl",
        "clip fraction",
    } <= final.keys()
    with arena.open_run(tmp_path) as run:
        matches = [match for match in run.matches() if match.seats == ("random", "policy")]
    assert {(own.seat, own.opponents) for own in trajectories(matches)} == {(1, ("random",))}
    assert {turn.seat for own in trajectories(matches) for turn in own.turns} == {1}
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert board.Scalars("entropy")[-1].value == pytest.approx(final["entropy"])


def test_each_role_may_have_its_own_adapter(tiny_model, tmp_path):
    final = selfplay.train(
        KUHN, tmp_path / "run", model=tiny_model, adapter_per_role=True, device="cpu", **QUICK
    )
    whole = arena.exploitability("kuhn_poker", f"hf:{tmp_path}/run,device=cpu")
    assert whole.exploitability == pytest.approx(final["exploitability"], abs=1e-4)
    selfplay.export(tmp_path / "run", tmp_path / "second", role="second")
    for text, policy in arena.exploitability(
        "kuhn_poker", f"hf:{tmp_path}/second,device=cpu"
    ).policy.items():
        assert (policy == pytest.approx(whole.policy[text], abs=1e-4)) == text.startswith(
            "Your opponent"
        )


def test_an_estimator_from_a_file(trained, tiny_model, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def wrong(*_): return [[]]\n"
        "def rae(batch, recipe, means):\n"
        "    for played in batch:\n"
        "        mean, decay = means.get(played.role, 0.0), recipe.baseline_decay\n"
        "        means[played.role] = decay * mean + (1 - decay) * played.payoff\n"
        "        yield played.payoff - mean\n"
    )
    for name, status in (("rae", 0), ("wrong", 1)):
        arguments = settings(tiny_model, estimator=f"py:{tmp_path}/mine.py:{name}")
        assert (
            cli("train", KUHN, "--out", tmp_path / name, *arguments, command="selfplay").exit_code
            == status
        )
    assert export(tmp_path / "rae") == export(trained)


def test_a_collapsing_policy_gets_a_warning(tiny_model, tmp_path, caplog):
    greedy = {"objective": "reinforce", "entropy_start": 0, "entropy_end": 0, "lora_rank": 0}
    selfplay.train(
        KUHN,
        tmp_path,
        **{**QUICK, "model": tiny_model, "steps": 15, "learning_rate": 0.02, **greedy},
    )
    assert caplog.text.count("collapsed") == 1


def test_a_passing_swing_is_no_collapse():
    entropies = dict(enumerate([0.5, 0.01, 0.01, 0.4, *[0.01] * 5], start=1))
    by_step = {step: {"entropy": entropy} for step, entropy in entropies.items()}
    assert [step for step in by_step if list(problems(by_step, step))] == [9]


@pytest.mark.parametrize(
    ("mishap", "advice"),
    [
        (lambda scores: scores.log_p.sum() * math.nan, "learning_rate"),
        (lambda _: torch.empty(1 << 60, dtype=torch.int8), "batch_tokens"),
    ],
)
def test_a_bad_step_stops_with_advice_and_keeps_the_checkpoint(
    trained, tiny_model, tmp_path, monkeypatch, mishap, advice
):
    usual = Mirror._batch_loss

    def failing(term, scores):
        is_late = (tmp_path / "checkpoints/step-2").exists()
        return mishap(scores) if is_late else usual(term, scores)

    command = ["train", KUHN, "--out", tmp_path, *settings(tiny_model)]
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "_batch_loss", failing)
        result = cli(*command, command="selfplay")
    assert result.exit_code == 1
    assert advice in result.stderr
    assert cli(*command, command="selfplay").exit_code == 0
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
        KUHN,
        tmp_path,
        model=tiny_model,
        games="werewolf,players=5",
        baselines=["scripted"],
        mode="choose",
        **overrides,
    )
    assert final["return/Werewolf"] == -final["return/Seer"]
    assert math.isfinite(final["loss"])


def test_no_solver_takes_part_in_training(trained, tiny_model, tmp_path):
    """Without the equilibrium as a baseline, and with fewer evaluations, nothing changes."""
    arguments = settings(tiny_model, baselines="[]", checkpoint_every=6)
    assert cli("train", KUHN, "--out", tmp_path, *arguments, command="selfplay").exit_code == 0
    weights = "final/adapter_model.safetensors"
    assert (tmp_path / weights).read_bytes() == (trained / weights).read_bytes()


@pytest.mark.parametrize("name", selfplay.recipes())
def test_every_shipped_recipe_runs_with_a_small_model(tiny_model, tmp_path, name):
    small = {
        "steps": 1,
        "matches_per_step": 16,
        "evaluation_deals": 1,
        "baselines": "random",
        "max_turns": 6,
    }
    small |= {"games": "pig"} if name.startswith(("rae", "cooperate")) else {"max_tokens": 4}
    final = selfplay.train(name, tmp_path, model=tiny_model, **small)
    assert math.isfinite(final["loss"])
    assert name in cli("recipes", command="selfplay").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rea"], "'rae'"),
        ([KUHN, "--set", "step=3"], "'steps'"),
        ([KUHN, "--set", "steps=many"], "integer"),
        ([KUHN, "--set", "steps"], "key=value"),
        ([KUHN, "--set", "objective=miror"], "'mirror'"),
        ([KUHN, "--game", "chess", "--set", "baselines=nash"], "nash cannot play"),
        (["rae"], "--game"),
        (["rae", "--game", "kuhn"], "'kuhn_poker'"),
        ([KUHN, "--set", "estimator=grpo"], "group_size"),
        ([KUHN, "--set", "mode=reply"], "Mirror needs"),
        ([KUHN, "--set", "warm_start=nowhere"], "not a run"),
        ([KUHN, "--set", "model=./nothing/here"], "./nothing/here"),
        (["missing.toml"], "cannot read"),
    ],
)
def test_bad_input(tmp_path, arguments, cause):
    result = cli("train", *arguments, "--out", tmp_path / "run", command="selfplay")
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_run_is_continued_only_with_its_own_settings(trained, tiny_model):
    changed = cli(
        "train", KUHN, "--out", trained, "--seed", 1, *settings(tiny_model), command="selfplay"
    )
    tournament = cli("tournament", "--game", "tiny_hanabi", "--agent", "random", "--out", trained)
    assert (changed.exit_code, tournament.exit_code) == (2, 2)
    assert "seed = 0" in changed.stderr
