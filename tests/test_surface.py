"""What releases promise: names, commands and stored runs."""

import importlib
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

import pytest
import typer

import arena
from tests.support import ROOT, cli, export

PUBLIC = {
    "agents": "Agent Attempt ContextOverflow Decision Reply ServerFault Usage make parse_move",
    "arena": "Match Run Turn analyse check_game data_frame diagnose exploitability import_matches "
    "leaderboard open_run play population publish report tournament",
    "games": "GameInfo IllegalMove InputError SILENCE Stopped TextSpace equilibrium "
    "exploitability info make names optimum",
    "ratings": "Estimate Race Result Skill bradley_terry cross_play head_to_head joint_returns "
    "mean_returns nash_average nash_average_over_games overall_skill rank role_win_rates trueskill",
    "selfplay": "Estimator Loss Objective Reward Sampler Term Trajectory audit collect curate "
    "evolve export merge recipes train transfer",
}
COMMANDS = [
    (program, name)
    for program in ("arena", "selfplay")
    for name in typer.main.get_command(importlib.import_module(f"{program}.cli").app).commands
]


@pytest.mark.parametrize("name", PUBLIC)
def test_each_package_exports_exactly_these_names(name):
    package = importlib.import_module(name)
    assert sorted(package.__all__) == PUBLIC[name].split()
    assert all(hasattr(package, member) for member in package.__all__)
    assert (ROOT / name / "py.typed").is_file()


@pytest.mark.parametrize(("program", "name"), COMMANDS)
def test_each_commands_help_has_an_example(program, name):
    assert f"Example: {program} {name}" in cli(name, "--help", command=program).stdout


@pytest.mark.parametrize("program", ["arena", "selfplay"])
def test_version_and_completion(program):
    assert cli("--version", command=program).stdout == f"{version('selfplay-arena')}\n"
    asked = {f"_{program.upper()}_COMPLETE": "complete_bash", "COMP_WORDS": f"{program} exp"}
    executable = shutil.which(program, path=sys.prefix + "/bin")
    offered = subprocess.run([executable], env=asked | {"COMP_CWORD": "1"}, capture_output=True)
    assert b"export" in offered.stdout.split()


def test_heavy_libraries_load_only_when_needed(tmp_path):
    script = f"""
import sys, arena.cli, selfplay.cli
from selfplay.recipe.files import load_recipe
load_recipe("mars", {{}})
arena.tournament("kuhn_poker", ["nash", "random"], {str(tmp_path)!r}, deals=5)
print(*{{"matplotlib", "httpx2", "ray", "streamlit", "torch", "transformers"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_training_loads_no_client_for_servers_that_it_does_not_use():
    unused = {"agents.api.connection", "ray", "selfplay.distributed"}
    script = f"import sys, selfplay.trainer; print(*{unused} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


@pytest.fixture
def first_format(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "runs")


def test_runs_of_format_1_open_whole(first_format):
    for run in ("tournament", "training", "evolution"):
        stored = (first_format / f"{run}.jsonl").read_text()
        assert cli("export", first_format / run).stdout == stored
        assert arena.leaderboard(first_format / run)["games"]["kuhn_poker"]
    with arena.open_run(first_format / "training") as run:
        assert list(run.metrics()["exploitability"]) == list(run.artefacts("strategy/kuhn_poker"))
    with arena.open_run(first_format / "evolution") as run:
        assert run.artefacts("generation")[1]["memory"]


def test_a_tournament_of_format_1_continues(first_format):
    before = export(first_format / "tournament")
    assert arena.tournament("kuhn_poker", ["nash", "random"], first_format / "tournament", deals=6)
    after = export(first_format / "tournament")
    assert [match for match in after if match in before] == before
    assert len(after) == len(before) + 2


def test_a_newer_format_is_refused(first_format):
    with closing(sqlite3.connect(first_format / "tournament/run.db")) as database:
        database.execute("PRAGMA user_version = 3")
    result = cli("leaderboard", first_format / "tournament")
    assert (result.exit_code, "Upgrade selfplay-arena" in result.stderr) == (2, True)
