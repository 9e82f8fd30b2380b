"""The folders that `selfplay export` and `selfplay merge` write."""

import shutil
from pathlib import Path

import pytest
import transformers

import selfplay
from agents.local.settings import LocalModel
from tests.selfplay.test_merging import checkpoint, policy_of
from tests.support import cli


@pytest.fixture(scope="module")
def trained(tiny_model, tmp_path_factory):
    return checkpoint(tmp_path_factory.mktemp("exports") / "a", tiny_model, 1, adapter="lora")


@pytest.mark.parametrize("command", ["export", "merge"])
@pytest.mark.parametrize(
    ("fault", "exists"), [(KeyboardInterrupt(), False), (OSError("No space left"), True)]
)
def test_a_write_that_fails_leaves_nothing_and_runs_again(
    trained, tmp_path, monkeypatch, command, fault, exists
):
    def fail(*_, **__):
        assert list(tmp_path.rglob("*.safetensors"))
        raise fault

    out = tmp_path if exists else tmp_path / "out"
    sources = [trained] if command == "export" else [trained, trained, "--weight=1", "--weight=0"]
    with monkeypatch.context() as patch:
        patch.setattr(LocalModel, "remember", fail)
        result = cli(command, *sources, "--out", out, command="selfplay")
    assert (result.exit_code, str(fault) in result.stderr) == (1, True)
    assert not list(tmp_path.iterdir())

    assert cli(command, *sources, "--out", out, command="selfplay").exit_code == 0
    assert policy_of(out) == pytest.approx(policy_of(trained), abs=1e-5)
    assert transformers.AutoTokenizer.from_pretrained(out).chat_template
    assert not list(tmp_path.rglob(".*"))


def test_the_working_directory_takes_an_export_even_after_a_kill(trained, tmp_path, monkeypatch):
    (tmp_path / ".unfinished-x" / "model").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    selfplay.export(trained, ".")
    assert Path("model.safetensors").is_file()


def test_an_export_has_the_card_and_the_dtype_of_its_checkpoint(trained, tmp_path):
    source = shutil.copytree(trained, tmp_path / "source")
    card = "---\nlibrary_name: {}\n---\n# Kuhn \N{BLACK SPADE SUIT}\n"
    (source / "README.md").write_text(card.format("peft"), encoding="utf-8")
    LocalModel.of_checkpoint(source, dtype="float32").remember(source, with_dtype=True)
    selfplay.export(source, out := tmp_path / "out")
    assert (out / "README.md").read_text(encoding="utf-8") == card.format("transformers")
    assert LocalModel.of_checkpoint(out).dtype == "float32"
    assert out.stat().st_mode == source.stat().st_mode
