import subprocess
import sys
import tomllib
from statistics import fmean

import pytest

import arena
import selfplay
from games import InputError, Stopped
from tests.mock_server import legal_move
from tests.support import ROOT, export


def respond(chats):
    return [
        legal_move({"messages": chat}).body["choices"][0]["message"]["content"] for chat in chats
    ]


def test_a_function_gets_the_prompts_and_results_of_a_tournament(tmp_path, server):
    arena.tournament("leduc_poker", [server.spec(), "random"], tmp_path / "t", deals=4)
    samples = selfplay.collect(
        "leduc_poker", respond, range(4), opponent="random", out=tmp_path / "c"
    )
    first = [s.messages for s in samples if s.reply is s.match.turns[0].reply]
    assert len(first) == 4
    assert all(chat in [request["messages"] for request in server.requests] for chat in first)
    selfplay.collect("leduc_poker", respond, range(4), opponent="random", out=tmp_path / "c")
    assert len(export(tmp_path / "c")) == 16
    rows = arena.leaderboard(tmp_path / "c")["games"]["leduc_poker"]
    assert {row["agent"]: row["matches"] for row in rows} == {"model": 16, "random": 16}


def test_an_advantage_is_against_the_role_in_other_matches():
    samples = selfplay.collect("avalon,talk=false", respond, range(5))
    matches = {sample.match.id: sample.match for sample in samples}.values()
    for sample in samples[::17]:
        others = [m for m in matches if m is not sample.match]
        returns = [m.returns[m.roles.index(sample.role)] for m in others]
        assert sample.advantage == pytest.approx(sample.reward - fmean(returns))
    assert len({sample.advantage for sample in samples}) > 2


def test_retries_forfeits_and_faults():
    first, second = selfplay.collect("kuhn_poker", lambda chats: ["Hm."] * len(chats), [0])
    assert (first.refused, second.reward, second.match.outcome) == (True, -2, "forfeit")
    assert [message["role"] for message in second.messages] == ["user", "assistant", "user"]
    with pytest.raises(Stopped, match="ZeroDivisionError"):
        selfplay.collect("kuhn_poker", lambda chats: 1 / 0, [0])
    with pytest.raises(InputError, match="promt"):
        selfplay.collect("kuhn_poker", respond, [0], promt="brief")


def test_a_plain_install_needs_none_of_the_trainers():
    needed = " ".join(
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    code = "import sys, selfplay, arena.cli, selfplay.cli; selfplay.collect; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    for package in ("trl", "verifiers", "openenv", "datasets"):
        assert package not in loaded
        assert package not in needed
