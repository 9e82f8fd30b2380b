"""What servers are sent, how much of their answers is read, and what their quirks lead to."""

import asyncio
import gzip
import json
from dataclasses import replace

import pytest

import agents
import arena
from agents import Attempt, Reply, ServerFault
from agents.prompts.messages import estimate_tokens
from arena.engine.async_agents import AsyncAgents
from arena.engine.referee import Limits
from games import InputError, Stopped
from selfplay.distributed.vllm_client import Client
from tests.mock_server import MockServer, Response, completion, error, legal_move
from tests.support import cli, export, first_decision, free_port, self_play

ENVIRONMENT = {
    "OPENAI_API_KEY": "private-key",
    "OPENAI_ORG_ID": "private-org",
    "OPENAI_PROJECT_ID": "private-project",
    "OPENAI_CUSTOM_HEADERS": "Authorization: Bearer private-other\nX-Team: private-team",
    "MY_KEY": "the-named-key",
}
DEEP = "[" * 5000 + "]" * 5000

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture
def secrets(monkeypatch):
    for variable, value in ENVIRONMENT.items():
        monkeypatch.setenv(variable, value)


def address(server):
    return f"http://127.0.0.1:{server.server_port}"


def play(server, options=""):
    return arena.play("kuhn_poker", [server.spec(options), "random"])


def tournament(server, out, options="concurrency=1", **settings):
    field = [server.spec(options), "random"]
    return arena.tournament("kuhn_poker", field, out, deals=3, **settings)


def post_to_vllm(server):
    async def post(client):
        try:
            return await client.post("/v1/completions", prompt=[1])
        finally:
            await client.close()

    return asyncio.run(post(Client(address(server))))


@pytest.mark.parametrize(
    ("options", "key"), [("", "none"), ("api_key_env=MY_KEY", "the-named-key")]
)
def test_another_server_gets_only_the_key_that_is_named(server, secrets, monkeypatch, options, key):
    play(server, options)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{address(server)}/v1")
    agent = agents.make(f"openai:m,{options}".rstrip(","))
    assert agent.connection.url.startswith(address(server))
    self_play("kuhn_poker", agent)
    assert server.keys == {f"Bearer {key}"}
    assert "private" not in "".join(server.headers)


def test_a_vllm_server_gets_only_its_own_key(server, secrets, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "for-vllm")
    server.respond = lambda _: Response({"ok": True})
    assert post_to_vllm(server) == {"ok": True}
    assert server.keys == {"Bearer for-vllm"}
    assert "private" not in server.headers[0]


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ("temperature=1", {"key", "org", "project", "team"}),
        ("base_url=https://eu.api.openai.com/v1", {"key", "org", "project", "team"}),
        ("api_key_env=MY_KEY", {"org", "project", "team"}),
        ("base_url=https://models.invalid/v1,api_key_env=OPENAI_API_KEY", {"key"}),
        ("base_url=https://api.openai.com.invalid/v1", set()),
        ("base_url=http://api.openai.com/v1", set()),
    ],
)
def test_openais_variables_are_for_openai_alone(secrets, options, sent):
    """The agent is only built, so nothing is sent."""
    headers = agents.make(f"openai:m,{options}").connection.http.headers.values()
    assert {value.partition("private-")[2] for value in headers if "private" in value} == sent


def test_a_redirect_is_followed_without_the_key(server, secrets):
    with MockServer() as other:
        server.respond = lambda _: Response({}, 307, {"Location": address(other)})
        assert play(server, "api_key_env=MY_KEY").outcome == "finished"
    assert other.keys == {None}


def test_a_server_that_wants_a_key_leads_to_the_option(server, secrets):
    server.respond = lambda _: error(401, "No auth credentials found")
    with pytest.raises(InputError, match="api_key_env"):
        play(server)


@pytest.mark.parametrize(
    "response",
    [
        Response(b"{", endless=True),
        Response(b"{", 500, endless=True),
        Response(gzip.compress(b" " * 40_000_000, 1), headers={"Content-Encoding": "gzip"}),
    ],
    ids=["endless", "an endless error", "compressed"],
)
def test_reading_ends_at_the_limit(server, response):
    server.respond = lambda _: response
    match = play(server, "max_retries=0")
    assert (match.fault, "limit of 8 MiB" in match.reason) == ("server", True)
    with pytest.raises(ServerFault, match="limit of 32 MiB"):
        post_to_vllm(server)


@pytest.mark.parametrize("levels", [101, 5000])
def test_deep_json_is_refused_by_name(server, levels):
    deep = "[" * levels + "]" * levels
    with pytest.raises(InputError, match="an option is nested more than 50"):
        agents.make(server.spec(f'extra={{"a":{deep}}}'))
    server.respond = lambda _: Response(deep.encode())
    assert "nested more than 100" in play(server, "max_retries=0").reason
    with pytest.raises(ServerFault, match="nested more than 100"):
        post_to_vllm(server)


def test_a_model_cannot_void_its_match_with_deep_arguments(server):
    call = {"function": {"name": "play", "arguments": f'{{"move":{DEEP}}}'}}
    server.respond = lambda _: completion(None, tool_calls=[call])
    assert play(server, "answer=tool").outcome == "forfeit"


@pytest.mark.parametrize(
    "lost",
    [completion("late", delay=1), Response(drop=True), Response(b"{oops"), error(504)],
    ids=["time-out", "dropped", "not JSON", "gateway time-out"],
)
@pytest.mark.parametrize("limit", ["max_tokens=500", 'extra={"max_tokens":500}'])
def test_a_lost_response_counts_toward_the_budget(server, tmp_path, lost, limit):
    server.respond = lambda _: lost
    options = f"{limit},timeout=0.2,concurrency=1,price_in=0,price_out=1000"
    assert tournament(server, tmp_path, options, max_cost=1).cost == pytest.approx(1)
    assert len(server.requests) <= 2


def test_a_request_that_reached_no_server_costs_nothing(tmp_path):
    spec = f"openai:m,base_url=http://127.0.0.1:{free_port()},max_retries=0"
    standing = arena.tournament("kuhn_poker", [spec, "random"], tmp_path, deals=1)
    assert (standing.outcomes, standing.tokens) == ({"void": 2}, 0)


def over_quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProject"}]}]
    said = {"code": 429, "message": "You exceeded your current quota. " * 20}
    return Response([{"error": {**said, "details": [*details, {"retryDelay": "34s"}]}}], 429)


def within(code, message):
    return {"error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    ("response", "raised", "said"),
    [
        (over_quota("Day"), Stopped, "quota for the day"),
        (error(429, "Rate limit exceeded: free-models-per-day"), Stopped, "quota for the day"),
        (Response(within(402, "Insufficient credits")), InputError, "Insufficient credits"),
        (Response(within(403, "Key limit exceeded")), InputError, "Key limit exceeded"),
        (
            Response({"choices": [{"finish_reason": "error", **within(402, "No credit")}]}),
            InputError,
            "No credit",
        ),
        (
            error(400, "max_tokens=4000 cannot be greater than max_model_len=max_total_tokens=999"),
            InputError,
            "Lower max_tokens",
        ),
        (error(400, "This model's maximum context length is 4096 tokens"), InputError, "Lower max"),
    ],
)
def test_what_would_void_every_match_stops_the_run(server, tmp_path, response, raised, said):
    server.respond = lambda _: response
    with pytest.raises(raised, match=said):
        tournament(server, tmp_path, "concurrency=1,max_tokens=4000")
    assert (len(server.requests), export(tmp_path)) == (1, [])
    server.respond = legal_move
    assert tournament(server, tmp_path, "max_tokens=100").complete


def test_a_quota_that_outlasts_the_retries_stops_the_run(server, tmp_path):
    server.respond = lambda _: error(429, "Resource has been exhausted")
    with pytest.raises(Stopped, match="quota stays used up"):
        tournament(server, tmp_path, "concurrency=1,max_retries=2")
    assert (len(server.requests), export(tmp_path)) == (3, [])


def test_a_quota_for_the_minute_is_waited_for(server, monkeypatch):
    async def rest(_, seconds):
        pauses.append(seconds)

    pauses = []
    monkeypatch.setattr(AsyncAgents, "_rest", rest)
    server.respond = lambda r: legal_move(r) if pauses else over_quota("Minute")
    assert (play(server).outcome, pauses) == ("finished", [34])


@pytest.mark.parametrize(
    ("response", "fault"),
    [
        (Response(within(403, "The model requires moderation, and flagged it")), "error"),
        (error(400, "This model's maximum context length is 4096 tokens"), "context"),
    ],
)
def test_what_is_wrong_with_one_prompt_voids_only_its_match(server, response, fault):
    server.respond = lambda _: response
    assert play(server, "max_tokens=100").fault == fault


def ollama(context, fingerprint="fp_ollama"):
    """Drops the oldest messages but the system's, and then tokens."""

    def respond(request):
        def tokens():
            return sum(estimate_tokens(message["content"]) for message in system + rest)

        system = [message for message in request["messages"] if message["role"] == "system"]
        rest = request["messages"][len(system) :]
        while tokens() > context and len(rest) > 1:
            rest = rest[1:]
        usage = {"prompt_tokens": min(tokens(), context), "completion_tokens": 1}
        return Response(
            {**legal_move(request).body, "usage": usage, "system_fingerprint": fingerprint}
        )

    return respond


@pytest.mark.parametrize(
    ("words", "fingerprint"), [(300, "fp_ollama"), (2000, "fp_ollama"), (2000, None)]
)
def test_a_prompt_that_the_server_cut_is_not_played_on(server, tmp_path, words, fingerprint):
    options = f"concurrency=1,system={'word ' * words}"
    server.respond = ollama(512, fingerprint)
    standing = tournament(server, tmp_path, options)
    assert {match["fault"] for match in export(tmp_path)} == {"context"}
    assert "cut the prompt to 512 tokens" in standing.first_void
    assert standing.tokens == 513 * len(server.requests)
    server.respond = ollama(4096, fingerprint)
    assert tournament(server, tmp_path, options, retry_void=True).complete


def test_a_chat_is_void_at_the_first_message_that_ollama_drops(server):
    def chat(context):
        server.respond = ollama(context)
        return arena.play("rock_paper_scissors", [server.spec("history=chat"), "random"])

    whole = chat(10**6)
    sizes = [sum(estimate_tokens(m["content"]) for m in t.reply.messages) for t in whole.turns[::2]]
    cut = chat(sizes[5] - 1)
    assert (whole.outcome, cut.fault, len(cut.turns)) == ("finished", "context", 2 * 5)


def test_few_of_ollamas_prompts_are_sent_twice(server):
    server.respond = ollama(4096)
    self_play("kuhn_poker", agents.make(server.spec("concurrency=1")), deals=20)
    assert 0 < sum("max_tokens" in request for request in server.requests) <= 6


def thinker(server, field):
    """Calls the tool, with an illegal move at each first try, and wants `field` back."""

    def respond(request):
        earlier = [message for message in request["messages"] if message["role"] == "assistant"]
        if field == "extra_content":
            if not all(field in call for m in earlier for call in m.get("tool_calls", [])):
                return error(400, "Function call is missing a thought_signature in functionCall")
        elif not all(field in message for message in earlier):
            return error(400, "The `reasoning_content` in the thinking mode must be passed back")
        legal = request["tools"][0]["function"]["parameters"]["properties"]["move"]["enum"][0]
        is_retry = "not exactly one" in request["messages"][-1]["content"]
        arguments = json.dumps({"move": legal if is_retry else "dance"})
        call = {"id": "1", "function": {"name": "play", "arguments": arguments}}
        own = {field: f"thought {len(server.requests)}"}
        if field == "extra_content":
            return completion(None, tool_calls=[call | own])
        return completion(None, tool_calls=[call], **own)

    return respond


def passed_back(request, field):
    earlier = [message for message in request["messages"] if message["role"] == "assistant"]
    return [(message | message["tool_calls"][0]).get(field) for message in earlier]


@pytest.mark.parametrize("field", ["extra_content", "reasoning_content", "reasoning_details"])
def test_each_reply_goes_back_with_its_own_thoughts_also_after_a_stop(server, tmp_path, field):
    def run(**limits):
        field = [server.spec("answer=tool,history=chat,concurrency=1"), "random"]
        return arena.tournament("stag_hunt", field, tmp_path, deals=1, max_turns=6, **limits)

    server.respond = thinker(server, field)
    assert not run(max_tokens=3 * 110).complete
    assert (run().outcomes, len(server.requests)) == ({"truncated": 2}, 12)
    chats = [passed_back(request, field) for request in server.requests]
    numbers = [int(t.split()[1]) for chat in chats if len(chat) == 5 for t in chat]
    assert len(set(numbers)) == 10
    for chat in filter(None, chats):
        assert chats[int(chat[-1].split()[1]) - 1] == chat[:-1]
    assert "thought" not in json.dumps(server.requests[0])


@pytest.mark.parametrize("field", ["extra_content", "reasoning_content"])
def test_a_shortened_turn_and_an_older_runs_reply_get_stand_ins(server, field):
    server.respond = thinker(server, field)
    agent = agents.make(server.spec("answer=tool,history=chat,history_tokens=150"))
    (match,) = self_play("stag_hunt", agent, limits=Limits(max_turns=8))
    assert (match.outcome, len(server.requests)) == ("truncated", 16)
    refused = match.turns[0].attempts[0]
    older = Attempt(Reply(text=refused.reply.text), refused.problem)
    decision = replace(first_decision("stag_hunt"), refused=(older,))
    (reply,) = asyncio.run(agents.make(server.spec("answer=tool")).act([decision]))
    assert reply.move in decision.legal_moves


def test_a_reasoning_model_gets_the_reflectors_limit_under_its_other_name(server, tmp_path):
    refusal = error(
        400,
        "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead.",
    )
    server.respond = lambda request: refusal if "max_tokens" in request else legal_move(request)
    sizes = ["--generations", 1, "--population", 3, "--deals", 1, "--final-deals", 1]
    given = ["--game", "kuhn_poker", "--agent", server.spec("concurrency=1"), "--out", tmp_path]
    result = cli("evolve", *given, *sizes, "--reflector-tokens", 64, command="selfplay")
    assert result.exit_code == 0
    assert sum("max_tokens" in request for request in server.requests) == 1
    assert sum(request.get("max_completion_tokens") == 64 for request in server.requests) > 2
