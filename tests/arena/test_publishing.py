import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

import arena
from arena.store import RunWriter
from games import InputError
from tests.arena.browser import see
from tests.mock_server import completion, error, legal_move
from tests.support import ROOT, TAKE_AWAY, cli

HOSTILE = '</script><img src=//leak/a onerror="document.title=1">[x](//leak/b)'
KEY = "sk-0123456789abcdef"


def test_a_site_works_offline_and_gives_nothing_away(tmp_path, server, browser):
    def respond(request):
        if "Stones left: 12" in request["messages"][-1]["content"]:
            return error(400, f"the maximum context length is exceeded in {ROOT}/models")
        answer = legal_move(request).body["choices"][0]["message"]["content"]
        return completion(f"{HOSTILE}\u2028 api_key={KEY} {answer}")

    server.respond, run, site = respond, tmp_path / "run", tmp_path / "site"
    own = f"py:{ROOT}/examples/weak_bots.py:FirstMove"
    players = {HOSTILE: server.spec(), own: "random"}
    arena.tournament(["tic_tac_toe", TAKE_AWAY], players, run, deals=12)
    assert cli("publish", run, "--out", site, "--matches", 30).exit_code == 0
    published = "".join(file.read_text() for file in site.iterdir())
    for private in (KEY, str(ROOT), str(tmp_path), "127.0.0.1"):
        assert private not in published

    with closing(browser.new_context(offline=True)) as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto((site / "index.html").as_uri())
        see(page, "30 of the run's 48 matches")
        see(page, "py:take_away.py:env")
        expect(page.get_by_text("leads to")).to_have_count(0)
        link = page.locator("a.id").first
        assert link.evaluate("link => link.href").startswith(f"{page.url}#match=")  # For a new tab.
        link.click()
        see(page, "Turn 1 of")
        expect(page.locator(".noughts .square")).to_have_count(9)
        page.keyboard.press("ArrowRight")
        see(page, "Turn 2 of")
        if not page.locator("pre", has_text=HOSTILE).count():
            page.get_by_role("button", name="Back").click()
        expect(page.locator("pre", has_text=HOSTILE)).to_be_visible()
        expect(page.locator(".verdict")).to_be_visible()
        page.get_by_role("link", name="Result").click()
        page.reload()
        see(page, "Result: finished")
        page.go_back()
        see(page, "Replays")
        assert (page.title(), page.locator("img").count(), errors) == ("run", 0, [])
    assert all(re.match(rf"{site.as_uri()}/[\w.-]+(#.*)?$", url) for url in requests)


def test_a_site_has_no_path_of_a_study_or_a_teacher(tmp_path):
    row = {"pairs": 5, "base": 0, "trained": 1, "interval": None, "seeds": 1}
    row["group"] = "py:/private/own.py:env"
    with RunWriter(tmp_path / "run") as run:
        run.save_settings({"command": "transfer", "taught_by": ["hf:/private/teacher"]})
        run.add_artefact("transfer", 0, [row | {"task": f"/private/{n}/q.csv"} for n in "ab"])
    site = arena.publish(tmp_path / "run", tmp_path / "site").parent
    front = (site / "page-index.js").read_text()
    assert "/private" not in front
    assert all(name in front for name in ("py:own.py:env", "hf:teacher", "q.csv (2)"))


def test_a_site_replaces_only_itself(tmp_path):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path / "run", deals=5)
    site = arena.publish(tmp_path / "run", tmp_path / "site").parent
    (site / "CNAME").write_text("mine")
    (killed := site / ".site-staged-0").mkdir()
    (killed / "page-0.js").touch()
    arena.publish(tmp_path / "run", site, matches=2)
    assert not killed.exists()
    assert (len(list(site.glob("page-*"))), (site / "CNAME").read_text()) == (3, "mine")
    (site / "index.html").write_text("mine")
    with pytest.raises(InputError, match="has been edited"):
        arena.publish(tmp_path / "run", site)


def test_a_site_has_no_path_of_a_panels_member_or_a_served_model(tmp_path, server):
    address = server.spec().partition(",")[2]
    members = "; ".join(f"openai:/private/{name},{address}" for name in "ab")
    panel = f"panel:vote,members=[{members}]"
    arena.tournament("kuhn_poker", {"p": panel, "r": "random"}, tmp_path / "run", deals=1)
    with RunWriter(tmp_path / "run") as run:
        run.add_artefact("served", 0, {"p": {"model": ["/private/old", "/private/new"]}})
    site = arena.publish(tmp_path / "run", tmp_path / "site").parent
    published = "".join(file.read_text() for file in site.glob("page-*"))
    assert "/private" not in published
    assert all(name in published for name in ("(openai:a)", "'old', 'new'"))


def test_the_links_in_a_replay_lead_to_its_own_turns(tmp_path):
    players = {"/private/bot": "random", "other": "random"}
    arena.tournament("avalon,talk=false", players, tmp_path / "run", deals=1, schedule="field")
    site = arena.publish(tmp_path / "run", tmp_path / "site", matches=1).parent
    (page,) = set(site.glob("page-*")) - {site / "page-index.js"}
    assert "What led to it" in page.read_text()
    links = set(re.findall(r'"href": "([^"]*)&turn=\d+"', page.read_text()))
    assert links == {f"#match={page.stem.removeprefix('page-')}"}
