"""The manual's `sh` and `python` blocks run as written, and its tables are complete."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest

from agents.registry import KINDS
from arena.cluster.placement import Placement
from arena.tournaments.plan import Settings
from selfplay.evolution import plan as evolution
from selfplay.recipe.keys import Recipe
from tests import python_reference
from tests.support import ROOT, cli

PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize(
    "page", sorted(name for name, text in PAGES.items() if re.search("```(sh|python)", text))
)
def test_examples_run(page, tiny_model, server, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    variables = {"MODEL": tiny_model, "SERVER": f"http://127.0.0.1:{server.server_port}/v1"}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", PAGES[page], re.DOTALL):
        if language == "python":
            exec(code, {})
            continue
        for line in Template(code).substitute(variables).splitlines():
            ours, _, script = line.partition(" | python ")
            command, *arguments = shlex.split(ours, comments=True)
            result = cli(*arguments, command=command)
            assert result.exit_code == 0, line
            if script:
                assert_recomputes(script, result.stdout)


def assert_recomputes(script, export):
    printed = subprocess.check_output([sys.executable, *script.split()], input=export, text=True)
    recorded, recomputed = (re.findall(rf"{w} ([\d.]+)", printed) for w in ("recorded", "computed"))
    assert len(set(recorded)) > 1
    assert [*map(float, recomputed)] == pytest.approx([*map(float, recorded)], abs=2e-4)


def test_the_minimal_loop_learns(tiny_model, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["minimal_loop.py", "12", tiny_model])
    loop = runpy.run_path(str(ROOT / "examples/minimal_loop.py"))
    loop["train"].__globals__.update(MATCHES=64)
    before, *_, after = loop["train"]()
    assert after < before - 0.03


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        for target, section in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
            assert (folder / target).exists(), f"{name}: {target}"
            if section:
                headings = re.findall("^#+ (.*)", PAGES[Path(target or name).name], re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert section in anchors, f"{name}: {target}#{section}"


def test_the_python_reference_is_current_and_describes_every_name():
    assert PAGES["python.md"] == python_reference.page(), "run python -m tests.python_reference"
    assert "\n\nNone\n" not in PAGES["python.md"]


def test_the_example_tournament_file_is_valid():
    assert "200 matches" in cli("tournament", ROOT / "examples/league.toml", "--dry-run").stdout


@pytest.mark.parametrize(
    ("page", "options"),
    [
        ("recipes.md", Recipe),
        ("tournaments.md", Settings),
        ("evolution.md", evolution.Settings),
        ("scaling.md", Placement),
        ("agents.md", KINDS["hf"]),
        ("agents.md", KINDS["openai"]),
    ],
)
def test_every_option_is_documented(page, options):
    assert [key for key in options.model_fields if f"`{key}`" not in PAGES[page]] in ([], ["model"])
