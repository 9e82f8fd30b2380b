"""Workers on a local Ray, which these tests share."""

import os
import shutil

import pytest
import ray

import agents
import arena
import selfplay
from agents.registry import parse_spec
from arena.cluster.connection import connect
from arena.cluster.file_sync import FileBundle, FileReceiver
from arena.cluster.placement import GpuNeeds, Placement
from tests import coachable_model
from tests.mock_server import legal_move
from tests.selfplay.test_evolution import SMALL
from tests.support import KUHN, TAKE_AWAY, TINY_HANABI, cli, export, first_decision

QUICK = {"steps": 3, "matches_per_step": 64, "evaluation_deals": 8, "learning_rate": 3e-3}


@pytest.fixture(scope="module", autouse=True)
def _stop_ray_afterwards():
    yield
    ray.shutdown()


def test_one_worker_starts_no_ray_and_two_give_the_same_export(tmp_path):
    ray.shutdown()
    jobs = {
        "games": (
            ["tic_tac_toe", TAKE_AWAY, "textarena:PigDice-v0-short", "word_clues"],
            ["random", "again=random"],
        ),
        "hooks": ("rock_paper_scissors", ["roshambo:greenberg", "roshambo:iocainebot"]),
        "tables": (["avalon", "mini_hanabi"], ["scripted", "random"]),
    }
    for workers in (1, 2):
        for name, (games, players) in jobs.items():
            out = tmp_path / f"{name}-{workers}"
            assert arena.tournament(games, players, out, deals=3, workers=workers).complete
        assert ray.is_initialized() == (workers == 2)
    for name in jobs:
        assert export(tmp_path / f"{name}-1") == export(tmp_path / f"{name}-2")


def test_a_worker_without_gpus_sees_none_and_says_where_it_runs(tmp_path, caplog):
    caplog.set_level("INFO", "arena")
    (tmp_path / "bot.py").write_text(
        "import os\nclass Bot:\n    runs_on = 'an abacus'\n    def act(self, decisions):\n"
        "        seen = repr(os.environ.get('CUDA_VISIBLE_DEVICES'))\n"
        "        return [f'{seen} <answer>{d.legal_moves[0]}</answer>' for d in decisions]\n"
    )
    field = dict.fromkeys("ab", f"py:{tmp_path}/bot.py:Bot")
    arena.tournament("kuhn_poker", field, tmp_path / "run", deals=2, workers=2)
    replies = [turn["reply"] for match in export(tmp_path / "run") for turn in match["turns"]]
    assert {reply.split()[0] for reply in replies} == {"''"}
    assert caplog.messages == ["a runs on an abacus.", "b runs on an abacus."]


def test_a_servers_limit_and_the_budget_hold_across_workers(server, tmp_path):
    server.respond = lambda request: legal_move(request, delay=0.01)
    job = "tic_tac_toe", [server.spec("concurrency=3"), "mcts:10"]
    assert not arena.tournament(*job, tmp_path / "a", deals=20, workers=2, max_tokens=5000).complete
    assert 5000 <= 110 * len(server.requests) <= 5000 + 3 * 110
    assert arena.tournament(*job, tmp_path / "a", deals=20, workers=2).complete
    assert server.most_active == 3
    paid = len(server.requests)
    arena.tournament(*job, tmp_path / "b", deals=20)
    assert len(server.requests) == 2 * paid
    assert export(tmp_path / "a") == export(tmp_path / "b")


def test_a_panel_and_experience_are_the_same_on_workers(server, tmp_path):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path / "past", deals=4)
    model = server.spec(f"experience={tmp_path}/past")
    field = [model, f"panel:debate,members=[{model}],copies=2"]
    for n in (1, 2):
        assert arena.tournament("kuhn_poker", field, tmp_path / str(n), deals=2, workers=n).complete
    assert export(tmp_path / "1") == export(tmp_path / "2")


def test_evolution_is_the_same_on_workers(server, tmp_path):
    server.respond = coachable_model.respond
    alone, shared = (
        selfplay.evolve(
            "kuhn_poker", server.spec(), tmp_path / str(n), opponent="nash", workers=n, **SMALL
        )
        for n in (1, 2)
    )
    assert alone == shared
    assert export(tmp_path / "1") == export(tmp_path / "2")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--agent", "human"], "needs this terminal"),
        (["--agent", "py:bot.py:Bot"], "it is not at home"),
        (["--agent", "nash", "--worker-gpus", 64], "do not fit"),
        (["--agent", "nash", "--ray-address", "nowhere"], "HOST:PORT"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, more, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bot.py").write_text(
        "import os, games\nclass Bot:\n    def __init__(self):\n"
        f"        if os.getpid() != {os.getpid()}: raise games.InputError('it is not at home')\n"
        "    def act(self, decisions): ...\n"
    )
    job = ["--game", "kuhn_poker", "--agent", "random", "--workers", 2, "--out", "run"]
    result = cli("tournament", *job, *more)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_play_that_overlaps_learning_is_bounded_and_still_learns(tiny_model, tmp_path):
    job = {**QUICK, "steps": 12, "matches_per_step": 256, "checkpoint_every": 6}
    selfplay.train(TINY_HANABI, tmp_path, model=tiny_model, workers=2, max_staleness=2, **job)
    with arena.open_run(tmp_path) as run:
        metrics = run.metrics()
    assert [metrics["staleness"].get(step, 0) for step in range(1, 13)] == [0, 1, 2, 2, 2, 2] * 2
    assert metrics["return/first"][12] > metrics["return/first"][1] + 1


def test_a_checkpoint_and_its_base_need_no_shared_folder(tiny_model, tmp_path, monkeypatch):
    base = shutil.copytree(tiny_model, tmp_path / "mine/base")
    selfplay.train(KUHN, tmp_path / "mine/run", model=str(base), **QUICK)
    spec = parse_spec(f"hf:{tmp_path}/mine/run,device=cpu")
    expected = agents.make(f"hf:{tmp_path}/mine/run,device=cpu").act([first_decision("kuhn_poker")])
    connect(Placement(), GpuNeeds(actors=1))
    bundle = FileBundle(same_machine=False).pack(spec.settings.files())
    shutil.rmtree(tmp_path / "mine")
    receiver = FileReceiver()
    try:
        receiver.unpack(bundle)
        assert spec.build().act([first_decision("kuhn_poker")]) == expected
    finally:
        receiver.close()
