"""The commands on a two-node cluster, whose nodes work in another folder."""

import os
import shutil
import subprocess
import sys
from subprocess import PIPE

import psutil
import pytest

import arena
from tests.support import ARENA, ROOT, SELFPLAY, TINY_HANABI, export, flags, wait_until

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo"}
BOT = """
import os
import time

import agents
from helper import pick


class Bot:
    def act(self, decisions):
        time.sleep(0.02)
        node = os.getppid()  # Each node's scheduler starts its workers.
        return [agents.Reply(pick(d), reasoning=f"{node} {__file__}") for d in decisions]
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with psutil.Popen(
        # With -P, the folders of tests beside the script do not hide the packages.
        [sys.executable, "-P", ROOT / "tests/two_nodes.py"],
        cwd=tmp_path_factory.mktemp("nodes"),
        env=os.environ | LOOPBACK,
        stdin=PIPE,
        stdout=PIPE,
        text=True,
    ) as process:
        process.address = process.stdout.readline().strip()
        yield process


def run_on(cluster, command, folder, kill_when=None):
    command = [*command, "--workers", "2", "--ray-address", cluster.address]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | LOOPBACK, stdout=PIPE, stderr=PIPE, text=True
    ) as process:
        if kill_when:
            wait_until(kill_when, process)
            family = cluster.children(recursive=True)
            next(p for p in family if p.name().startswith("ray::Worker")).kill()
        printed, said = process.communicate()
    assert process.returncode == 0, said
    assert ("a worker has died" in said) == bool(kill_when)
    assert "raylet" not in printed


def played(run):
    return [(m["id"], m["returns"], [turn["move"] for turn in m["turns"]]) for m in export(run)]


@pytest.mark.parametrize("killed", [False, True])
def test_a_tournament_of_a_users_files(cluster, tmp_path, monkeypatch, killed):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/take_away.py", tmp_path)
    (tmp_path / "bot.py").write_text(BOT)
    (tmp_path / "helper.py").write_text("def pick(d):\n    return d.rng.choice(d.legal_moves)")
    job = ["--game", "py:take_away.py:env", *flags("agent", "py:bot.py:Bot", "random")]
    job = [ARENA, "tournament", *job, "--deals", "1500" if killed else "20", "--out"]

    def has_matches():
        return (tmp_path / "run/settings.json").exists() and export(tmp_path / "run")

    run_on(cluster, [*job, "run"], tmp_path, has_matches if killed else None)
    subprocess.run([*job, "alone"], check=True, capture_output=True)
    assert played("run") == played("alone")
    with arena.open_run("run") as run:
        places = {t.reply.reasoning for m in run.matches() for t in m.turns if t.reply.reasoning}
    assert killed or len({place.split()[0] for place in places}) == 2
    assert not any(str(tmp_path) in place for place in places)


def test_training_outlives_a_worker(cluster, tiny_model, tmp_path):
    recipe = [f"model={tiny_model}", "steps=12", "matches_per_step=512", "checkpoint_every=2"]
    recipe += ["evaluation_deals=5", "learning_rate=3e-3", "opponents={self=9,pool=1}"]
    job = [SELFPLAY, "train", TINY_HANABI, *flags("set", *recipe), "--out", "run"]
    run_on(cluster, job, tmp_path, (tmp_path / "run/checkpoints/step-2").exists)
    with arena.open_run(tmp_path / "run") as run:
        metrics = run.metrics()
    assert set(metrics["void rate"].values()) == {0}
    assert metrics["return/first"][12] > metrics["return/first"][1] + 1
