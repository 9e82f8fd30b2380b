"""Panels: how they decide, what they cost, and that a stopped run ends like an unbroken one."""

import json
import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agents
import arena
import games
import selfplay
from agents import Reply, Usage
from agents.panels import record
from agents.panels.discussion import Discussion, Opinion
from agents.prompts.messages import estimate_tokens
from agents.registry import parse_spec
from arena.engine.referee import Limits
from arena.engine.runner import play_matches
from arena.jobs import schedule
from arena.tournaments.forecast import forecast
from arena.tournaments.plan import make_plan
from arena.viewer import turns
from arena.viewer.place import Place
from games import InputError
from tests import coachable_model
from tests.mock_server import completion, legal_move
from tests.prompted_model import obedient
from tests.support import Bot, cli, export, self_play

PRICED = "price_in=1000,price_out=2000"
VOTE = parse_spec("panel:vote,members=[openai:m],copies=2").settings


def panel(method, *members, options=""):
    return f"panel=panel:{method},members=[{'; '.join(members)}]" + (options and f",{options}")


def first_turn(server, method, options="", **replies):
    """The first turn of Kuhn poker by a panel of models that each give these replies in order."""
    left = {name: iter(texts) for name, texts in replies.items()}
    server.respond = lambda request: completion(next(left[request["model"]]))
    spec = panel(method, *(server.spec(name=name) for name in replies), options=options)
    (match,) = self_play("kuhn_poker", agents.make(spec), limits=Limits(max_turns=1))
    return match, match.turns[0]


def asked(server):
    return [request["messages"][-1]["content"] for request in server.requests]


def test_a_vote_plays_the_majoritys_move_and_asks_each_member_as_if_it_were_alone(server):
    _, turn = first_turn(server, "vote", a=["check"], b=["bet"], c=["no idea"], d=["bet"])
    assert (turn.move, turn.reply.usage.input_tokens) == ("bet", 400)
    assert "With 2 of 3 valid votes: play bet" in turn.reply.reasoning
    server.respond = legal_move
    self_play("kuhn_poker", agents.make(server.spec()), limits=Limits(max_turns=1))
    assert len(set(asked(server))) == 1


def test_a_debate_shows_the_last_round_without_its_thinking_and_counts_the_last_answers(server):
    first = "<think>Private.</think>Bold. <answer>bet</answer><notes>Private.</notes>"
    _, turn = first_turn(
        server, "debate", "rounds=2",
        a=[first, "Meek. <answer>check</answer>", "no idea"], b=["bet", "bet", "check"],
        c=["bet"] * 3,
    )  # fmt: skip
    assert turn.move == "check"  # The first member's last valid answer stands.
    seen = [("Bold." in text, "Meek." in text) for text in asked(server)]
    assert seen == [(False, False)] * 3 + [(True, False)] * 3 + [(False, True)] * 3
    assert "Private" not in json.dumps(server.requests)


@pytest.mark.parametrize(("ruling", "move"), [("check", "check"), ("no idea", "bet")])
def test_the_chair_of_a_review_decides_or_else_the_others_vote(server, ruling, move):
    author = [f"Draft {n}. <answer>bet</answer>" for n in (1, 2)]
    critic = [f"Review {n}. <answer>bet</answer>" for n in (1, 2)]
    _, turn = first_turn(server, "review", "rounds=2", author=author, critic=critic, chair=[ruling])
    assert turn.move == move
    assert [re.findall(r"(?:Draft|Review) \d", text) for text in asked(server)] == [
        [],
        ["Draft 1"],
        ["Draft 1", "Review 1"],
        ["Draft 2"],
        ["Draft 2", "Review 2"],
    ]


def test_a_panel_without_a_valid_answer_is_asked_again_and_then_forfeits(server):
    match, turn = first_turn(server, "vote", a=["<answer>cheat</answer>"] * 2, b=["", ""])
    assert (match.outcome, len(turn.attempts)) == ("forfeit", 2)
    assert "No single legal move" in match.reason
    assert ["'cheat' is not" in text for text in asked(server)] == [False, False, True, False]


def test_members_are_told_when_the_game_refuses_the_panels_text(server):
    clues = iter(["too many words here"] * 2 + ["shiny 2"] * 2)
    server.respond = lambda request: completion(f"<answer>{next(clues)}</answer>")
    agent = agents.make(panel("vote", server.spec(), options="copies=2"))
    (match,) = self_play("word_clues", agent, limits=Limits(max_turns=1))
    assert match.turns[0].move == "shiny 2"
    assert ["panel's answer was refused" in text for text in asked(server)] == [0, 0, 1, 1]


def test_an_outvoted_members_chat_shows_the_move_that_was_played(server):
    moves = {"one": "defect", "many": "cooperate"}
    server.respond = lambda r: completion(f"Why. <say></say><answer>{moves[r['model']]}</answer>")
    one, many = (server.spec("history=chat", name) for name in moves)
    self_play("prisoners_dilemma", agents.make(panel("vote", one, many, many)), 1, Limits(1, 3))
    recalled = {r["model"]: r["messages"][1]["content"] for r in server.requests[6:]}
    assert all("cooperate" in reply for reply in recalled.values())
    assert ["Why." in recalled[name] for name in moves] == [False, True]


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=2, max_size=9), st.integers())
def test_a_vote_is_won_by_a_move_with_the_most_valid_votes(moves, seed):
    discussion = Discussion(VOTE.model_copy(update={"copies": len(moves)}))
    discussion.opinions += [Opinion(Reply(m), m, problem=None if m else "No.") for m in moves]
    won = discussion.reply(Random(seed)).move
    most = max(map(moves.count, "abc"))
    assert (won is not None and moves.count(won) == most) if most else won is None


def test_a_tie_is_drawn_evenly():
    discussion = Discussion(VOTE)
    discussion.opinions += [Opinion(Reply(move), move) for move in "ab"]
    assert 75 < sum(discussion.reply(Random(seed)).move == "a" for seed in range(200)) < 125


def test_the_members_reasoning_tokens_add_up():
    discussion = Discussion(VOTE)
    used = [Usage(1, 9, reasoning_tokens=count) for count in (3, 4)]
    discussion.opinions += [Opinion(Reply("a", usage=usage), "a") for usage in used]
    assert discussion.reply(Random(0)).usage == Usage(2, 18, reasoning_tokens=7)


def test_a_budget_counts_every_member_and_no_reply_is_bought_twice(server, tmp_path):
    server.respond = obedient
    cheap = server.spec("price_in=1,price_out=2,history=notes,concurrency=1", "cheap")
    dear = server.spec(f"{PRICED},history=chat,concurrency=1", "dear")
    job = "kuhn_poker", [panel("debate", cheap, dear), "random"]
    whole = arena.tournament(*job, tmp_path / "whole", deals=4)
    unbroken, server.requests = server.requests, []
    assert whole.tokens == 110 * len(unbroken)
    assert whole.cost == pytest.approx(len(unbroken) / 2 * (0.12 + 0.00012))
    recorded = [
        a for m in export(tmp_path / "whole") for t in m["turns"] for a in (t, *t["refused"])
    ]
    assert sum(attempt["cost"] or 0 for attempt in recorded) == pytest.approx(whole.cost)
    for limit in (0.3, 1.3):
        stopped = arena.tournament(*job, tmp_path / "run", deals=4, max_cost=limit)
        assert not stopped.complete
        assert limit <= stopped.cost < limit + 0.13
    assert arena.tournament(*job, tmp_path / "run", deals=4).complete
    assert export(tmp_path / "run") == export(tmp_path / "whole")
    assert sorted(map(json.dumps, server.requests)) == sorted(map(json.dumps, unbroken))


def test_a_stopped_run_of_a_panel_with_experience_ends_like_an_unbroken_one(server, tmp_path):
    arena.tournament("leduc_poker", ["random", "b=random"], tmp_path / "past", deals=6)
    server.respond = obedient
    (file := tmp_path / "panel.toml").write_text(f"""
        games = ["leduc_poker"]
        deals = 2
        [[agents]]
        spec = "random"
        [[agents]]
        spec = "panel:review"
        members = [
            "{server.spec("history=chat,answer=tool")}",
            {{ spec = "{server.spec("history=notes")}", experience = "{tmp_path}/past" }},
            "{server.spec("answer=json")}",
        ]
    """)
    assert cli("tournament", file, "--out", tmp_path / "whole").exit_code == 0
    unbroken, server.requests = server.requests, []
    command = ["tournament", str(file), "--out", str(tmp_path / "run")]
    assert cli(*command, "--max-tokens", 110 * len(unbroken) // 3).exit_code == 1
    assert cli(*command).exit_code == 0
    assert export(tmp_path / "run") == export(tmp_path / "whole")
    assert sorted(map(json.dumps, server.requests)) == sorted(map(json.dumps, unbroken))


def test_the_dry_run_counts_each_request_at_its_members_price(server, tmp_path):
    def respond(request):
        return completion(
            legal_move(request).body["choices"][0]["message"]["content"].rjust(350, "x")
        )

    server.respond = respond
    members = [server.spec(f"max_tokens=100,price_in=0,price_out={n}", f"m{n}") for n in (1, 9)]
    job = "rock_paper_scissors", [panel("debate", *members), "random"]
    expected = forecast(make_plan(*job, {"deals": 1})).spending["panel"]
    arena.tournament(*job, tmp_path, deals=1)
    assert expected.requests == len(server.requests)
    assert expected.cost == pytest.approx(expected.requests * 100 * 5 / 1e6)
    sent = sum(map(estimate_tokens, asked(server)))
    assert expected.input_tokens == pytest.approx(sent, rel=0.05)


def test_a_slow_panel_holds_up_only_its_own_matches(server):
    server.respond = lambda request: legal_move(request, delay=0.1)
    players = {"slow": agents.make(panel("vote", server.spec(), options="copies=2")), "bot": Bot()}
    fixtures = schedule.fixtures("kuhn_poker", [("slow", "bot"), ("bot", "bot")], range(3), 0)
    ended = [m.seats for some in play_matches(fixtures, players, in_flight=2) for m in some]
    assert ended[:3] == [("bot", "bot")] * 3


def test_local_and_api_members_sit_on_one_panel_in_every_mode(server, tiny_model, tmp_path):
    local = [f"hf:{tiny_model},mode={mode},max_tokens=3" for mode in ("choose", "reply", "reason")]
    job = "kuhn_poker", [panel("debate", *local, server.spec()), "random"]
    assert arena.tournament(*job, tmp_path / "whole", deals=2).outcomes == {"finished": 4}
    assert not arena.tournament(*job, tmp_path / "run", deals=2, max_tokens=3000).complete
    assert arena.tournament(*job, tmp_path / "run", deals=2).complete
    assert export(tmp_path / "run") == export(tmp_path / "whole")


def test_copies_sample_apart_and_a_panels_policy_is_measured_by_sampling(tiny_model):
    spec = panel("vote", f"hf:{tiny_model},temperature=100", options="copies=15")
    assert "With 15 of 15" not in arena.play("kuhn_poker", [spec, spec]).turns[0].reply.reasoning
    assert arena.exploitability("kuhn_poker", spec, samples=2).interval is not None


def test_both_replays_show_the_discussion(server, tmp_path):
    field = [agents.make(panel("debate", server.spec(), options="copies=2")), "random"]
    arena.tournament("kuhn_poker", field, tmp_path, deals=1)
    with arena.open_run(tmp_path) as run:
        match = next(match for match in run.matches() if match.seats[0] == "Panel")
    headings = [f"Round {r}, Member {m} (model)" for r in (1, 2) for m in (1, 2)] + ["Decision"]
    page = turns.turn(Place(match, games.info(match.game), 0, None), None, None, None, None)
    assert [node.children[0] for node in page.children if node.tag == "h4"][:5] == headings
    printed = cli("replay", tmp_path, match.id).stdout
    assert all(heading in printed for heading in headings)


@given(st.lists(st.text("a \n\r", max_size=8), min_size=1, max_size=4))
def test_no_text_of_a_member_passes_for_a_heading(texts):
    read = record.read(record.write(("Heading", text) for text in texts))
    assert read == [("Heading", "\n".join(text.splitlines())) for text in texts]


def test_members_and_method_are_part_of_the_identity_and_prices_are_not(server, tmp_path):
    def play(method, options, copies=2):
        spec = panel(method, server.spec(options), options=f"copies={copies}")
        return arena.tournament("kuhn_poker", [spec, "random"], tmp_path, deals=1)

    play("vote", "")
    assert play("vote", PRICED).cost == pytest.approx(0.12 * len(server.requests))
    for change in (("debate", ""), ("vote", "answer=json"), ("vote", "", 3)):
        with pytest.raises(InputError, match="has changed"):
            play(*change)


def test_a_panel_can_be_the_opponent_of_an_evolution(server, tmp_path):
    server.respond = coachable_model.respond
    rival = panel("vote", server.spec(name="rival"), options="copies=2")
    sizes = {"generations": 1, "population": 3, "deals": 2, "final_deals": 2}
    assert selfplay.evolve("kuhn_poker", server.spec(), tmp_path, opponent=rival, **sizes).void == 0
    assert any(request["model"] == "rival" for request in server.requests)
    with pytest.raises(InputError, match="can only be the opponent"):
        selfplay.evolve("kuhn_poker", rival, tmp_path / "other")


@pytest.mark.parametrize(
    ("specs", "complaint"),
    [
        (["panel:vote"], "members"),
        (["panel:poll,members=[hf:a; hf:b]"], "'vote', 'debate' or 'review'"),
        (["panel:vote,members=hf:a"], r"members=\[SPEC; SPEC\]"),
        (["panel:vote,members=[hf:a, hf:b]"], "with semicolons"),
        (["panel:review,members=[hf:a; hf:b]"], "takes 3 to 32"),
        (["panel:vote,members=[hf:a; hf:b],copies=17"], "takes 2 to 32"),
        (["panel:vote,members=[hf:a; hf:b],rounds=2"], "use panel:debate"),
        (["panel:vote,members=[hf:a; nash]"], "not nash"),
        (["panel:vote,members=[hf:a; panel:vote,members=[hf:a; hf:b]]"], "cannot be a panel"),
        (["panel:vote,members=[hf:a; hf:b]"], "member hf:a, the game needs free text"),
        (["panel:vote,members=[openai:a; hf:b,mode=reply]"], "needs price_in"),
        (["p=panel:vote,members=[hf:a,mode=reply],copies=2", "p (member 1)=random"], "another"),
    ],
)
def test_bad_panels_are_refused_before_any_model_loads(tmp_path, specs, complaint):
    with pytest.raises(InputError, match=complaint):
        arena.tournament("word_clues", [*specs, "random"], tmp_path, max_cost=1)


def test_a_template_that_would_hide_the_discussion_is_refused():
    member = {"spec": "openai:a", "prompt": {"text": "{{ view }} {{ free_text }}"}}
    with pytest.raises(InputError, match="templates print"):
        parse_spec("panel:debate,copies=2", {"members": [member]})


def test_the_spellings_of_one_bid_are_one_vote(server):
    bids = ["[Bid: 1, 3]", "Bid: 1, 3", "[bid: 1,3]", "[Bid: 2, 4]", "[Bid: 2, 4]"]
    server.respond = lambda request: completion(f"<answer>{bids[int(request['model'])]}</answer>")
    spec = panel("vote", *(server.spec(name=str(n)) for n in range(5)))
    (match,) = self_play("textarena:LiarsDice-v0", agents.make(spec), limits=Limits(max_turns=1))
    assert match.turns[0].move in bids[:3]
    assert "With 3 of 5 valid votes" in match.turns[0].reply.reasoning


@pytest.mark.parametrize(
    "moves", [("1, 3", "13"), ("-1", "1"), ("1.5", "1 5"), ("bxc4", "Bxc4"), ("[1] [2]", "[1 2]")]
)
def test_different_moves_stay_different_votes(moves):
    assert len({Opinion(Reply(), move).vote(["bxc4", "Bxc4"]) for move in moves}) == 2
