import pytest

import arena
from agents.prompts.messages import as_text, reply_messages
from arena.records import digest
from arena.reports.status import status
from arena.tournaments.suite import load_suite
from games import InputError
from tests.support import Bot, cli


def scores(run):
    rows = arena.leaderboard(run)["suites"]["core-1"]
    return {row["agent"]: row for row in rows if not row.get("shipped")}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    run, watcher = tmp_path_factory.mktemp("suite"), Bot(lambda turn: turn.legal_moves[0])
    arena.tournament([], {"watcher": watcher, "random": "random"}, run, suite="core-1")
    return run, watcher


def test_the_suite_is_what_it_was(alone):
    """If this fails, published scores no longer compare. Make a new suite, and leave this one."""
    run, watcher = alone
    assert (
        digest(sorted(as_text(reply_messages(d)) for d in watcher.decisions)) == "f61cc44021b22e50"
    )
    shipped = next(row for row in load_suite("core-1").shipped if row["agent"] == "random")
    assert scores(run)["random"]["score"] == pytest.approx(shipped["score"], abs=0.01)


def test_a_score_and_a_budget_are_an_agents_own(alone, tmp_path, server):
    command = ["tournament", "--suite", "core-1", "--out", tmp_path, "--max-tokens", 1000]
    for name in ("first", "second"):
        stopped = cli(*command, "--agent", server.spec("concurrency=1", name))
        assert (stopped.exit_code, "has no score yet" in stopped.stdout) == (1, True)
    assert [request["model"] for request in server.requests] == ["first"] * 10 + ["second"] * 10
    shown = cli(*command, "--agent", "renamed=random")
    assert (shown.exit_code, "random (shipped)" in shown.stdout) == (0, True)
    assert scores(tmp_path)["renamed"] == scores(alone[0])["random"] | {"agent": "renamed"}
    assert cli("tournament", "--out", tmp_path).exit_code == 0
    with arena.open_run(alone[0]) as run:
        assert status(run).count() == "560 of 560 matches"
    assert "suite-core-1" in str(arena.report(alone[0], out=tmp_path / "report").files)


@pytest.mark.parametrize(
    ("games", "agent", "settings", "cause"),
    [
        ([], "random", {"deals": 5}, "fixes its deals"),
        (["chess"], "random", {}, "fixes its games"),
        ([], "openai:m,base_url=http://127.0.0.1:1/v1,system=Win.", {}, "fixes its prompts"),
        ([], "random", {"suite": "core"}, "core-1"),
        (["chess"], "random", {"suite": None, "schedule": "field"}, "at least 2|suite"),
    ],
)
def test_nothing_of_a_suite_can_be_changed(alone, games, agent, settings, cause):
    with pytest.raises(InputError, match=cause):
        arena.tournament(games, [agent], alone[0], **{"suite": "core-1"} | settings)


def test_a_suite_that_never_began_scores_no_other_tournament(tmp_path):
    (tmp_path / "bot.py").write_text("class Bot:\n    def __init__(self): 1 / 0\n    act = print")
    with pytest.raises(InputError, match="could not be built"):
        arena.tournament([], [f"py:{tmp_path}/bot.py:Bot"], tmp_path / "run", suite="core-1")
    with pytest.raises(InputError, match="started with suite = 'core-1'"):
        arena.tournament("kuhn_poker", ["nash", "random"], tmp_path / "run", deals=1)
