"""`model=small`: a Llama from random weights, which is trained and loaded like any other."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agents
import arena
import games
import selfplay
from selfplay.learning.random_model import make_network, make_tokenizer
from selfplay.recipe.files import load_recipe
from selfplay.upgrade import upgraded
from tests.selfplay.test_learning import curve
from tests.support import SELFPLAY, first_decision, flags, self_play, wait_until

JOB = {"model": "small", "turns_per_step": 512, "evaluation_deals": 100}
PLAIN = """
import sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
asked = [{"role": "user", "content": sys.argv[2]}]
inputs = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")
moves = [tokenizer(move).input_ids for move in sys.argv[3:]]
print(*model(**inputs).logits[0, -1, [token for (token,) in moves]].softmax(0).tolist())
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    selfplay.train("rae", folder, games="kuhn_poker", steps=40, **JOB)
    return folder


@pytest.fixture(scope="module")
def tokenizer():
    return make_tokenizer([games.info("tic_tac_toe")])


def test_it_learns_and_a_checkpoint_measures_as_the_command_does(run):
    before, after = curve(run, "exploitability")
    assert (before, after < 0.15) == (pytest.approx(0.458333), True)
    played = arena.exploitability("kuhn_poker", f"hf:{run}").exploitability
    assert played == pytest.approx(after, abs=1e-5)


def test_plain_transformers_gives_the_same_probabilities(run, monkeypatch, capsys):
    decision = first_decision("kuhn_poker")
    (reply,) = agents.make(f"hf:{run}").act([decision])
    monkeypatch.setattr(sys, "argv", ["", str(run / "final"), decision.text, *decision.legal_moves])
    exec(PLAIN, {})
    plain = list(map(float, capsys.readouterr().out.split()))
    assert plain == pytest.approx(list(reply.probabilities.values()), abs=1e-5)
    assert str(run) not in (run / "final/README.md").read_text()


def test_a_run_from_it_takes_its_settings_and_transfer_finds_its_start(run):
    recipe = load_recipe("rae", {"games": "leduc_poker", "model": str(run)})
    assert (recipe.lora_rank, recipe.wordings, recipe.optimiser) == (0, 0, "muon")
    (found,) = selfplay.transfer(run, games=["kuhn_poker"], deals=300)
    assert found.trained > found.base


def test_a_killed_run_continues_exactly_from_its_folder_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The run is called as the preset is.
    job = JOB | {"games": "leduc_poker", "steps": 8, "checkpoint_every": 2, "estimator": "vrpo"}
    keys = flags("set", *(f"{key}={value}" for key, value in job.items()))
    with subprocess.Popen([SELFPLAY, "train", "rae", *keys, "--out", "small"]) as process:
        wait_until((tmp_path / "small/checkpoints/step-2").exists, process)
        process.kill()
    assert not (tmp_path / "small/final").exists()
    selfplay.train(None, "small")
    selfplay.train("rae", "whole", **job)
    killed, whole = (tmp_path / name / "final/model.safetensors" for name in ("small", "whole"))
    assert killed.read_bytes() == whole.read_bytes()


def test_a_guess_in_words_is_refused_since_it_could_never_change():
    with pytest.raises(games.InputError, match="belief_model=probe"):
        load_recipe("rae", {"games": "leduc_poker", "model": "small", "belief_reward": 1})


def test_a_released_run_of_a_folder_with_a_presets_name_keeps_that_folder():
    assert upgraded({"model": "small"})["model"] == "./small"
    assert upgraded({"model": "small", "terms": []})["model"] == "small"


def test_a_line_and_a_move_are_each_one_token(tokenizer):
    for turn in (turn for match in self_play("tic_tac_toe", deals=20) for turn in match.turns):
        assert len(tokenizer(turn.observation + "\n").input_ids) == 5
        assert len(tokenizer(turn.move).input_ids) == 1


@given(st.text())
def test_any_other_text_is_spelled_without_loss(tokenizer, text):
    assert tokenizer.decode(tokenizer(text).input_ids) == text


def test_lines_that_differ_in_one_cell_begin_alike(tokenizer):
    embeddings = make_network("small", tokenizer, 0).get_input_embeddings().weight
    lines = ("1 X . .\n", "1 O . .\n", "3 X O .\n", "3 O O .\n")
    a, b, c, d = (embeddings[tokenizer(line).input_ids[0]] for line in lines)
    assert (a - b).tolist() == pytest.approx((c - d).tolist(), abs=1e-5)
    assert (a - b).norm() > 1


def test_a_larger_preset_trains(tmp_path):
    job = JOB | {"model": "medium", "steps": 1, "turns_per_step": 32, "evaluation_deals": 1}
    assert selfplay.train("rae", tmp_path, games="kuhn_poker", **job)["gradient norm"] > 0
    assert (tmp_path / "final/model.safetensors").stat().st_size > 10 << 20
