"""What the viewer says of a run: its status, its curves and its names."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena
from agents import Reply, Usage
from arena.reports.run_groups import Spread
from arena.reports.status import is_running, status
from arena.store import RunWriter
from arena.viewer import charts, run_list
from tests.support import ROOT, Bot


def state(folder):
    with arena.open_run(folder) as run:
        found = status(run)
    return f"{found.state(is_running(folder))}: {found.count()}"


def paid(decision):
    return Reply(decision.legal_moves[0], usage=Usage(10, 0))


def test_a_tournament_is_stopped_then_running_then_complete(tmp_path):
    players = {"a": Bot(paid), "b": "random"}
    arena.tournament("kuhn_poker", players, tmp_path, deals=400, max_tokens=1)
    assert state(tmp_path).startswith("Stopped: ")
    assert state(tmp_path).endswith(" of 800 matches")
    with RunWriter(tmp_path):
        assert state(tmp_path).startswith("Running: ")
    arena.tournament("kuhn_poker", players, tmp_path, deals=2)
    with arena.open_run(tmp_path) as run:
        stored = sum(1 for _ in run.summaries())
    assert state(tmp_path) == f"Complete: {stored} of {stored} matches"
    arena.tournament("kuhn_poker", {"b": "random", "c": "nash"}, tmp_path, deals=3)
    assert state(tmp_path).startswith(f"Complete: {stored + 6} of ")  # Nobody planned a against c.


def test_void_matches_leave_a_run_incomplete(tmp_path):
    arena.tournament("kuhn_poker", {"a": Bot(lambda _: 1 / 0), "b": "random"}, tmp_path, deals=2)
    assert state(tmp_path) == "Stopped: 0 of 4 matches, and 4 void"


def test_matches_beyond_a_lowered_plan_hide_no_gap_in_it(tmp_path):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path, deals=5)
    with closing(sqlite3.connect(tmp_path / "run.db")) as database, database:
        database.execute("DELETE FROM matches WHERE deal = 0")
    with RunWriter(tmp_path) as run:
        plan = run.artefacts("plan")[0]
        run.add_artefact("plan", 0, plan | {"deals": {"kuhn_poker": 2}})
    assert state(tmp_path) == "Stopped: 8 of 10 matches"


def test_an_adaptive_run_is_complete_once_it_is_settled(tmp_path):
    arena.tournament("tic_tac_toe", ["minimax", "random"], tmp_path, schedule="adaptive", deals=500)
    assert state(tmp_path).startswith("Complete: ")
    assert state(tmp_path).endswith(" of at most 1,000 matches")
    with closing(sqlite3.connect(tmp_path / "run.db")) as database, database:
        database.execute("DELETE FROM artefacts")  # As the first release stored it.
    assert state(tmp_path).startswith("Not running: ")


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("tournament", "Complete: 10 of 10 matches"),
        ("training", "Complete: 1 of 1 steps"),
        ("evolution", "Complete: 2 of 2 generations"),
        ("stopped-tournament", "Stopped: 12 of 18 matches"),
        ("stopped-ppo", "Stopped: 3 of 6 steps"),
        ("stopped-evolution", "Stopped: 1 of 2 generations"),
    ],
)
def test_the_status_of_released_runs(run, expected, tmp_path):
    assert state(shutil.copytree(ROOT / "tests/stored/format-1" / run, tmp_path / run)) == expected


@given(st.integers(251, 3000), st.data())
def test_a_long_curve_keeps_its_spikes_and_its_ends(length, data):
    up, down = data.draw(st.lists(st.integers(0, length - 1), min_size=2, max_size=2, unique=True))
    values = dict.fromkeys(range(length), 0) | {up: 9, down: -9}
    kept = [step for step, _ in charts.thinned({n: Spread(v, v, v, 1) for n, v in values.items()})]
    assert {0, up, down, length - 1} <= set(kept)
    assert kept == sorted(kept)
    assert len(kept) <= 252


def test_long_names_of_runs_keep_the_part_that_differs(tmp_path):
    for step in (100, 200):
        RunWriter(tmp_path / f"{'smollm2-135m-instruct-' * 4}selfplay-step-{step}").close()
    titles = run_list.titles(run_list.listed(tmp_path), 20).values()
    assert [title[-3:] for title in titles] == ["100", "200"]
    assert max(map(len, titles)) <= 20
