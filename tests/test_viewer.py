"""The viewer, in a real browser."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import arena
import selfplay
from tests.support import ARENA, ROOT, Bot, cli, free_port, wait_until_served

HOSTILE = "<img src=/leak1> ![a](/leak2) **bold** :red[x]"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@contextmanager
def serving(command, port):
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until_served(f"http://127.0.0.1:{port}/_stcore/health", process)
            yield process
        finally:
            process.kill()


def assert_listens_on_loopback(process):
    connections = psutil.Process(process.pid).net_connections()
    assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_leaderboard_curves_and_replay(browser, tiny_model, tmp_path):
    selfplay.train(
        "kuhn", tmp_path / "a", model=tiny_model, steps=2, matches_per_step=32, evaluation_deals=5
    )
    bot = Bot(lambda d: f"{HOSTILE} <answer>{d.legal_moves[0]}</answer>")
    arena.tournament("tic_tac_toe", {HOSTILE: bot, "minimax": "minimax"}, tmp_path / "b", deals=5)
    port, page, requested = free_port(), browser.new_page(), []
    page.on("request", lambda request: requested.append(request.url))
    with serving([ARENA, "view", tmp_path, "--port", str(port)], port) as process:
        assert_listens_on_loopback(process)
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.get_by_text("kuhn_poker, ordered by")).to_be_visible()
        expect(
            page.get_by_role("gridcell", name="step-2", include_hidden=True).first
        ).to_be_attached()
        page.get_by_role("link", name="Training").click()
        expect(page.get_by_text("Exploitability", exact=True)).to_be_visible()
        page.get_by_role("link", name="Replay").click()
        expect(page.get_by_text("You act first. Your card:")).to_be_visible()
        expect(
            page.get_by_role("columnheader", name="Probability", include_hidden=True)
        ).to_be_attached()
        expect(page.get_by_role("button", name="Next")).to_be_enabled()
        page.keyboard.press("ArrowRight")
        expect(page.get_by_text("Turn 2 of")).to_be_visible()

        page.get_by_test_id("stSidebar").get_by_role("combobox").click()
        page.get_by_role("option", name="b", exact=True).click()
        expect(page.get_by_text(f"{HOSTILE} <answer>a1</answer>")).to_be_visible()
        page.get_by_role("link", name="Leaderboard").click()
        expect(page.get_by_text("tic_tac_toe, ordered by")).to_be_visible()
        expect(page.get_by_test_id("stException")).to_have_count(0)
    assert all(f"//127.0.0.1:{port}" in url and "leak" not in url for url in requested)


def test_app_py_says_how_to_make_a_first_run(browser, tmp_path):
    port, page = free_port(), browser.new_page()
    command = [
        sys.executable,
        "-m",
        "streamlit",
        "run",
        "app.py",
        f"--server.port={port}",
        "--",
        tmp_path,
    ]
    with serving(command, port) as process:
        assert_listens_on_loopback(process)
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.get_by_text("arena tournament --game")).to_be_visible()
    assert cli("view", tmp_path).exit_code == 2
