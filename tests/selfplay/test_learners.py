"""One run with two workers and two learners on a local Ray, watched from outside.

It goes on from the first checkpoint of one learner.
"""

import os
import shutil
from contextlib import suppress
from ipaddress import ip_address
from types import SimpleNamespace

import psutil
import pytest
import torch
from safetensors.torch import load_file

import arena
import selfplay
from tests.support import KUHN, SELFPLAY, STARTUP, flags, search_path, wait_until

JOB = {
    "steps": 3,
    "checkpoint_every": 1,
    "matches_per_step": 64,
    "evaluation_deals": 8,
    "learning_rate": 3e-3,
    "objective": "ppo",
    "kl_weight": 0.1,
    "adapter_per_role": True,
    "anchor_weight": 0.5,
    "minibatch_prompts": 5,
    "adapter": "answer",
    "lora_layers": 1,
    "whitening": 1e-3,
}
# Every Python process under the command loads this, and reports the addresses that it asks for.
WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments[0 if event == "socket.getaddrinfo" else 1]
        host = address[0] if isinstance(address, tuple) else address
        if isinstance(address, tuple) or event == "socket.getaddrinfo":
            with open(os.environ["ADDRESSES"], "a") as log:
                print(host, file=log)
            if str(host) not in ("127.0.0.1", "::1", "localhost"):
                raise PermissionError(f"the test lets nothing reach {host}")

sys.addaudithook(watch)
with open(os.environ["ADDRESSES"] + ".watched", "a") as log:
    print(*sys.orig_argv, file=log)
"""


def interrupt(*_):
    raise InterruptedError


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def watched(request, tiny_model, tmp_path_factory):
    if request.param == "cuda" and torch.cuda.device_count() < 4:
        pytest.skip("no GPU for each of two workers and two learners")
    folder, job = tmp_path_factory.mktemp("watched"), {"model": tiny_model, "device": request.param}
    (folder / "watcher").mkdir()
    usual = (STARTUP / "sitecustomize.py").read_text()
    (folder / "watcher/sitecustomize.py").write_text(usual + WATCHER)
    (folder / "agents.py").write_text("raise SystemExit('this must not hide the package')")
    (asked := folder / "addresses").touch()
    environment = os.environ | {
        "PYTHONPATH": search_path(folder / "watcher"),
        "ADDRESSES": str(asked),
    }
    recipe = flags("set", *(f"{key}={value}" for key, value in (JOB | job).items()))
    placement = ["--workers=2", "--learners=2", f"--worker-gpus={int(request.param == 'cuda')}"]
    command, sockets = [SELFPLAY, "train", KUHN, *recipe, *placement, "--out", "two"], []
    with pytest.raises(InterruptedError):
        selfplay.train(KUHN, folder / "two", progress=interrupt, **JOB, **job)
    with psutil.Popen(command, cwd=folder, env=environment) as process:
        wait_until((folder / "two/checkpoints/step-1").exists, process, seconds=400)
        family = process.children(recursive=True)
        for each in [process, *family]:
            with suppress(psutil.NoSuchProcess):
                sockets += each.net_connections()
    assert process.returncode == 0
    assert not psutil.wait_procs(family, timeout=60)[1]
    selfplay.train(KUHN, folder / "one", **JOB, **job)
    return SimpleNamespace(folder=folder, sockets=sockets, asked=asked, job=job)


def weights(folder):
    files = sorted(folder.rglob("*.safetensors"))
    return torch.cat([w.flatten() for file in files for _, w in sorted(load_file(file).items())])


def test_two_learners_make_the_update_of_one(watched):
    one, two = watched.folder / "one", watched.folder / "two"
    moved = (weights(one / "final") - weights(one / "checkpoints/step-0")).norm()
    assert (weights(one / "final") - weights(two / "final")).norm() < 1e-3 * moved
    with arena.open_run(one) as alone, arena.open_run(two) as shared:
        for name, curve in alone.metrics().items():
            assert shared.metrics()[name] == pytest.approx(curve, abs=1e-4), name
    saved = [torch.load(run / "checkpoints/step-3/trainer_state.pt") for run in (one, two)]
    torch.testing.assert_close(
        *(state["learner"]["optimiser"]["state"] for state in saved), atol=1e-5, rtol=1e-2
    )


def test_one_learner_goes_on_from_the_checkpoint_of_two(watched, tmp_path):
    two = watched.folder / "two"
    run = shutil.copytree(two, tmp_path / "run", ignore=shutil.ignore_patterns("final", "step-3"))
    selfplay.train(KUHN, run, **JOB, **watched.job)
    last_move = (weights(two / "final") - weights(two / "checkpoints/step-2")).norm()
    assert (weights(run / "final") - weights(two / "final")).norm() < 1e-2 * last_move


def test_a_local_ray_listens_on_loopback_and_asks_no_outside_address(watched):
    assert sum(socket.status == psutil.CONN_LISTEN for socket in watched.sockets) > 4
    ends = {end.ip for socket in watched.sockets for end in (socket.laddr, socket.raddr) if end}
    assert all(ip_address(end.removeprefix("::ffff:")).is_loopback for end in ends), ends
    assert set(watched.asked.read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
    started = watched.asked.with_suffix(".watched").read_text()
    assert "default_worker.py" in started
    assert "dashboard.py" not in started
