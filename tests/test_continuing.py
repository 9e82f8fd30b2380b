"""Runs that an earlier release began go on as they began."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import arena
import selfplay
from arena.store import RunWriter
from games import InputError
from selfplay.recipe.keys import Recipe
from selfplay.upgrade import upgraded
from tests import coachable_model
from tests.support import ROOT, cli

STORED = ROOT / "tests/stored/format-1"
EVOLUTION = {
    "generations": 2, "population": 2, "survivors": 1, "deals": 2, "final_deals": 1,
    "reflections": 1, "replay": 0.9, "opponent": "random",
}  # fmt: skip


def copy_of(name, tmp_path, change):
    run = shutil.copytree(STORED / name, tmp_path / name)
    with closing(sqlite3.connect(run / "run.db")) as database:
        database.executescript(change)
    return run


def with_server(server):
    """The SQL that points the stored evolution's agents at this server."""
    server.respond = coachable_model.respond
    return f"UPDATE settings SET value = replace(value, ':39307/', ':{server.server_port}/');"


def test_a_tournament_keeps_its_shared_streams(tmp_path):
    stored, job = (STORED / "tournament.jsonl").read_text(), ("kuhn_poker", ["nash", "random"])
    run = copy_of("tournament", tmp_path, "DELETE FROM matches WHERE deal > 0")
    for deals in (2, 5):
        arena.tournament(*job, run, deals=deals)
    arena.tournament(*job, tmp_path / "new", deals=5)
    assert cli("export", run).stdout == stored != cli("export", tmp_path / "new").stdout


def test_a_leaderboard_warns_of_tables_that_share_their_streams(tmp_path):
    old, new = copy_of("tournament", tmp_path, ""), tmp_path / "new"
    for run in (old, new):
        arena.tournament("kuhn_poker", ["nash", "random", "twin=random"], run, deals=5)
    assert "tables share their samples" in arena.leaderboard(old)["notes"][0]
    assert arena.leaderboard(new)["notes"] == []


def test_an_evolution_keeps_its_shared_streams(tmp_path, server):
    run = copy_of("evolution", tmp_path, with_server(server))
    with RunWriter(run) as writer:
        writer.drop_after(1)
    selfplay.evolve("kuhn_poker", server.spec(), run, **EVOLUTION)
    assert cli("export", run).stdout == (STORED / "evolution.jsonl").read_text()


def test_a_setting_that_a_tournament_lacks_was_its_default(tmp_path):
    run = copy_of("tournament", tmp_path, "DELETE FROM settings WHERE key = 'retries'")
    with pytest.raises(InputError, match="retries = 1, not 3"):
        arena.tournament("kuhn_poker", ["nash", "random"], run, deals=5, retries=3)
    assert arena.tournament("kuhn_poker", ["nash", "random"], run, deals=5).complete


def test_a_setting_that_an_evolution_lacks_was_its_default(tmp_path, server):
    change = with_server(server) + "DELETE FROM settings WHERE key = 'insights'"
    job = "kuhn_poker", server.spec(), copy_of("evolution", tmp_path, change)
    with pytest.raises(InputError, match="insights = 8, not 3"):
        selfplay.evolve(*job, **EVOLUTION, insights=3)
    assert selfplay.evolve(*job, **EVOLUTION).deals == 1


@pytest.mark.parametrize(
    ("key", "value"), [("gamma", 0.5), ("held_out", ["pig"]), ("opponents", {"pool": 1})]
)
def test_a_setting_that_a_training_run_lacks_was_its_default(tmp_path, key, value):
    folder = copy_of("training", tmp_path, f"DELETE FROM settings WHERE key = '{key}'")
    with RunWriter(folder) as run:
        stored = {name: kept for name, kept in run.settings().items() if name != "command"}
        run.check_same_settings(Recipe(**stored).identity(), upgraded(run.settings()))
        with pytest.raises(InputError, match=f"was started with {key}"):
            run.check_same_settings(
                Recipe(**stored, **{key: value}).identity(), upgraded(run.settings())
            )
