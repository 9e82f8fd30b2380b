"""A model is not its address: servers move, runs pool, and a change of model shows."""

import json
import shutil

import pytest

import arena
from agents import Reply, Usage
from agents.usage import reasoning_tokens
from arena.store.addresses import without_addresses
from games import InputError, Stopped
from tests.mock_server import MockServer, legal_move
from tests.support import ROOT, Bot, cli, export

STORED = ROOT / "tests/stored/format-1"


def serving(**fields):
    def respond(request):
        response = legal_move(request)
        response.body |= fields
        return response

    return respond


def matches_by_agent(*runs, same=()):
    rows = arena.leaderboard(*runs, same=same)["games"]["kuhn_poker"]
    return {row["agent"]: row["matches"] for row in rows}


def test_a_released_run_continues_on_a_server_that_has_moved(server, tmp_path, caplog):
    run = shutil.copytree(STORED / "stopped-tournament", tmp_path / "run")
    result = cli("tournament", "--out", run, "--agent", server.spec(), "--max-tokens", 10**6)
    assert (result.exit_code, len(server.requests)) == (0, 6)
    assert "model began at another address" in caplog.text
    assert cli("export", run).stdout == (STORED / "stopped-tournament.finished.jsonl").read_text()
    with_its_copy = arena.leaderboard(run, STORED / "stopped-tournament")
    assert with_its_copy["games"] == arena.leaderboard(run)["games"]
    assert cli("tournament", "--out", run, "--deals", 4, "--trust-all").exit_code == 0
    assert len(server.requests) > 6


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("openai:m,base_url=http://a:1,top_p=1", "openai:m,base_url=http://[::1]/v1,top_p=1", True),
        ({'openai:m,base_url="http://a/v1"': 1}, {"openai:m, base_url = https://b": 1}, True),
        ([{"model": "m", "base_url": "http://a"}], [{"model": "m"}], True),
        ("openai:m,base_url=http://a,top_p=1", "openai:m,base_url=http://a,top_p=0.5", False),
        ({"model": "m", "base_url": "http://a"}, {"model": "n", "base_url": "http://a"}, False),
    ],
)  # fmt: skip
def test_only_the_address_is_ignored(one, other, same):
    assert (without_addresses(one) == without_addresses(other)) == same


def test_a_colleagues_run_pools_when_the_user_says_so(server, tmp_path):
    mine, theirs, renamed = (tmp_path / name for name in ("mine", "theirs", "renamed"))
    server.respond = serving(model="small")
    arena.tournament("kuhn_poker", [server.spec(), "nash"], mine, deals=2)
    with MockServer(serving(model="large")) as other:
        arena.tournament("kuhn_poker", [other.spec(), "nash"], theirs, deals=3, seed=1)
    arena.tournament("kuhn_poker", {"lr=1": "random", "nash": "nash"}, renamed, deals=1, seed=2)
    assert matches_by_agent(mine, theirs) == {"model": 4, "model (2)": 6, "nash": 10}
    assert "only in their server's address" in arena.leaderboard(mine, theirs)["notes"][0]
    assert matches_by_agent(mine, theirs, same=["model"]) == {"model": 10, "nash": 10}
    chain = ["model (2)=lr=1", "model=model (2)"]
    assert matches_by_agent(mine, theirs, renamed, same=chain) == {"model": 12, "nash": 12}
    notes = json.loads(cli("leaderboard", mine, theirs, "--same", "model", "--json").stdout)[
        "notes"
    ]
    assert "counts as model, as you said" in notes[0]
    assert "more than one model ('small', 'large')" in notes[1]
    for claim, cause in (("modle", "Did you mean 'model'"), ("model=nash", "both agents of")):
        with pytest.raises(InputError, match=cause):
            arena.leaderboard(mine, theirs, same=[claim])


def test_each_reply_names_its_model_and_another_model_stops_the_run_once(server, tmp_path, caplog):
    def play(deals, **fields):
        server.respond = serving(**fields)
        arena.tournament("kuhn_poker", [server.spec(), "nash"], tmp_path, deals=deals)
        return [record.getMessage() for record in caplog.records]

    usage = {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 7}}
    assert play(2, model="m-1", system_fingerprint="fp", usage=usage) == []
    assert arena.leaderboard(tmp_path)["notes"] == []
    turn = export(tmp_path)[0]["turns"][0]
    assert (turn["model"], turn["fingerprint"], turn["reasoning_tokens"]) == ("m-1", "fp", 7)
    with pytest.raises(Stopped, match=r"model behind model has changed from 'm-1' to 'm-2\\x1b'"):
        play(4, model="m-2\x1b", system_fingerprint="fp")
    caplog.clear()  # It may have waited for replies under way.
    assert play(4, model="m-2\x1b", system_fingerprint="fp") == []
    assert "fingerprint behind model" in play(6, model="m-1", system_fingerprint="new")[0]
    assert len(arena.leaderboard(tmp_path)["notes"]) == 2


def test_each_member_of_a_panel_is_watched_by_itself(server, tmp_path, caplog):
    server.respond = lambda request: serving(model=request["model"])(request)
    for run, names in (("mine", "ab"), ("theirs", "cd")):
        members = "; ".join(server.spec(name=name) for name in names)
        panel = f"two=panel:vote,members=[{members}]"
        arena.tournament("kuhn_poker", [panel, "nash"], tmp_path / run, deals=1)
    assert caplog.records == []
    with arena.open_run(tmp_path / "mine") as run:
        served = {"two (member 1)": {"model": ["a"]}, "two (member 2)": {"model": ["b"]}}
        assert run.artefacts("served") == {0: served}
    runs = tmp_path / "mine", tmp_path / "theirs"
    assert "more than one" not in str(arena.leaderboard(*runs)["notes"])
    assert "more than one model ('a', 'c')" in str(arena.leaderboard(*runs, same="two")["notes"])


def test_odd_reports_of_a_model_are_bounded_or_left_out(tmp_path, caplog):
    def reply(decision):
        odd = Usage(1, 1, reasoning_tokens=-1, model=3, fingerprint=decision.match_id * 99)
        return Reply(decision.legal_moves[0], usage=odd)

    arena.tournament("kuhn_poker", [Bot(reply), "nash"], tmp_path, deals=10)
    with arena.open_run(tmp_path) as run:
        usage = next(run.matches()).turns[0].reply.usage
        assert len(run.artefacts("served")[0]["Bot"]["fingerprint"]) == 10
    assert (usage.reasoning_tokens, usage.model, len(usage.fingerprint)) == (None, None, 200)
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    ("usage", "count"),
    [
        ({"reasoning_tokens": 5, "completion_tokens_details": None}, 5),
        ({"completion_tokens_details": {"reasoning_tokens": 0}}, 0),
        ({"completion_tokens_details": {"reasoning_tokens": "many"}}, None),
        ("none", None),
    ],
)
def test_reasoning_tokens_are_read_where_servers_put_them(usage, count):
    assert reasoning_tokens(usage) == count
