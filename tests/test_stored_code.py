"""No command runs a file that only a run names."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import agents
import arena
import games
from arena.jobs.trust import Risk, check_trusted
from games import InputError
from selfplay.recipe.keys import make_recipe
from tests.support import ROOT, cli

GAME, AGENT = "py:theirs.py:env", "py:theirs.py:Bot"


@pytest.fixture(autouse=True)
def runs_that_name_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (ROOT / "examples/take_away.py").read_text()
    # The path makes each test's file another, and a file runs once in a process.
    Path("theirs.py").write_text(f"{source}\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n")
    shutil.copytree(ROOT / "tests/stored/format-1/model", "model")
    planted = {"games": {GAME: 1}, "game": GAME, "held_out": [GAME], "baselines": [AGENT]}
    planted |= {"estimator": AGENT}
    for name in ("tournament", "stopped-ppo", "evolution"):
        shutil.copytree(ROOT / "tests/stored/format-1" / name, name)
        with arena.open_run(name) as run:
            ids = [(replace(match, game=GAME).id, match.id) for match in run.matches()]
        with closing(sqlite3.connect(f"{name}/run.db")) as database, database:
            database.execute(
                "UPDATE games SET spec = ?1, info = json_set(info, '$.spec', ?1)", [GAME]
            )
            for table in ("matches", "transcripts"):
                database.executemany(f"UPDATE {table} SET id = ? WHERE id = ?", ids)
            rows = [(key, json.dumps(value)) for key, value in planted.items()]
            database.executemany("UPDATE settings SET value = ?2 WHERE key = ?1", rows)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("selfplay transfer stopped-ppo/checkpoints/step-2", 2),
        ("selfplay train --out stopped-ppo", 2),
        ("selfplay evolve --out evolution --agent hf:model", 2),
        ("arena tournament --out tournament", 2),
        ("arena tournament --out tournament --dry-run", 2),
        ("arena leaderboard tournament", 0),
        ("arena analyse tournament", 0),
        ("arena export tournament --format turns", 0),
        ("arena export tournament --format sft", 0),
    ],
)
def test_a_command_does_not_run_it(command, status):
    program, *words = command.split()
    result = cli(*words, command=program)
    assert result.exit_code == status
    assert not status or (GAME in result.stderr and "trust" in result.stderr)
    assert not Path("ran").exists()


def test_transfer_plays_a_game_that_the_user_names():
    words = ["stopped-ppo/checkpoints/step-2", "--game", GAME, "--deals", 1]
    assert cli("transfer", *words, command="selfplay").exit_code == 0
    assert Path("ran").exists()


def test_nothing_loads_a_stored_spec_until_it_has_passed_the_gate():
    with arena.open_run("stopped-ppo") as run:
        settings, (played,) = run.settings(), run.games()
    (held_out,) = settings["held_out"]
    for forgetful in (
        lambda: games.info(held_out),
        lambda: games.make(played),
        lambda: agents.make(settings["baselines"][0]),
        lambda: make_recipe({"games": "kuhn_poker", "estimator": settings["estimator"]}, "recipe"),
    ):
        with pytest.raises(InputError, match="comes from a stored run"):
            forgetful()
    assert not Path("ran").exists()
    check_trusted("stopped-ppo", [Risk("key", "held_out", [held_out])], ["held_out"], settings)
    assert games.info(held_out).players == 2
    with pytest.raises(InputError, match="comes from a stored run"):
        agents.make(settings["baselines"][0])
