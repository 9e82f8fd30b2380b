"""Training outlives a damaged checkpoint and a full disk."""

import os
from pathlib import Path

import pytest
import torch

import games
import selfplay
from tests.support import KUHN, export

SHORT = {
    "steps": 4,
    "checkpoint_every": 1,
    "matches_per_step": 16,
    "updates_per_step": 1,
    "evaluation_deals": 2,
    "baselines": "random",
    "device": "cpu",
}


def train(model, out, stop_after=None, **settings):
    def progress(step, *_):
        if step == stop_after:
            raise KeyboardInterrupt

    selfplay.train(KUHN, out, model=model, progress=progress, **SHORT, **settings)
    return (out / "final/adapter_model.safetensors").read_bytes(), export(out)


def truncate(run, step):
    file = run / f"checkpoints/step-{step}/trainer_state.pt"
    os.truncate(file, file.stat().st_size // 2)


@pytest.fixture(scope="module")
def unbroken(tiny_model, tmp_path_factory):
    return train(tiny_model, tmp_path_factory.mktemp("unbroken"))


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (0, {}),
        (3, {}),
        (3, {"keep_checkpoints": 1}),
        # The repeated step meets the checkpoint that had been dropped.
        (4, {"keep_checkpoints": 2, "opponents": "pool"}),
    ],
    ids=str,
)
def test_a_truncated_state_falls_back(tiny_model, tmp_path, unbroken, caplog, step, settings):
    expected = train(tiny_model, tmp_path / "whole", **settings) if settings else unbroken
    run = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(tiny_model, run, step, **settings)
    truncate(run, step)
    assert train(tiny_model, run, **settings) == expected
    assert f"goes on from step {max(0, step - 1)}" in caplog.text
    assert len(list(run.glob("checkpoints/*"))) == settings.get("keep_checkpoints", 5)
    assert len(list(run.rglob("trainer_state.pt"))) == 2


def test_two_damaged_states_are_an_error_that_deletes_nothing(tiny_model, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tiny_model, tmp_path, 1)
    truncate(tmp_path, 0)
    truncate(tmp_path, 1)
    with pytest.raises(games.InputError, match=r"step-1/trainer_state\.pt.*No earlier checkpoint"):
        train(tiny_model, tmp_path)
    assert len(list(tmp_path.glob("checkpoints/*"))) == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_stops_the_run_resumably(tiny_model, tmp_path, unbroken, monkeypatch):
    save = torch.save

    def save_until_full(state, file):
        is_full = isinstance(file, Path) and (tmp_path / "checkpoints/step-1").exists()
        save(state, "/dev/full" if is_full else file)

    with monkeypatch.context() as patched:
        patched.setattr(torch, "save", save_until_full)
        with pytest.raises(games.Stopped, match="make room and run the same command again"):
            train(tiny_model, tmp_path)
    assert not (tmp_path / "checkpoint.tmp").exists()
    assert train(tiny_model, tmp_path) == unbroken
