"""Runs that a release stopped open whole, and go on to play as that release left them."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import pytest

import arena
from agents import Attempt, Reply, Usage
from arena.analysis.playback import play_back
from arena.records import Branching, Turn
from arena.store import RunWriter
from tests.released_runs import (
    LAST_CHECKPOINT,
    LEAKY_GAMES,
    SERVED_JOBS,
    TRAININGS,
    chat,
    contents,
    policy_of,
    train,
    turns_digest,
)
from tests.support import ROOT, cli, released_export


@pytest.fixture(autouse=True)
def among_copies_of_the_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "runs"))


def recorded(name):
    return json.loads(Path(f"{name}.json").read_text())


def assert_same_policy(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for situation, probabilities in expected.items():
        assert found[situation] == pytest.approx(probabilities, abs=tolerance)


@pytest.mark.parametrize("name", [*TRAININGS, *SERVED_JOBS, "openspiel"])
def test_a_run_opens_whole(name):
    assert released_export(name) == Path(f"{name}.jsonl").read_text()
    assert contents(name) == recorded(name)["contents"]
    assert arena.leaderboard(name)["games"]


def layout(run):
    with closing(sqlite3.connect(f"{run}/run.db")) as database:
        tables = database.execute("SELECT name, sql FROM sqlite_master ORDER BY name")
        return tables.fetchall(), database.execute("PRAGMA user_version").fetchone()[0]


def test_a_run_is_migrated_when_it_is_first_written_to():
    RunWriter("new").close()
    tables, version = layout("new")
    assert cli("tournament", "--out", "tournament", "--seed", 99).exit_code == 2
    assert layout("tournament") == (tables, 1)
    assert cli("tournament", "--out", "tournament").exit_code == 0
    assert layout("tournament") == (tables, version) == (tables, 2)


@pytest.mark.parametrize("version", [1, 2])
def test_a_chat_opens_whole_and_continues_in_the_middle_of_a_match(version, server):
    stored = ROOT / f"tests/stored/format-{version}/stopped-chat"
    run, expected = shutil.copytree(stored, "chat"), recorded(stored)
    assert (layout(run)[1], turns_digest(run)) == (version, expected["stopped"])
    assert not chat(server, run, max_tokens=110 * 54).complete  # The journal now has both forms.
    assert chat(server, run).complete
    assert turns_digest(run) == expected["finished"]
    assert len(server.requests) == expected["requests_to_finish"] > 0


def test_every_stored_key_is_documented():
    page = (ROOT / "docs/run-format.md").read_text()
    keys = {f.name for record in (Turn, Attempt, Reply, Usage, Branching) for f in fields(record)}
    assert {key for key in keys if f"`{key}`" not in page} == set()


@pytest.mark.parametrize("name", SERVED_JOBS)
def test_a_job_continues_to_the_same_matches_and_buys_no_reply_twice(name, server):
    SERVED_JOBS[name](server, name)
    assert released_export(name) == Path(f"{name}.finished.jsonl").read_text()
    assert len(server.requests) == recorded(name)["requests_to_finish"] > 0


@pytest.mark.parametrize("name", TRAININGS)
def test_a_checkpoint_plays_as_it_did(name):
    assert_same_policy(policy_of(f"{name}/{LAST_CHECKPOINT}"), recorded(name)["policy"], 1e-5)


@pytest.mark.parametrize("name", TRAININGS)
def test_training_continues_as_it_began(name):
    steps = []
    train(name, name, lambda step, *_: steps.append(step))
    assert steps == [3, 4, 5, 6]
    stopped, finished = recorded(name)["policy"], recorded(name)["finished_policy"]
    moved = max(abs(finished[at][move] - p) for at in stopped for move, p in stopped[at].items())
    assert_same_policy(policy_of(name), finished, tolerance=moved / 10)


def test_matches_whose_text_has_since_been_cut_still_play_back():
    with arena.open_run("openspiel") as run:
        matches = list(run.matches())
    reworded = set()
    for match in matches:
        playback = play_back(match)
        assert len(playback.steps) == len(match.turns)
        for position, turn in enumerate(match.turns):
            if playback.rules.render(playback.view(position, turn.seat)) != turn.observation:
                reworded.add(match.game)
        wrong = replace(match.turns[0], observation="Another position.")
        assert play_back(replace(match, turns=(wrong, *match.turns[1:]))) is None
    assert reworded == set(LEAKY_GAMES)
