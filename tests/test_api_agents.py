import json
import os
import subprocess
import sys
import time
from email.utils import formatdate
from itertools import count
from pathlib import Path
from random import Random

import pytest

import arena
from agents.api_client import _retry_after
from arena.remote import RemoteAgents
from tests.mock_server import Response, completion, error, legal_move
from tests.support import cli, export, flags, free_port, wait_until_served

KEY = "sk-test-0123456789abcdef"
FAULTS = {
    "429": error(429),
    "500": error(500),
    "503": Response(b"<html>Bad gateway</html>", 503),
    "dropped": Response(drop=True),
    "no choices": Response({"choices": []}),
    "an error in a 200": Response({"error": {"message": "upstream"}}),
    "not JSON": Response(b"{oops"),
    "broken off": completion("<answer>bet</answer>", "error"),
}

pytestmark = pytest.mark.usefixtures("short_pauses")


def tournament(server, out, options="", *more, game="kuhn_poker", deals=3):
    entrants = flags("agent", server.spec(options), "random")
    return cli("tournament", "--game", game, *entrants, "--deals", deals, "--out", out, *more)


def test_the_request_and_the_record(server, tmp_path):
    (prompt := tmp_path / "my prompt.txt").write_bytes("\ufeffSé breve.\r\n".encode())
    server.respond = lambda _: completion("<answer>check</answer>", reasoning_content="Hm.")
    options = (
        f'temperature=0.7,max_tokens=50,reasoning_effort=low,extra={{"top_k": 5, "seed": 1}},'
        f"context={prompt},price_in=2,price_out=10"
    )
    reply = arena.play("kuhn_poker", [server.spec(options), "nash"]).turns[0].reply
    sent = dict(server.requests[0])
    system, user = sent.pop("messages")
    assert sent == {
        "model": "model",
        "temperature": 0.7,
        "max_tokens": 50,
        "reasoning_effort": "low",
        "top_k": 5,
        "seed": 1,
    }
    assert system == {"role": "system", "content": "Sé breve."}
    assert user["content"] in reply.prompt
    assert (reply.reasoning, reply.usage.input_tokens, reply.usage.output_tokens) == (
        "Hm.",
        100,
        10,
    )
    assert reply.usage.cost == pytest.approx(0.0003)
    assert reply.usage.seconds > 0


@pytest.mark.parametrize("fault", [*FAULTS, "time-out"])
def test_a_fault_is_retried_and_costs_no_attempt(server, fault):
    failure = FAULTS.get(fault) or completion("late", delay=2)
    server.respond = lambda request: failure if len(server.requests) == 1 else legal_move(request)
    match = arena.play("kuhn_poker", [server.spec("timeout=1"), "random"])
    assert (match.outcome, len(match.turns[0].attempts)) == ("finished", 1)
    assert server.requests[0] == server.requests[1]


def test_retry_after_is_obeyed(server, monkeypatch):
    pauses = []

    async def rest(_, seconds):
        pauses.append(seconds)

    monkeypatch.setattr(RemoteAgents, "_rest", rest)
    server.respond = lambda r: (
        error(429, Retry_After="17") if len(server.requests) == 1 else legal_move(r)
    )
    arena.play("kuhn_poker", [server.spec(), "random"])
    assert pauses == [17]
    assert 50 < _retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) <= 100


def test_with_30_percent_failing_every_match_finishes_as_it_would_have(server, tmp_path):
    assert tournament(server, tmp_path / "calm", deals=60).exit_code == 0
    calm_requests, rng = len(server.requests), Random(0)
    server.respond = lambda r: (
        rng.choice(list(FAULTS.values())) if rng.random() < 0.3 else legal_move(r)
    )
    assert tournament(server, tmp_path / "stormy", "max_retries=12", deals=60).exit_code == 0
    assert len(server.requests) > 2.2 * calm_requests
    assert export(tmp_path / "stormy") == export(tmp_path / "calm")


def test_a_lasting_fault_voids_and_resume_plays_again(server, tmp_path):
    server.respond = lambda _: error(500, "on fire")
    result = tournament(server, tmp_path, "concurrency=1,max_retries=3", deals=5)
    assert result.exit_code == 1
    assert "on fire" in result.stderr
    assert len(server.requests) == 4 + 9, "a server that is down gets one try for each other match"
    assert {(m["outcome"], m["fault"]) for m in export(tmp_path)} == {("void", "server")}
    assert arena.leaderboard(tmp_path)["games"] == {"kuhn_poker": []}
    server.respond = legal_move
    assert tournament(server, tmp_path, deals=5).exit_code == 0
    assert [match["outcome"] for match in export(tmp_path)] == ["finished"] * 10


@pytest.mark.parametrize(
    "refusal",
    [error(401, "Incorrect key"), error(404, "No such model"), error(429, "insufficient_quota")],
)
def test_a_wrong_key_or_model_stops_at_once(server, tmp_path, refusal):
    server.respond = lambda _: refusal
    result = tournament(server, tmp_path, "concurrency=2", deals=50)
    assert result.exit_code == 2
    assert refusal.body["error"]["message"] in result.stderr
    assert len(server.requests) <= 2
    assert export(tmp_path) == []
    server.respond = legal_move
    assert tournament(server, tmp_path, "temperature=1").exit_code == 0, "it may be corrected"


def test_a_context_overflow_is_played_again_only_on_request(server, tmp_path):
    server.respond = lambda _: error(400, "This model's maximum context length is 8 tokens")
    assert tournament(server, tmp_path).exit_code == 1
    assert {match["fault"] for match in export(tmp_path)} == {"context"}
    server.respond = legal_move
    assert tournament(server, tmp_path).exit_code == 1
    assert len(server.requests) == 6
    assert tournament(server, tmp_path, "", "--retry-void").exit_code == 0


@pytest.mark.parametrize(
    "first",
    [
        completion(None, reasoning="<answer>bet</answer>"),
        completion("<answer>bet</answer>", "length"),
        completion("\ud800"),
    ],
)
def test_an_unusable_reply_is_stored_and_asked_for_again(server, first):
    server.respond = lambda r: legal_move(r) if len(r["messages"]) > 1 else first
    turn = arena.play("kuhn_poker", [server.spec(), "random"]).turns[0]
    assert len(turn.attempts) == 2
    assert turn.attempts[0].problem in server.requests[1]["messages"][-1]["content"]


def test_the_concurrency_limit_is_used_and_kept(server, tmp_path):
    server.respond = lambda request: legal_move(request, delay=0.2)
    tournament(server, tmp_path, "concurrency=5", deals=6)
    assert server.most_active == 5


@pytest.mark.parametrize("limit", [("--max-cost", 20 * 0.00011), ("--max-tokens", 20 * 110)])
def test_a_budget_stops_cleanly_and_nothing_is_bought_twice(server, tmp_path, limit):
    def run(out, *more):
        options = "price_in=1,price_out=1,concurrency=3"
        return tournament(server, tmp_path / out, options, *more, game="tic_tac_toe", deals=10)

    result = run("run", *limit)
    assert result.exit_code == 1
    assert "budget is spent" in result.stderr
    assert 20 <= (bought := len(server.requests)) <= 20 + 3
    assert export(tmp_path / "run"), "a budget buys whole matches"
    assert run("run", *limit).exit_code == 1
    assert len(server.requests) == bought, "unfinished matches count toward it"
    assert run("run").exit_code == 0
    total = len(server.requests)
    run("unbroken")
    assert len(server.requests) == 2 * total
    assert export(tmp_path / "run") == export(tmp_path / "unbroken")


def test_a_new_schedule_and_new_prices_take_over_what_was_bought(server, tmp_path):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path, deals=20)
    field = [server.spec(), "nash", "random"]
    arena.tournament("kuhn_poker", field, tmp_path, deals=20, schedule="field", max_tokens=2000)
    field[0] = server.spec("price_in=1000,price_out=1000")
    standing = arena.tournament("kuhn_poker", field, tmp_path, deals=20)
    assert standing.cost == pytest.approx(0.11 * len(server.requests))
    assert {row["matches"] for row in arena.leaderboard(tmp_path)["games"]["kuhn_poker"]} == {80}


def test_a_cost_limit_needs_prices(server, tmp_path):
    result = tournament(server, tmp_path / "run", "", "--max-cost", 1)
    assert (result.exit_code, server.requests) == (2, [])
    assert "price_in" in result.stderr


def test_a_dry_run_estimates_and_sends_nothing(server, tmp_path):
    options = "price_in=1,price_out=1,max_tokens=100,temperature=0"
    entrants = flags("agent", server.spec(options), server.spec(options, "twin"))
    result = cli(
        "tournament",
        "--game",
        "stag_hunt",
        *entrants,
        "--deals",
        5,
        "--dry-run",
        "--out",
        tmp_path / "run",
    )
    assert "10 matches" in result.stdout
    assert "repeat one match" in result.stdout
    row = next(line.split() for line in result.stdout.splitlines() if line.startswith("twin"))
    assert (row[1], row[3]) == ("100", "10,000")
    assert server.requests == []
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "echo", [error(401, f"Bad key {KEY}"), error(500, KEY), completion(f"{KEY} [check]")]
)
def test_a_key_reaches_the_server_and_nothing_else(server, tmp_path, monkeypatch, echo):
    monkeypatch.setenv("MY_KEY", KEY)
    server.respond = lambda _: echo
    result = tournament(server, tmp_path, "api_key_env=MY_KEY,max_retries=0")
    assert server.keys == {f"Bearer {KEY}"}
    assert KEY not in result.output + json.dumps(export(tmp_path))
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    "options", [f"api_key={KEY}", f"api_key_env={KEY}", "", f'extra={{"a":"{KEY}"']
)
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(server, options):
    spec = server.spec(options) if options else server.spec().replace("//", f"//me:{KEY}@")
    result = cli("play", "kuhn_poker", spec, "random")
    assert result.exit_code == 2
    assert KEY not in result.output


def test_exploitability_is_sampled_with_an_interval(server):
    turn = count()

    def alternate(request):
        moves = request["messages"][0]["content"].split("Legal moves: ")[1].split("\n")[0]
        return completion(moves.split(", ")[next(turn) % 2])

    server.respond = alternate
    found = json.loads(
        cli("exploitability", "kuhn_poker", server.spec(), "--samples", 40, "--json").stdout
    )
    assert len(server.requests) == 12 * 40
    assert found["interval"][0] < 0.458333 < found["interval"][1] < found["interval"][0] + 0.5
    server.respond = lambda r: alternate(r) if next(turn) % 7 else error(400, "content_filter")
    assert arena.exploitability("kuhn_poker", server.spec(), samples=10, seed=-1).failures > 0
    assert (
        "biased upward" in cli("exploitability", "kuhn_poker", server.spec(), "--samples", 2).stdout
    )


def test_a_tournament_against_transformers_serve(real_model, tmp_path):
    port = free_port()
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        real_model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--dtype",
        "float32",
    ]
    with subprocess.Popen(command, env={**os.environ, "HF_HUB_OFFLINE": "1"}) as serving:
        try:
            wait_until_served(f"http://127.0.0.1:{port}/health", serving)
            spec = f"smol=openai:{real_model},base_url=http://127.0.0.1:{port}/v1,max_tokens=12,concurrency=1"
            standing = arena.tournament("kuhn_poker", [spec, "random"], tmp_path, deals=1)
        finally:
            serving.kill()
    assert standing.complete
    turns = [t for m in export(tmp_path) for t in m["turns"] if m["seats"][t["seat"]] == "smol"]
    assert len(turns) >= 2
    assert all(
        t["reply"] and t["input_tokens"] > 100 and 0 < t["output_tokens"] <= 12 for t in turns
    )
