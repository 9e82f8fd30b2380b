"""The recipe for any game, and what it is made of: the anchor, whitening and sized steps."""

import json
import os
import subprocess
import sys

import peft
import pytest
import torch
import transformers

import agents
import games
import selfplay
from games import InputError
from selfplay.evaluation.metrics import ProgressLine
from selfplay.learning.whitening import whiten, whitening_map
from selfplay.recipe.files import load_recipe
from selfplay.rollouts.playing import StepSize
from selfplay.rollouts.survey import random_matches, return_deviation
from tests.selfplay.test_learning import curve
from tests.selfplay.test_parts import FITTED, stop_at
from tests.support import export, first_decision, save_tiny_model, self_play

SHORT = {"steps": 6, "matches_per_step": 64, "checkpoint_every": 2, "evaluation_deals": 4}


@pytest.mark.parametrize("anchor_weight", [0.6, 0])
def test_the_real_model_nears_the_equilibrium_only_with_its_anchor(
    real_model, tmp_path, anchor_weight
):
    """Of the last weights, since their average would hide the circling."""
    short = {"steps": 80, "checkpoint_every": 10, "matches_per_step": 384, "entropy_start": 0.1}
    settings = {"baselines": [], "publish": "last", "anchor_weight": anchor_weight, "device": "cpu"}
    selfplay.train("rae_table", tmp_path, games="kuhn_poker", model=real_model, **short, **settings)
    assert (max(curve(tmp_path, "exploitability")[-3:]) < 0.17) == bool(anchor_weight)
    if not anchor_weight:
        return

    (reply,) = agents.make(f"hf:{tmp_path},device=cpu").act([first_decision("kuhn_poker")])
    model = peft.AutoPeftModelForCausalLM.from_pretrained(
        tmp_path / "final/fitted", dtype=torch.float32
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(real_model)
    logits = model(**tokenizer(reply.prompt, return_tensors="pt")).logits[0, -1]
    plain = logits[[tokenizer(move).input_ids[0] for move in reply.probabilities]].softmax(0)
    assert plain.tolist() == pytest.approx(list(reply.probabilities.values()), abs=5e-3)
    assert json.loads((tmp_path / "final/arena_agent.json").read_text())["dtype"] == "float32"


def test_a_whitened_adapter_is_refused_in_another_game(real_model, tmp_path):
    job = {**SHORT, "steps": 1, "baselines": []}
    selfplay.train("rae_table", tmp_path / "start", games="kuhn_poker", model=real_model, **job)
    job["model"] = str(tmp_path / "start")
    selfplay.train("rae_table", tmp_path / "same", games="kuhn_poker", **job)
    with pytest.raises(InputError, match="whitened for other prompts"):
        selfplay.train("rae_table", tmp_path / "other", games="tiny_hanabi", **job)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "ppo", "updates_per_step": 2, "minibatch_prompts": 4},
        {"adapter": "lora"},
        {"lora_rank": 0, "learning_rate": 1e-3},
        {"adapter_per_role": True},
        {"mode": "reply", "max_tokens": 3, "warm_start_updates": 2},
    ],
    ids=str,
)
def test_the_anchor_trails_the_weights(tiny_model, tmp_path, settings):
    job = {**SHORT, "steps": 2, "checkpoint_every": 1, "games": "kuhn_poker", "model": tiny_model}
    final = selfplay.train("rae_table", tmp_path, **job, **settings)
    before, after = (
        torch.load(tmp_path / f"checkpoints/step-{step}/trainer_state.pt")["learner"]
        for step in (1, 2)
    )
    moved = [
        old.lerp(w, 0.14) for old, w in zip(before["references"], after["weights"], strict=True)
    ]
    torch.testing.assert_close(after["references"], moved)
    assert not all(map(torch.equal, after["references"], after["weights"]))
    assert final["anchor kl"] > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"minibatch_prompts": 30, "prompt_cache_mb": 1, "matches_per_step": 32},
        {"mode": "reply", "max_tokens": 4, "warm_start_updates": 2, "matches_per_step": 16},
    ],
    ids=["choose", "reply"],
)
def test_a_stopped_run_ends_with_the_same_weights(tiny_model, tmp_path, settings):
    keys = {**SHORT, "steps": 4, "model": tiny_model, "device": "cpu", **settings}
    keys |= {"games": ["kuhn_poker", "tiny_hanabi"]}
    stopped, unbroken = tmp_path / "stopped", tmp_path / "unbroken"
    with pytest.raises(KeyboardInterrupt):
        selfplay.train("rae_table", stopped, progress=stop_at(3), **keys)
    for out in (stopped, unbroken):
        selfplay.train("rae_table", out, **keys)
    assert (stopped / FITTED).read_bytes() == (unbroken / FITTED).read_bytes()
    assert export(stopped) == export(unbroken)
    assert {match["game"] for match in export(stopped)} == set(keys["games"])


def test_minibatches_take_several_updates(tiny_model, tmp_path):
    job = {**SHORT, "steps": 1, "games": "kuhn_poker", "model": tiny_model, "matches_per_step": 512}
    final = selfplay.train("rae_table", tmp_path, **job, minibatch_prompts=5)
    state = torch.load(tmp_path / "checkpoints/step-1/trainer_state.pt")["learner"]
    assert (final["prompts"], state["optimiser"]["state"][0]["step"]) == (12, 3)


@pytest.mark.parametrize("rows", [3, 200])
def test_whitening_evens_out_directions_and_keeps_the_energy(rows):
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(size, 3))[0] for size in (rows, 8))
    inputs = left * torch.tensor([100, 1, 0.01]) @ right.T
    white = whiten(inputs, whitening_map(inputs, damping=1e-8))
    # The weakest direction's energy equals the damping's, so it keeps half of an equal share.
    shares = torch.linalg.svdvals(white).square() / inputs.square().sum()
    assert shares[:4].tolist() == pytest.approx([0.4, 0.4, 0.2, 0][:rows], abs=5e-3)


def test_a_steps_size_follows_the_prompts_that_it_meets():
    def settled(game):
        options, sizes = load_recipe("rae_table", {"games": game}), []
        size = StepSize(options, random_matches(options))
        for _ in range(4):
            sizes.append(size.matches)
            size.observe(self_play(game, deals=size.matches))
        return sizes

    assert all(900 < matches < 1300 for matches in settled("kuhn_poker"))  # 200 turns a prompt.
    assert max(settled("connect_four")) < 40
    assert settled("chess")[0] == 1


def test_a_step_of_one_group_can_grow():
    size = StepSize(load_recipe("rae_table", {"games": "kuhn_poker", "group_size": 8}), [])
    assert size.matches == 8
    size.observe(self_play("kuhn_poker", deals=8))
    assert size.matches == 16


def test_returns_are_scaled_by_their_deviation_within_a_role():
    def deviation(game):
        survey = random_matches(load_recipe("rae_table", {"games": game}))
        return return_deviation(games.info(game), survey)

    # Of random hands of Kuhn poker, 3 in 8 are worth 2 chips, and the first seat gains an eighth.
    assert deviation("kuhn_poker") == pytest.approx((17 / 8 - 1 / 64) ** 0.5, abs=0.05)
    assert return_deviation(games.info("kuhn_poker"), []) == 2


@pytest.mark.parametrize("name", selfplay.recipes())
def test_other_games_work_with_every_recipe(name):
    recipe = load_recipe(name, {"games": ["pig", "connect_four"]})
    assert list(recipe.games) == ["pig", "connect_four"]
    assert recipe.baselines
    assert ("nash" in recipe.baselines) == ("leduc_poker" in recipe.held_out)


def test_a_run_to_imitate_replaces_the_random_teacher():
    keys = {"games": "pig", "mode": "reply"}
    assert load_recipe("rae_table", keys).warm_start_agent == "random"
    assert load_recipe("rae_table", keys | {"warm_start": "lessons"}).warm_start_agent is None


def test_prompts_beyond_a_models_window_are_refused_with_advice(tmp_path):
    model = save_tiny_model(tmp_path / "model", architecture="mistral", sliding_window=32)
    with pytest.raises(games.InputError, match="adapter=lora"):
        selfplay.train("rae_table", tmp_path / "run", games="kuhn_poker", model=str(model), **SHORT)


def test_the_progress_line_dates_an_old_exploitability():
    line = ProgressLine()
    assert line.after(0, {"exploitability": 0.5}) == "exploitability 0.500"
    assert line.after(1, {"entropy": 0.7}) == "entropy 0.700, exploitability 0.500 (at step 0)"


@pytest.mark.skipif(sys.platform != "linux", reason="this is GNU OpenMP's setting")
def test_idle_threads_soon_stop_spinning():
    environment = {k: v for k, v in os.environ.items() if "OMP_" not in k}
    shown = subprocess.run(
        [sys.executable, "-c", "from selfplay import train; import torch"],
        env=environment | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    assert "GOMP_SPINCOUNT = '3000'" in shown.stderr
