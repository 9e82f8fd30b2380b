"""The manual's `sh` and `python` blocks run as written, and its tables are complete."""

import re
import shlex

import pytest

from agents.registry import KINDS
from arena.tournaments.plan import Settings
from selfplay.recipe import Recipe
from tests.support import ROOT, cli

PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize(
    "page", sorted(name for name, text in PAGES.items() if re.search("```(sh|python)", text))
)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", PAGES[page], re.DOTALL):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            command, *arguments = shlex.split(line, comments=True)
            assert cli(*arguments, command=command).exit_code == 0, line


def test_the_example_tournament_file_is_valid():
    assert "200 matches" in cli("tournament", ROOT / "examples/league.toml", "--dry-run").stdout


@pytest.mark.parametrize(
    ("page", "options"),
    [
        ("recipes.md", Recipe),
        ("tournaments.md", Settings),
        ("agents.md", KINDS["hf"]),
        ("agents.md", KINDS["openai"]),
    ],
)
def test_every_option_is_documented(page, options):
    assert [key for key in options.model_fields if f"`{key}`" not in PAGES[page]] in ([], ["model"])
