"""The option `images`, for API models: what is sent, what is stored and what is refused."""

import asyncio
import base64
import json

import pytest

import agents
import arena
import games
import selfplay
from agents.registry import parse_spec
from arena.analysis.playback import play_back
from arena.viewer.markup import el
from arena.viewer.sent_picture import sent_picture
from games import InputError, Stopped
from games.pictures.png import opened
from tests.mock_server import completion, error, legal_move
from tests.support import KUHN, ROOT, Bot, cli, export, first_decision, self_play

PICTURED = f"py:{ROOT}/tests/games/pictured_game.py:Pictured"


def parts(request, kind):
    lists = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
    return [part[kind] for content in lists for part in content if part["type"] == kind]


def picture_in(request):
    (image,) = parts(request, "image_url")
    return base64.b64decode(image["url"].removeprefix("data:image/png;base64,"))


def legal_move_for_parts(request):
    if texts := parts(request, "text"):
        request = {"messages": [{"content": texts[0]}]}
    return legal_move(request)


@pytest.fixture
def server(server):
    server.respond = legal_move_for_parts
    return server


def shown(match, at, playback):
    """The addresses of the images in a replay's turn, and its notes."""
    nodes = el("", sent_picture(match, at, playback)).children
    notes = [node.children[0] for node in nodes if node.tag == "p"]
    return [node.attributes["src"] for node in nodes if node.tag == "img"], " ".join(notes)


@pytest.mark.parametrize("images", ["true", "only"])
def test_the_picture_goes_beside_the_text_or_in_its_place(server, images):
    arena.play("tic_tac_toe", [server.spec(), "minimax"])
    plain = server.requests[0]["messages"][0]["content"]
    server.requests.clear()
    match = arena.play("tic_tac_toe", [server.spec(f"images={images}"), "minimax"])
    first, request = first_decision("tic_tac_toe"), server.requests[0]
    assert picture_in(request) == first.picture
    position = first.text if images == "true" else "The picture shows the position as you know it."
    assert parts(request, "text") == [plain.replace(first.text, position)]
    assert set(request["messages"][0]) == {"role", "content"}
    assert match.turns[0].prompt == f"[picture]\n{parts(request, 'text')[0]}"
    assert len(set(map(picture_in, server.requests))) == len(server.requests) > 2


def test_what_a_seat_is_sent_depends_on_its_own_card_alone(server):
    server.respond = lambda request: completion("<answer>bet</answer>")
    model = agents.make(server.spec("images=only"))
    env, seeds = games.make("kuhn_poker"), {}
    for seed in range(14):
        env.reset(seed=seed)
        seeds[tuple(env.describe()["cards"])] = seed

    async def ask_in_turn():
        for seed in seeds.values():
            await model.act([first_decision("kuhn_poker", seed)])

    asyncio.run(ask_in_turn())
    sent = dict(zip(seeds, map(json.dumps, server.requests), strict=True))
    own_cards = {cards[0] for cards in sent}
    assert len(sent) > len(own_cards) == len(set(sent.values())) == 3
    assert len({(cards[0], request) for cards, request in sent.items()}) == 3


def test_a_retry_keeps_the_picture_and_chat_history_has_only_the_latest(server):
    def fails_first(request):
        is_retry = isinstance(request["messages"][-1]["content"], str)
        return legal_move(request) if is_retry else completion("Hmm.")

    server.respond = fails_first
    match = arena.play("tic_tac_toe", [server.spec("images=only,history=chat"), "minimax"])
    first, retry, second, *_ = map(picture_in, server.requests)
    assert (match.outcome, first) == ("finished", retry)
    assert second != first
    assert "You are X" not in json.dumps(server.requests)


def test_a_tools_result_is_followed_by_the_picture(server):
    def calls(request):
        move = f'{{"move": "{("a1", "a2", "a3")[len(server.requests) - 1]}"}}'
        return completion(None, tool_calls=[{"function": {"name": "play", "arguments": move}}])

    server.respond = calls
    spec = server.spec("images=true,history=chat,answer=tool")
    arena.play("tic_tac_toe", [spec, Bot(lambda decision: decision.legal_moves[-1])])
    *_, result, last = server.requests[1]["messages"]
    assert (result["role"], type(result["content"]), last["role"]) == ("tool", str, "user")
    assert picture_in(server.requests[1]) != picture_in(server.requests[0])


def test_planning_is_text_and_the_plan_stays_beside_the_picture(server):
    (match,) = self_play("tiny_hanabi,planning=1", agents.make(server.spec("images=only")))
    assert [bool(turn.reply.picture) for turn in match.turns] == [False, False, True, True]
    assert "round 1 of 1 of planning" in server.requests[0]["messages"][0]["content"]
    assert 'said: "Hello."' in parts(server.requests[2], "text")[0]
    assert shown(match, 2, play_back(match))[1] == ""


def test_experience_and_a_panels_discussion_stay_when_the_position_goes(server, tmp_path):
    arena.tournament("kuhn_poker", ["random", "other=random"], tmp_path / "past", deals=6)
    member = server.spec(f"images=only,experience={tmp_path / 'past'}")
    match = arena.play(
        "kuhn_poker", [f"panel:debate,members=[{member}],copies=2", "random"], seed=9
    )
    (last,) = parts(server.requests[3], "text")
    position = match.turns[0].observation
    assert f"> {position}" in last
    assert f"\n{position}" not in last
    assert "the present match:\n\nThe picture shows the position as you know it.\n\nA panel" in last
    assert "Weigh these answers" in last
    assert shown(match, 0, play_back(match))[0] == [
        parts(server.requests[3], "image_url")[0]["url"]
    ]


def test_a_drawn_picture_is_stored_as_a_digest_and_the_replay_shows_it(server, tmp_path):
    arena.tournament("leduc_poker", [server.spec("images=true"), "random"], tmp_path, deals=1)
    with arena.open_run(tmp_path) as run:
        match = next(match for match in run.matches() if match.seats[0] == "model")
    assert len(match.turns[0].reply.picture) == 16
    assert match.turns[0].reply.picture in json.dumps(export(tmp_path))
    (url,), note = shown(match, 0, play_back(match))
    assert (url in json.dumps(server.requests), note) == (True, "")
    assert shown(match, 1, play_back(match)) == ([], "")
    assert "not loaded" in shown(match, 0, None)[1]


def test_a_replay_never_takes_an_address_from_a_run():
    address = "http://127.0.0.1/picture.png"
    (match,) = self_play("kuhn_poker", Bot(lambda d: agents.Reply("bet", picture=address)))

    (url,), note = shown(match, 0, play_back(match))
    assert url.startswith("data:image/png")
    assert "not exactly" in note


def test_a_games_own_picture_is_sent_and_stored_whole(server):
    match = arena.play(PICTURED, [server.spec("images=true"), "random"])
    assert 5 <= opened(picture_in(server.requests[0])).width <= 12
    assert shown(match, 0, None) == ([parts(server.requests[0], "image_url")[0]["url"]], "")


@pytest.mark.parametrize(("shade", "asked_again"), [(0, 0), (9, 1)])
def test_a_resumed_run_reuses_a_reply_to_the_same_picture_only(
    server, tmp_path, monkeypatch, shade, asked_again
):
    def play(folder):
        players = [server.spec("images=only,concurrency=1"), "random"]
        arena.tournament(PICTURED, players, tmp_path / folder, deals=1)

    server.respond = lambda request: completion("<answer>take 1</answer>")
    play("unbroken")
    answer, needed = server.respond, len(server.requests)
    server.requests.clear()
    server.respond = lambda request: error(401) if server.requests[1:] else answer(request)
    with pytest.raises((InputError, Stopped)):
        play("run")
    server.requests.clear()
    server.respond = answer
    monkeypatch.setenv("STONE_SHADE", str(shade))
    play("run")
    assert len(server.requests) == needed - 1 + asked_again
    assert (export(tmp_path / "run") == export(tmp_path / "unbroken")) == (shade == 0)


def test_it_is_part_of_an_agents_identity():
    written = ("", ",images=false", ",images=True", ",images=only")
    plain, off, beside, only = (parse_spec(f"openai:m{option}").identity() for option in written)
    assert plain == off == {"kind": "openai", "model": "m"}
    assert (beside, only) == (plain | {"images": True}, plain | {"images": "only"})


@pytest.mark.parametrize(
    ("game", "option", "cause"),
    [
        ("pig", "images=true", "has no picture"),
        (f"{PICTURED},dtype=float", "images=true", "uint8"),
        ("tic_tac_toe", "images=both", "'only'"),
    ],
)
def test_bad_input_is_refused_before_any_request(server, tmp_path, game, option, cause):
    players = ("--agent", server.spec(option), "--agent", "random")
    result = cli("tournament", "--game", game, *players, "--out", tmp_path / "run")
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert (server.requests, list(tmp_path.iterdir())) == ([], [])


def test_an_agent_that_is_already_built_is_refused_too(server):
    with pytest.raises(InputError, match="has no picture"):
        arena.play("pig", [agents.make(server.spec("images=true")), "random"])
    assert server.requests == []


def test_training_takes_no_pictures(tmp_path):
    with pytest.raises(InputError, match="training reads text only"):
        selfplay.train(KUHN, tmp_path, images=True)
