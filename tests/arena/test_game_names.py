"""A credential that an earlier release stored in a game's spec is not shown."""

import json
import sqlite3
from contextlib import closing
from contextvars import copy_context

import pytest

import arena
from arena.reports.paper import figures
from arena.store import RunWriter
from arena.viewer import markup
from tests.support import cli

SECRET = "hunter2hunter2"
SPEC = f"py:game.py:env,passwd={SECRET}"
SHOWN = "py:game.py:env,passwd=[secret-removed]"


@pytest.fixture
def runs(tmp_path):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path / "runs/league", deals=1)
    arena.diagnose("kuhn_poker", "random", tmp_path / "runs/diagnosis", deals=1)
    with arena.open_run(tmp_path / "runs/league") as run:
        (game,) = run.games().values()
    for name, games in (("one", ["kuhn_poker"]), ("two", ["kuhn_poker", "pig"])):
        with RunWriter(tmp_path / "runs" / name) as run:
            run.add_game(game)
            run.save_settings({"command": "train", "games": games})
            run.add_metrics(0, {"return/kuhn_poker": 0.5})
    columns = {"games": ["spec", "info"], "settings": ["value"], "artefacts": ["value"]}
    for file in tmp_path.glob("runs/*/run.db"):
        with closing(sqlite3.connect(file)) as database, database:
            for table, own in (columns | {"metrics": ["name"]}).items():
                changes = ", ".join(f"{c} = replace({c}, 'kuhn_poker', ?1)" for c in own)
                database.execute(f"UPDATE {table} SET {changes}", [SPEC])
    return tmp_path / "runs"


def test_not_in_a_leaderboard_or_a_report(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "saved", lambda figure, _: figure.axes[0].get_ylabel().encode())
    assert list(json.loads(cli("leaderboard", runs / "league", "--json").stdout)["games"]) == [
        SHOWN
    ]
    report = arena.report(runs, out=tmp_path / "paper")
    assert SHOWN in report.page.read_text()
    assert [f.name for f in report.files if SECRET in f"{f.name} {f.read_text()}"] == []


def test_not_in_the_viewers_texts_or_addresses():
    def draw():
        markup.name_games([SPEC, "py:game.py:env,secret=pear", "no spec,a=["])
        return markup.label(SPEC), markup.el("p", f"{SPEC} and py:game.py:env,secret=pear").children

    assert copy_context().run(draw) == (SHOWN, [f"{SHOWN} and py:game.py:env,secret=pear"])
