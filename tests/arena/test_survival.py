"""A run outlives its process, its disk filling up, and being moved."""

import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from random import Random

import pytest

import arena
from arena.store import RunWriter
from tests.mock_server import legal_move
from tests.support import ARENA, cli, export, flags, wait_until

AT_ONCE = 4


def command(server, out):
    entrants = flags("agent", server.spec(f"concurrency={AT_ONCE}"), "random", "mcts:5")
    return ["tournament", "--game", "tic_tac_toe", *entrants, "--deals", "25", "--out", str(out)]


def journalled(run):
    with closing(sqlite3.connect(run / "run.db")) as database:
        return database.execute("SELECT match, request FROM replies").fetchall()


@pytest.fixture
def unbroken(server, tmp_path):
    """The export of an undisturbed run, and how many requests it takes."""
    assert cli(*command(server, tmp_path / "unbroken")).exit_code == 0
    requests = len(server.requests)
    server.requests.clear()
    return export(tmp_path / "unbroken"), requests


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_tournament_resumes_to_the_same_export(server, tmp_path, unbroken, stop):
    (expected, needed), run, rng = unbroken, tmp_path / "run", Random(0)
    server.respond = lambda request: legal_move(request, delay=0.04 * rng.random())
    for _ in range(2):
        moment = len(server.requests) + rng.randint(10, needed // 4)
        # A process that a shell started in the background inherits "ignore" for Ctrl-C.
        with subprocess.Popen(
            [ARENA, *command(server, run)],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            wait_until(lambda moment=moment: len(server.requests) >= moment, process)
            process.send_signal(stop)
            assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == (1 if stop == signal.SIGINT else -stop)
        assert all(match in expected for match in export(run))
    assert cli(*command(server, run)).exit_code == 0
    assert export(run) == expected
    assert len(set(journalled(run))) == len(journalled(run)) == needed
    # Only a kill loses requests, and only those that were still in flight.
    assert len(server.requests) <= needed + 2 * AT_ONCE * (stop == signal.SIGKILL)


def test_a_full_disk_loses_no_paid_reply(server, tmp_path, unbroken):
    (disk := tmp_path / "disk").mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=5m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("mounting a small disk takes root on Linux")
    try:
        result = cli(*command(server, disk / "run"))
        assert result.exit_code == 1
        assert "make room" in result.stderr
        assert 0 < len(server.requests) < unbroken[1]
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        assert cli(*command(server, disk / "run")).exit_code == 0
        assert (export(disk / "run"), len(server.requests)) == unbroken
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        assert export(disk / "run") == unbroken[0], "a finished run opens from a read-only disk"
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_second_writer_is_refused_and_readers_are_not(server, tmp_path):
    with RunWriter(tmp_path):
        second = subprocess.run([ARENA, *command(server, tmp_path)], capture_output=True, text=True)
        assert cli("leaderboard", tmp_path).exit_code == 0
    assert second.returncode == 2
    assert "another process" in second.stderr


def test_a_paused_reader_keeps_no_writer_out(tmp_path):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path, deals=100)
    with arena.open_run(tmp_path) as run:
        next(matches := run.matches())
        assert arena.tournament("kuhn_poker", ["nash", "random"], tmp_path, deals=101).complete
        assert len(list(matches)) == 201


def test_a_folder_with_someone_elses_files_is_left_alone(tmp_path):
    (tmp_path / "settings.json").write_text("mine")
    assert (
        cli("tournament", "--game", "tiny_hanabi", "--agent", "random", "--out", tmp_path).exit_code
        == 2
    )
    assert (tmp_path / "settings.json").read_text() == "mine"


def test_a_moved_run_opens_without_its_code_and_is_not_changed_by_reading(tmp_path):
    (tmp_path / "bot.py").write_text(
        "class B:\n def act(s, ds): return [d.legal_moves[0] for d in ds]"
    )
    arena.tournament("kuhn_poker", [f"py:{tmp_path}/bot.py:B", "random"], tmp_path / "old", deals=6)
    before = export(tmp_path / "old")
    (tmp_path / "bot.py").unlink()
    moved = (tmp_path / "old").rename(tmp_path / "new #1?")
    files = {file.name: file.read_bytes() for file in moved.iterdir()}
    assert export(moved) == before
    assert cli("leaderboard", moved).exit_code == 0
    assert {file.name: file.read_bytes() for file in moved.iterdir()} == files
    assert set(files) <= {"run.db", "settings.json", "writer.lock"}


def test_a_newer_or_damaged_run_gives_a_message(tmp_path):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path, deals=2)
    assert "no match has the id" in cli("replay", tmp_path, "zz").stderr
    with closing(sqlite3.connect(tmp_path / "run.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "Upgrade" in cli("export", tmp_path).stderr
    (tmp_path / "run.db").write_bytes(b"not a database" * 100)
    for result in (
        cli("export", tmp_path),
        cli("tournament", "--game", "tiny_hanabi", "--agent", "random", "--out", tmp_path),
    ):
        assert result.exit_code == 2
        assert "not a database" in result.stderr
