import json
import signal
import subprocess
import time
from collections import defaultdict
from email.utils import formatdate
from itertools import count
from random import Random

import pytest

import arena
from agents import Reply, Usage
from agents.api.errors import retry_after
from agents.prompts.messages import estimate_tokens
from arena.engine.async_agents import AsyncAgents
from tests.mock_server import Response, completion, error, legal_move
from tests.support import (
    ALWAYS_BET,
    ARENA,
    Bot,
    cli,
    export,
    flags,
    wait_until,
)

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
    "abort": completion("<answer>bet</answer>", "abort"),
    "aborted": completion("I", "aborted"),
    "no resources": completion("", "insufficient_system_resource"),
    "credit in use": error(402, "Requests in flight hold your credit", Retry_After="0"),
    "shared cache full": error(500, "Context size has been exceeded."),
}
NO_TOKEN_COUNTS = [-1, "many", "7", float("nan"), float("inf"), None, True, 10**400, [3]]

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


def test_retry_after_is_obeyed_and_announced(server, monkeypatch, caplog):
    pauses = []

    async def rest(_, seconds):
        pauses.append(seconds)

    monkeypatch.setattr(AsyncAgents, "_rest", rest)
    server.respond = lambda r: (
        error(429, "Slow down", Retry_After="17") if len(server.requests) == 1 else legal_move(r)
    )
    arena.play("kuhn_poker", [server.spec(), "random"])
    assert pauses == [17]
    (notice,) = caplog.messages
    assert "Slow down" in notice
    assert "17 seconds" in notice
    assert 50 < retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) <= 100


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
    [
        error(401, "Incorrect key"),
        error(402, "No credit"),
        error(404, "No such model"),
        error(429, "insufficient_quota"),
    ],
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


@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 8 tokens",
        "The input token count (90) exceeds the maximum number of tokens allowed (8).",
        "the request exceeds the available context size",
    ],
)
def test_a_context_overflow_is_played_again_only_on_request(server, tmp_path, said):
    server.respond = lambda _: error(400, said)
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


def with_usage(response, usage):
    return Response({**response.body, "usage": usage})


def first_reply(server, options=""):
    return arena.play("kuhn_poker", [server.spec(options), "random"]).turns[0].attempts[0].reply


def test_a_reply_that_is_only_reasoning_points_at_the_reasoning_parser(server):
    server.respond = lambda _: completion(None, reasoning_content="<answer>bet</answer>")
    match = arena.play("kuhn_poker", [server.spec(), "random"])
    assert match.outcome == "forfeit"
    assert "reasoning parser" in match.reason


@pytest.mark.parametrize(
    "filtered",
    [
        completion("I will", "content_filter"),
        completion("<answer>bet</answer>", "content_filter: RECITATION"),
        Response({"choices": [{"finish_reason": "stop", "index": 0}]}),
        Response({"choices": [{"message": None}]}),
        error(400, "content_filter"),
    ],
)
def test_a_filtered_reply_voids_its_match_and_is_not_bought_again(server, filtered):
    server.respond = lambda _: filtered
    match = arena.play("kuhn_poker", [server.spec(), "random"])
    assert (match.outcome, match.fault, len(server.requests)) == ("void", "error", 1)
    assert match.reason.startswith("Filtered")


@pytest.mark.parametrize(
    ("response", "output_tokens"),
    [
        (error(400, "Could not finish the message because max_tokens or model output limit"), 50),
        (
            Response({"choices": [{"finish_reason": "length"}], "usage": {"completion_tokens": 9}}),
            9,
        ),
    ],
)
def test_a_cut_off_reply_without_any_text_costs_one_attempt(server, response, output_tokens):
    server.respond = lambda r: legal_move(r) if len(r["messages"]) > 1 else response
    match = arena.play("kuhn_poker", [server.spec("max_tokens=50"), "random"])
    cut, _ = (attempt.reply for attempt in match.turns[0].attempts)
    assert (match.outcome, cut.cut_off, cut.usage.output_tokens) == (
        "finished",
        True,
        output_tokens,
    )


def test_thinking_that_shows_only_in_the_total_counts_toward_the_budget(server, tmp_path):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1000}
    server.respond = lambda request: with_usage(legal_move(request), usage)
    field = [server.spec("concurrency=1,price_in=1,price_out=10"), "random"]
    standing = arena.tournament("kuhn_poker", field, tmp_path, deals=20, max_tokens=2000)
    assert (standing.tokens, len(server.requests)) == (2000, 2)
    assert standing.cost == pytest.approx(2 * (100 + 9000) / 1e6)


@pytest.mark.parametrize("reason", ["abort", "content_filter"])
def test_a_billed_failure_counts_toward_the_budget_and_is_no_reply(server, tmp_path, reason):
    def run(**limits):
        field = [server.spec("concurrency=1"), "random"]
        return arena.tournament("kuhn_poker", field, tmp_path, deals=5, **limits)

    server.respond = lambda _: completion("<answer>bet</answer>", reason)
    assert (run(max_tokens=330).tokens, len(server.requests)) == (330, 3)
    server.respond = legal_move
    standing = run(retry_void=True)
    assert (standing.outcomes, standing.tokens) == ({"finished": 10}, 110 * len(server.requests))
    with arena.open_run(tmp_path) as stored:
        assert {len(turn.attempts) for match in stored.matches() for turn in match.turns} == {1}


@pytest.mark.parametrize("count", NO_TOKEN_COUNTS, ids=lambda count: str(count)[:9])
def test_a_token_count_that_is_none_is_estimated(server, count):
    counts = dict.fromkeys(["prompt_tokens", "completion_tokens", "total_tokens"], count)
    for usage in (counts, count):
        server.respond = lambda request, usage=usage: with_usage(legal_move(request), usage)
        reply = first_reply(server, "price_in=1,price_out=1")
        estimate = estimate_tokens(reply.prompt), estimate_tokens(reply.text)
        assert (reply.usage.input_tokens, reply.usage.output_tokens) == estimate
        assert reply.usage.cost == pytest.approx(sum(estimate) / 1e6)
    own = Reply(text="I check", prompt="x" * 35, usage=Usage(count, count, float("nan")))
    match = arena.play("kuhn_poker", [Bot(lambda _: own), "random"])
    assert match.turns[0].reply.usage == Usage(10, 2, None)


def test_a_server_that_ignores_max_completion_tokens_is_sent_max_tokens(server, tmp_path, caplog):
    def respond(request):
        usage = {"prompt_tokens": 100, "completion_tokens": request.get("max_tokens", 5000)}
        return with_usage(legal_move(request), usage)

    server.respond = respond
    assert tournament(server, tmp_path, "max_completion_tokens=50").exit_code == 0
    turns = [t for m in export(tmp_path) for t in m["turns"] if m["seats"][t["seat"]] == "model"]
    assert {turn["output_tokens"] for turn in turns} == {50}
    assert "max_completion_tokens" not in server.requests[-1]
    assert ["ignores max_completion_tokens" in notice for notice in caplog.messages] == [True]


def test_a_server_that_obeys_max_completion_tokens_is_never_sent_max_tokens(server, tmp_path):
    assert tournament(server, tmp_path, "max_completion_tokens=10").exit_code == 0
    assert {tuple(request)[2:] for request in server.requests} == {("max_completion_tokens",)}


def test_too_long_a_wait_stops_the_run_and_it_continues_later(server, tmp_path):
    server.respond = lambda _: error(429, "Daily limit reached", Retry_After="86400")
    result = tournament(server, tmp_path, "concurrency=2", deals=20)
    assert (result.exit_code, export(tmp_path)) == (1, [])
    assert "Daily limit reached" in result.stderr
    assert "86400 seconds (24 hours)" in result.stderr
    assert len(server.requests) <= 2
    server.respond = legal_move
    assert tournament(server, tmp_path, deals=20).exit_code == 0


def test_short_waits_that_never_end_stop_the_run_too(server, tmp_path, monkeypatch):
    monkeypatch.setattr("arena.engine.async_agents._LONGEST_WAIT", 0.5)
    server.respond = lambda _: error(429, "Slow down", Retry_After="0.1")
    result = tournament(server, tmp_path, "concurrency=1,max_retries=1", deals=20)
    assert (result.exit_code, "again later" in result.stderr) == (1, True)
    assert len(server.requests) <= 6


def test_the_first_ctrl_c_says_what_it_waits_for_and_the_second_ends_it(server, tmp_path):
    server.respond = lambda request: legal_move(request, delay=120)
    entrants = flags("agent", server.spec("concurrency=2"), "random")
    with subprocess.Popen(
        [ARENA, "tournament", "--game", "kuhn_poker", *entrants, "--out", tmp_path],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: len(server.requests) == 2, process)
        process.send_signal(signal.SIGINT)
        assert "waiting for replies" in next(line for line in process.stderr if "Stop" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def test_a_dry_run_does_not_call_the_users_own_agent_free(server):
    def estimate(*entrants):
        entered = flags("agent", *entrants)
        return cli("tournament", "--game", "kuhn_poker", *entered, "--dry-run").stdout

    assert "no cost" in estimate("nash", "random")
    for other in ("random", server.spec("price_in=1,price_out=1")):
        assert "cost of always_bet is unknown" in (printed := estimate(ALWAYS_BET, other))
        assert "no cost" not in printed
    evolve = ["--game", "kuhn_poker", "--agent", server.spec(), "--opponent", ALWAYS_BET]
    assert "is unknown" in cli("evolve", *evolve, "--dry-run", command="selfplay").stdout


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
    turns = defaultdict(count)

    def alternate(request):
        prompt = request["messages"][0]["content"]
        moves = prompt.split("Legal moves: ")[1].split("\n")[0]
        return completion(moves.split(", ")[next(turns[prompt]) % 2])

    server.respond = alternate
    found = json.loads(
        cli("exploitability", "kuhn_poker", server.spec(), "--samples", 40, "--json").stdout
    )
    assert len(server.requests) == 12 * 40
    assert found["interval"][0] < 0.458333 < found["interval"][1] < found["interval"][0] + 0.5
    assert (
        "biased upward" in cli("exploitability", "kuhn_poker", server.spec(), "--samples", 2).stdout
    )
