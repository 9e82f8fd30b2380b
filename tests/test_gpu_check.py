"""What `make gpu-check` runs, as far as a CPU can."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

from benchmarks import gpu_learning, gpu_step
from tests.agents.test_local_models import DEVICES
from tests.support import ROOT


@pytest.mark.parametrize("device", DEVICES)
def test_the_timed_step_samples_and_learns(device, capsys, monkeypatch):
    norms, fit = [], gpu_step.Learner.learn
    monkeypatch.setattr(
        gpu_step.Learner, "learn", lambda *a: norms.append(fit(*a)["gradient norm"])
    )
    sizes = ["--shape=tiny", "--replies=4", "--tokens=5", "--dtype=bfloat16"]
    gpu_step.main([f"--device={device}", *sizes])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[-4:]]
    assert [row[0].split()[-1] for row in rows] == ["sampling", "learning"] * 2
    assert {row[1] for row in rows} == {"20"}
    assert len(norms) == 2
    assert min(norms) > 0


@pytest.mark.parametrize("device", DEVICES[1:])
def test_the_last_check_fails_unless_the_model_has_learned(device, monkeypatch):
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    with pytest.raises(SystemExit, match=r"below 0\.8"):
        gpu_learning.main(1, device=device, turns_per_step=64, evaluation_deals=20)


def test_the_large_shape_has_as_many_weights_as_qwen3_4b():
    with torch.device("meta"):
        network = transformers.Qwen3ForCausalLM(
            transformers.Qwen3Config(**gpu_step.SHAPES["qwen3-4b"])
        )
    assert network.num_parameters() == 4_022_468_096


def test_the_marker_selects_the_tests_on_a_gpu_and_none_downloads(request):
    for item in request.session.items:
        is_marked = bool(item.get_closest_marker("cuda"))
        assert is_marked == ("cuda" in item.name.partition("[")[2].strip("]").split("-"))
        assert not (is_marked and "real_model" in item.fixturenames)


def test_without_a_gpu_the_check_says_so_and_fails():
    installed = ["--assume-old=.venv/installed-dev", f"BIN={Path(sys.executable).parent}"]
    result = subprocess.run(
        ["make", "gpu-check", *installed],
        cwd=ROOT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode
    assert "needs a GPU" in result.stderr
