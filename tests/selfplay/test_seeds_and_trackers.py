"""`selfplay train --seeds` and `--track`. The trackers are the real ones, and stay offline."""

import json
import os
import shutil
import socket

import psutil
import pytest

import arena
import selfplay
from arena.reports.run_groups import group_runs
from selfplay.evaluation import trackers
from tests.support import KUHN, ROOT, cli, flags

SMALL = {
    "model": str(ROOT / "tests/stored/format-1/model"), "steps": 1, "matches_per_step": 8,
    "evaluation_deals": 1, "baselines": [], "updates_per_step": 1,
}  # fmt: skip


def train(*arguments):
    settings = flags("set", *(f"{key}={value}" for key, value in SMALL.items()))
    return cli("train", KUHN, *settings, *arguments, command="selfplay")


def contents(folder):
    with arena.open_run(folder) as run:
        return run.settings(), run.metrics()


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    assert train("--seeds", "3,5", "--out", folder).exit_code == 0
    return folder


def test_each_seed_is_the_run_that_it_would_be_alone(seeds, tmp_path):
    selfplay.train(KUHN, tmp_path, seed=5, **SMALL)
    (first, first_metrics), (second, metrics) = (contents(seeds / f"seed-{n}") for n in (3, 5))
    assert (second, metrics) == contents(tmp_path)
    assert first_metrics["loss"] != metrics["loss"]
    assert [group.seeds for group in group_runs({"a": first, "b": second})] == [(3, 5)]
    assert not [name for name in trackers.TRACKERS if list(seeds.rglob(f"{name}*"))]


def test_the_seeds_of_a_cooperative_game_meet_as_strangers_in_the_plain_game(
    seeds, tmp_path, monkeypatch
):
    monkeypatch.setattr("selfplay.learning.random_model._MOST_TURNS", 1)
    job = ["--game", "mini_hanabi,other_play=true", "--seeds", "0,1,2", "--out", tmp_path]
    sizes = ("model=small", "steps=1", "turns_per_step=50", "evaluation_deals=6", "baselines=[]")
    printed = cli("train", "rae", *job, *flags("set", *sizes), command="selfplay").stdout
    assert all(words in printed for words in ("With itself", "With others", "mini_hanabi: cross"))
    cells = arena.leaderboard(tmp_path / "cross-play-1")["details"]["mini_hanabi"]["cross_play"]
    assert len({frozenset((cell["agent"], cell["partner"])) for cell in cells}) == 6
    arena.report(tmp_path, out=tmp_path / "report")
    assert not list(seeds.glob("cross-play*"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--seeds 1,1 --out new", "different whole numbers"),
        ("--seeds 0-2 --out new", "different whole numbers"),
        ("--seeds 1,2 --seed 1 --out new", "not both"),
        ("--seeds 1,2 --out seed-3", "is a run"),
        ("--out .", "continue them with --seeds"),
        ("--track wand --out new", "wandb"),
    ],
)
def test_bad_input(arguments, cause, seeds, monkeypatch):
    monkeypatch.chdir(seeds)
    result = train(*arguments.split())
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert sorted(path.name for path in seeds.iterdir()) == ["seed-3", "seed-5"]


def test_a_tracker_that_is_not_installed_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(trackers, "find_spec", lambda name: None)
    result = train("--track", "mlflow", "--out", tmp_path / "run")
    assert (result.exit_code, "selfplay-arena[mlflow]" in result.stderr) == (2, True)


@pytest.fixture
def run(seeds, tmp_path, monkeypatch):
    """A finished run in the working directory, where no tracker has settings or a network."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    reached, connect = [], socket.socket.connect

    def refuse(*address, **_):
        reached.append(address)
        raise OSError("no network in this test")

    def connect_locally(own, address):
        return connect(own, address) if own.family == socket.AF_UNIX else refuse(address)

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", connect_locally)
    yield shutil.copytree(seeds / "seed-3", tmp_path / "run")
    assert reached == []


def tracked(run, name, steps):
    selfplay.train(KUHN, run, seed=3, track=name, **SMALL | {"steps": steps})
    return contents(run)[1]


def test_mlflow_gets_each_step_once(run):
    tracked(run, "mlflow", steps=1)
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    metrics = tracked(run, "mlflow", steps=2)
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{run.parent}/mlflow.db")
    (only,) = client.search_runs([client.get_experiment_by_name("selfplay-arena").experiment_id])
    assert (only.info.status, only.data.params["seed"]) == ("FINISHED", "3")
    for name, curve in metrics.items():
        history = client.get_metric_history(only.info.run_id, name)
        assert sorted((point.step, point.value) for point in history) == list(curve.items())


def test_wandb_gets_each_step_once_and_stays_offline(run, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", key := "5ec2e7" * 6 + "0000")
    metrics = tracked(run, "wandb", steps=2)
    import wandb

    (service,) = (child for child in psutil.Process().children() if child.name() == "wandb-core")
    assert "--no-observability" in service.cmdline()
    assert service.net_connections("inet") == []
    wandb.teardown()
    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    logged = [{item.nested_key[0]: item.value_json for item in row} for row in history(file)]
    for name, curve in metrics.items():
        sent = [(int(row["_step"]), json.loads(row[name])) for row in logged if name in row]
        assert sent == list(curve.items())
    assert not [f for f in run.rglob("*") if f.is_file() and key.encode() in f.read_bytes()]


def history(file):
    """The rows in a short .wandb file. It and each record have a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    rest = file.read_bytes()[7:]
    while rest:
        end = 7 + int.from_bytes(rest[4:6], "little")
        record, rest = Record.FromString(rest[7:end]), rest[end:]
        if record.HasField("history"):
            yield record.history.item


def test_a_failing_tracker_stops_no_run_and_catches_up_later(run, monkeypatch, caplog):
    sent, failing_steps = [], {1}

    class Unreliable:
        id = "abc"

        def __init__(self, folder, settings, known_id):
            pass

        def log(self, step, metrics):
            if step in failing_steps:
                raise ConnectionError("the server is away")
            sent.append(step)

        def close(self, failed):
            pass

    monkeypatch.setitem(trackers.TRACKERS, "wandb", Unreliable)
    assert list(tracked(run, "wandb", steps=2)["loss"]) == [1, 2]
    assert (sent, "the server is away" in caplog.text) == ([0], True)
    failing_steps.clear()
    tracked(run, "wandb", steps=2)
    assert sent == [0, 1, 2]
