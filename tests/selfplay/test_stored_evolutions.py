"""An evolution continues from its run alone, and uses nothing risky in it without being told."""

import json
import shutil
from pathlib import Path

import pytest

import arena
import selfplay
from arena.store import RunWriter
from games import InputError, Stopped
from tests import coachable_model
from tests.support import ROOT, Bot, cli, export, released_export

STORED = ROOT / "tests/stored/format-1"
SMALL = {
    "generations": 2, "population": 2, "survivors": 1, "deals": 2, "final_deals": 1,
    "reflections": 1, "seed": 7,
}  # fmt: skip
LOUD_BOT = """
open("ran", "w").close()
class Bot:
    def __init__(self, **options): ...
    def act(self, decisions): return [d.legal_moves[0] for d in decisions]
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    server.respond = coachable_model.respond


def go_on(*more):
    return cli("evolve", "--out", "run", *more, command="selfplay")


def stopped(server, **more):
    """A run whose budget is spent in its first generation."""
    with pytest.raises(Stopped):
        selfplay.evolve("kuhn_poker", server.spec(), "run", max_tokens=1, **SMALL, **more)
    server.requests.clear()


def generations(folder):
    with arena.open_run(folder) as run:
        return run.artefacts("generation")


def test_it_continues_with_its_agents_budget_and_carried_memory(server):
    selfplay.evolve("kuhn_poker", server.spec(), "earlier", **SMALL)
    more = {"opponent": "nash", "reflector": server.spec(name="coach"), "reflector_tokens": 99}
    selfplay.evolve("kuhn_poker", server.spec(), "whole", memory_from="earlier", **SMALL, **more)
    assert generations("earlier")[2]["memory"]
    stopped(server, memory_from="earlier", **more)
    shutil.rmtree("earlier")
    for partly in ((), ("--dry-run",), ("--trust", "agent"), ("--agent", server.spec())):
        refused = go_on("--max-tokens", 10**6, *partly)
        assert (refused.exit_code, server.requests) == (2, [])
        assert server.spec(name="coach") in refused.stderr
    assert "budget is spent" in go_on("--trust-all").stderr
    done = go_on("--trust", "agent", "--trust", "reflector", "--max-tokens", 10**6, "--json")
    assert json.loads(done.stdout)["agent"] == f"{server.spec()},context=run/context.txt"
    assert (export("run"), generations("run")) == (export("whole"), generations("whole"))
    assert {r["max_tokens"] for r in server.requests if r["model"] == "coach"} == {99}


def test_a_stored_game_and_opponent_run_only_when_trusted(server):
    stopped(server)
    Path("loud.py").write_text(LOUD_BOT)
    with RunWriter("run") as run:
        run.save_settings({"game": "py:loud.py:env"})
        command = run.artefacts("command")[0]
        command["written"]["opponent"] = {"spec": "py:loud.py:Bot"}
        command["limits"] |= {"workers": "not a number"}
        run.add_artefact("command", 0, command)
    assert go_on("--trust", "agent").stderr.endswith("--trust game --trust opponent\n")
    assert (Path("ran").exists(), server.requests) == (False, [])
    trusting = "--trust", "agent", "--trust", "opponent"
    assert go_on("--game", "kuhn_poker", *trusting, "--dry-run").exit_code == 0
    assert Path("ran").exists()


@pytest.mark.parametrize("opponent", [Bot(), "py:keyed.py:Bot,api_key=hunter2hunter2"])
def test_an_object_and_a_secret_option_have_to_be_given_again(opponent, server):
    Path("keyed.py").write_text(LOUD_BOT)
    stopped(server, opponent=opponent)
    assert not any(b"hunter2" in file.read_bytes() for file in Path("run").iterdir())
    with pytest.raises(InputError, match="Give it again with --opponent"):
        selfplay.evolve(None, None, "run", trust=True)
    selfplay.evolve(None, None, "run", opponent=opponent, trust="agent", max_tokens=None)
    assert list(generations("run")) == [1, 2]


def test_a_released_run_continues_at_its_stored_address_once_trusted(server):
    shutil.copytree(STORED / "stopped-evolution", "run")
    with RunWriter("run") as run:
        move = "UPDATE agents SET identity = replace(identity, ':41519/', ?)"
        run.write(lambda database: database.execute(move, [f":{server.server_port}/"]))
        assert "41519" not in str(run.agents())
    assert (go_on().exit_code, server.requests) == (2, [])
    for _ in range(2):
        assert go_on("--trust", "agent", "--trust", "reflector").exit_code == 0
    assert released_export("run") == (STORED / "stopped-evolution.finished.jsonl").read_text()


def test_bad_input_is_named(server):
    assert "give --game and --agent" in go_on("--game", "kuhn_poker").stderr
    shutil.copytree(STORED / "training", "run")
    assert "holds a run of `train`" in go_on().stderr
    shutil.rmtree("run")
    stopped(server)
    assert "Did you mean 'agent'" in go_on("--trust", "agnet").stderr
    assert "started with deals = 2" in go_on("--trust-all", "--deals", 3).stderr
    with RunWriter("run") as run:
        run.add_artefact("command", 0, {"written": {"judge": None}})
    assert "is damaged: command" in go_on("--trust-all").stderr
