"""Keys in the wrong place of a tournament file, and input that is nested without end."""

import os

import pytest

import arena
from arena.tournaments.plan import read_tournament_file
from games import InputError
from games.specs import load_object
from tests.support import ALWAYS_BET, cli

TOP = 'games = ["kuhn_poker"]\n[[agents]]\nspec = "random"\n'
MODEL = '[[agents]]\nspec = "openai:m,base_url=http://127.0.0.1:1/v1"\n'
DEEP = "[" * 5000 + "]" * 5000


@pytest.fixture
def file(tmp_path):
    return tmp_path / "league.toml"


@pytest.mark.parametrize(
    ("rest", "refused"),
    [
        (f"{MODEL}\nmax_tokens = 2000\n", "line 7: max_tokens"),
        (f"{MODEL}max_tokens = 1_000_000\n{MODEL}", "line 6: max_tokens"),
        (f"{MODEL}max_tokens = 500\n{MODEL}max_tokens = 50000", "line 9: max_tokens"),
        (f'[[agents]]\nspec = "{ALWAYS_BET}"\nmax_cost = 5', "line 6: max_cost"),
        (f"{MODEL}[agents.extra]\ntop_k = 5\nmax_cost = 5", "line 8: max_cost"),
        (f"deals = 5\n{MODEL}", "line 4: deals"),
    ],
)
def test_a_key_of_the_run_below_an_agent_is_refused(file, rest, refused):
    file.write_text(TOP + rest)
    result = cli("tournament", file, "--dry-run")
    assert result.exit_code == 2
    assert f"{refused} stands below [[agents]]" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    "text",
    [
        f"{TOP}{MODEL}max_tokens = 500\ntemperature = 0",
        f"{TOP}{MODEL}max_tokens = 500\n{MODEL}max_tokens = 500",
        f"max_tokens = 9000\n{TOP}{MODEL}max_tokens = 500",
        'agents = [{spec = "openai:m", max_tokens = 500}]',
    ],
)
def test_a_models_own_limit_stays_its_own(file, text):
    file.write_text(text)
    assert read_tournament_file(file)["agents"][-1].options["max_tokens"] == 500


@pytest.mark.parametrize(
    "line",
    [f"x = {DEEP}", "x = " + "{a=" * 200 + "1" + "}" * 200, "extra" + ".a" * 200_000 + " = 1"],
    ids=["lists", "tables", "dots"],
)
def test_a_file_that_is_nested_too_deeply_is_refused(file, line):
    file.write_text(TOP + line)
    for result in (cli("tournament", file), cli("train", file, command="selfplay")):
        assert result.exit_code == 2
        assert "nested more than 50 levels" in " ".join(result.stderr.split())


@pytest.mark.parametrize("value", [DEEP, f'"{DEEP}"'], ids=["bare", "quoted"])
@pytest.mark.parametrize("option", ["openai:m,extra", "hf:m,template_args", f"{ALWAYS_BET},x"])
def test_an_option_that_is_nested_too_deeply_is_refused(option, value):
    with pytest.raises(InputError, match=r"nested more than \d+ levels"):
        arena.play("kuhn_poker", [f"{option}={value}", "random"])


def test_a_quick_edit_of_a_users_file_is_not_missed(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    for version in (1, 2):
        (file := tmp_path / "mine.py").write_text(f"version = {version}")
        os.utime(file, (0, 0))
        assert load_object(f"{file}:version") == version
