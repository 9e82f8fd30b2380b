"""The viewer in Chromium. A test module supplies the fixture `runs`, the folder to serve."""

import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import arena
from arena.store.selection import Selection
from tests.support import ARENA, ROOT, free_port, wait_until_served

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_NO_GPU = "--disable-gpu"  # It would imitate one, which is slower.

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*_QUIET, _NO_GPU])


@contextmanager
def serving(command, port):
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until_served(f"http://127.0.0.1:{port}/_stcore/health", process)
            listening = psutil.Process(process.pid).net_connections()
            assert {c.laddr.ip for c in listening if c.status == psutil.CONN_LISTEN} == {
                "127.0.0.1"
            }
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(runs):
    with serving([ARENA, "view", runs, "--port", str(number := free_port())], number):
        yield number


@pytest.fixture(scope="module")
def context(browser, port):
    return browser.new_context(base_url=f"http://127.0.0.1:{port}")


@pytest.fixture
def page(context, port):
    """Whatever a test does, its page shows no traceback and loads only the app's own files."""
    with closing(context.new_page()) as opened:
        requested = []
        opened.on("request", lambda request: requested.append(urlsplit(request.url)))
        yield opened
        expect(opened.get_by_test_id("stException")).to_have_count(0)
    assert {url.netloc for url in requested if url.scheme != "blob"} == {f"127.0.0.1:{port}"}
    assert not [url for url in requested if "leak" in url.path]


def visit(page, path, /, **query):
    address = f"/{path}?{urlencode(query)}"
    if page.url == "about:blank":
        page.goto(address)
    else:  # As the app's own links do, which saves loading it again.
        page.evaluate(
            "to => { history.pushState({}, '', to); dispatchEvent(new PopStateEvent('popstate')) }",
            address,
        )


def see(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def settle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def choose(page, box, option):
    settle(page)
    page.get_by_role("combobox", name=box).click()
    page.get_by_role("option", name=option, exact=True).click()


def first_match(folder, seats=None, **filters):
    with arena.open_run(folder) as run:
        fitting = (m for m in run.select(Selection(**filters)) if seats in (None, m.seats))
        return run.match(next(fitting).id)
