import json
import subprocess
from collections import Counter, defaultdict
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena
import games
import selfplay
from arena.engine.runner import play_in_order
from arena.records import Fixture
from selfplay.evolution import long_requests
from selfplay.evolution.asking import UnusableReply
from selfplay.evolution.memory import MOST_INSIGHTS, Insight, Operation, apply, read_operations
from selfplay.evolution.population import lower_bound
from selfplay.evolution.replay import Positions
from tests import coachable_model
from tests.mock_server import completion, error, legal_move
from tests.support import SELFPLAY, Bot, cli, export, self_play, wait_until

SMALL = {"generations": 2, "population": 4, "deals": 6, "final_deals": 6}


def arguments(server, out, *more, options=""):
    sizes = [part for key, n in SMALL.items() for part in (f"--{key.replace('_', '-')}", str(n))]
    agent = ["--agent", server.spec(options), "--opponent", "random"]
    return ["evolve", "--game", "kuhn_poker", *agent, "--out", out, *sizes, *more]


def generations(run):
    with arena.open_run(run) as opened:
        return opened.artefacts("generation")


@pytest.fixture
def coachable(server):
    server.respond = coachable_model.respond
    return server


def test_operations_are_numbered_against_the_old_list():
    memory = [Insight(text, ("old",)) for text in "abc"]
    operations = read_operations("REMOVE 1\nEDIT 2: B\nADD: d", 3, ("new",))
    expected = [Insight("B", ("old", "new")), Insight("c", ("old",)), Insight("d", ("new",))]
    assert apply(memory, operations) == expected


@pytest.mark.parametrize(("text", "kept"), [("a b c x y", True), ("A, b c d y", False)])
def test_an_addition_that_shares_over_60_percent_of_its_words_is_dropped(text, kept):
    assert len(apply([Insight("a b c d e f g")], [Operation("add", text=text)])) == 1 + kept


def test_selection_counts_uncertainty():
    assert lower_bound(26, 1, 1) > lower_bound(28, 6, 1)


def test_the_rare_position_is_replayed_more():
    def match(*moves):
        bot = Bot(lambda decision: moves[9 - len(decision.legal_moves)])
        return self_play("tic_tac_toe", bot)[0]

    positions = Positions(games.info("tic_tac_toe"))
    positions.add([match("a1", "a2", "b1", "b2", "c1")] * 4 + [match("a3", "a2", "b3", "b2", "c3")])
    positions.add([match("b2", "a1", "c1", "a3", "a2", "c2", "b1", "b3", "c3")])  # A draw.
    odds = positions.probabilities()
    assert len(odds) == 2 * 4
    common, rare = odds[0, ("a1",)], odds[0, ("a3",)]
    assert rare / (common + rare) == pytest.approx(0.6967, abs=1e-4)


@pytest.mark.parametrize("game", games.names())
def test_every_stored_position_can_be_played_on(game):
    positions = Positions(games.info(game))
    positions.add(self_play(game, deals=3))
    seats = ("a",) * games.info(game).players
    starts = enumerate(positions.draw(3, Random(0)))
    fixtures = [Fixture(game, deal, seed, seats, prefix=prefix) for deal, (seed, prefix) in starts]
    assert all(m.outcome == "finished" and m.turns for m in play_in_order(fixtures, {"a": Bot()}))


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I learned a lot.",
        "ADD:",
        "ADD: fine\nREMOVE 3",
        "EDIT 0: no such number",
        "ADD: " + "long " * 100,
        "ADD: a\x1b[2Jb",
        "\n".join(f"ADD: insight{n}" for n in range(6)),
        "REMOVE 1\n" + "filler " * 5000,
        "Remove 2 stones when you can.",
        "REMOVE 1, 2",
        "REMOVE 1\nEDIT two: a word for a number",
        "ADD: insight",
    ],
    ids=lambda reply: reply[:20],
)
def test_a_malformed_reply_to_a_long_request_is_refused_whole(reply):
    with pytest.raises(UnusableReply):
        read_long_reflection(reply)


def read_long_reflection(reply):
    memory = [Insight("a"), Insight("b")]
    (question,) = long_requests.reflections("", self_play("kuhn_poker"), memory, 1, Random(0))
    return question.read(reply)


def test_a_reflection_may_be_dressed_up():
    reply = "Let me see.\r\n**ADD:** Bet kings.\r\n- edit #2: Fold.\n3. `REMOVE 1`: old"
    found = [(each.kind, each.number, each.text) for each in read_operations(reply, 2, ())]
    assert found == [("add", 0, "Bet kings."), ("edit", 2, "Fold."), ("remove", 1, "")]
    assert read_long_reflection("Nothing new.\nNONE") == []


_LINES = st.tuples(st.sampled_from(["ADD:", "EDIT 1:", "EDIT 49:", "REMOVE 2", ""]), st.text())


@given(st.lists(_LINES.map(" ".join), max_size=5).map("\n".join))
def test_no_reply_damages_the_memory(reply):
    memory = [Insight(f"insight{number}") for number in range(MOST_INSIGHTS - 1)]
    changed = memory
    with suppress(UnusableReply):
        changed = apply(memory, read_operations(reply, len(memory), ()))
    assert len(memory) - 5 <= len(changed) <= MOST_INSIGHTS
    assert all(0 < len(insight.text) <= 300 and insight.text.isprintable() for insight in changed)


def test_the_evolved_context_gains_and_gains_less_without_memory(coachable, tmp_path):
    settings = {"generations": 3, "population": 5, "deals": 16, "final_deals": 120}
    full, forgetful = (
        selfplay.evolve(
            "kuhn_poker",
            coachable.spec(),
            tmp_path / str(on),
            opponent="random",
            memory=on,
            **settings,
        )
        for on in (True, False)
    )
    assert full.gained
    assert full.evolved - full.start > forgetful.evolved - forgetful.start + 0.1
    assert not any(record["memory"] for record in generations(tmp_path / "False").values())
    coachable.requests.clear()
    arena.play("kuhn_poker", [coachable.spec(f"context={tmp_path}/True/context.txt"), "random"])
    assert coachable.requests[0]["messages"][0] == {"role": "system", "content": full.context}


def test_the_run_holds_ancestry_sources_and_unrated_replays(coachable, tmp_path):
    result = cli(
        *arguments(coachable, tmp_path, "--population", 5, "--replay", 0.7), command="selfplay"
    )
    assert result.exit_code == 0
    assert "fresh deals" in result.stdout
    first, second = generations(tmp_path).values()
    assert {p["origin"] for p in second["prompts"]} == {"survivor", "memory", "random", "crossover"}
    best = {prompt["name"] for prompt in first["prompts"][:2]}
    assert all(set(p["parents"]) <= best for p in second["prompts"])
    scores = [prompt["score"] for prompt in second["prompts"]]
    assert scores == sorted(scores, reverse=True)
    with arena.open_run(tmp_path) as run:
        assert all(run.match(source) for entry in second["memory"] for source in entry["matches"])
        replayed = {match.id for match in run.matches() if match.prefix}
        assert replayed == {match.id for match in run.summaries() if not match.rated} != set()
        deals = [{m.deal for m in run.summaries() if m.step == step} for step in (1, 2, 3)]
        assert len(set.union(*deals)) == 18


def test_each_part_can_be_turned_off_and_memory_carried(coachable, tmp_path):
    off = ["--no-evolution", "--replay", "0"]
    assert cli(*arguments(coachable, tmp_path / "a", *off), command="selfplay").exit_code == 0
    assert not any("coaching" in str(request) for request in coachable.requests)
    with arena.open_run(tmp_path / "a") as run:
        assert all(match.rated for match in run.summaries())
    memory = generations(tmp_path / "a")[2]["memory"]
    coachable.respond = lambda r: legal_move(r) if "Legal" in str(r) else completion("NONE")
    selfplay.evolve(
        "tiny_hanabi", coachable.spec(), tmp_path / "b", memory_from=tmp_path / "a", **SMALL
    )
    carried = generations(tmp_path / "b")[1]
    assert carried["memory"] == memory != []
    assert any(prompt["insights"] for prompt in carried["prompts"])


def test_bad_writing_is_skipped_and_no_gain_is_said(server, tmp_path):
    bad = iter([completion("x" * 10**6), completion("ADD: cut", "length"), completion("\0")] * 99)
    server.respond = lambda request: legal_move(request) if "Legal" in str(request) else next(bad)
    result = cli(*arguments(server, tmp_path, "--reflections", 2), command="selfplay")
    assert result.exit_code == 0
    assert "No gain" in result.stdout
    assert "10 malformed" in result.stdout
    assert "Reflections: 4 asked for, 0 usable, 0 at the first try." in result.stdout
    assert "--short-requests" in result.stdout
    assert [record["memory"] for record in generations(tmp_path).values()] == [[], []]


def test_a_killed_run_resumes_without_paying_twice(coachable, tmp_path):
    def slowly(request):
        response = coachable_model.respond(request)
        response.delay = 0.005
        return response

    coachable.respond = slowly
    command = [arguments(coachable, tmp_path / name, options="concurrency=2") for name in "ab"]
    cli(*command[0], command="selfplay")
    unbroken = Counter(map(json.dumps, coachable.requests))
    assert coachable.most_active == 2  # All the prompts share the model's limit.
    coachable.requests.clear()
    with subprocess.Popen([SELFPLAY, *command[1]], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(coachable.requests) > 0.6 * unbroken.total(), process)
        process.kill()
    assert list(generations(tmp_path / "b")) == [1]
    assert cli(*command[1], command="selfplay").exit_code == 0
    assert len(coachable.requests) <= unbroken.total() + 2  # Those in flight at the kill.
    assert generations(tmp_path / "b") == generations(tmp_path / "a")
    assert export(tmp_path / "b") == export(tmp_path / "a")


def test_a_budget_or_a_failed_server_stops_it_until_it_is_run_again(coachable, tmp_path):
    def run(*more):
        return cli(
            *arguments(coachable, tmp_path, *more, options="max_retries=0"), command="selfplay"
        )

    assert "the prompts" in run("--dry-run").stdout
    assert not coachable.requests
    for tokens in (0, 3000):
        stopped = run("--max-tokens", tokens)
        assert (stopped.exit_code, "budget is spent" in stopped.stderr) == (1, True)
        assert len(coachable.requests) * 110 <= tokens + 8 * 110
    coachable.respond = lambda request: error(503)
    stopped = run()
    assert (stopped.exit_code, "a server failed" in stopped.stderr) == (1, True)
    coachable.respond = coachable_model.respond
    assert run().exit_code == 0
    assert {match["outcome"] for match in export(tmp_path)} == {"finished"}
    (tmp_path / "context.txt").write_text("My own edit.")
    coachable.requests.clear()
    assert run().exit_code == 0
    assert ((tmp_path / "context.txt").read_text(), coachable.requests) == ("My own edit.", [])
    assert "deals = 6, not 7" in run("--deals", 7).stderr


def test_prices_that_come_later_count_every_prompts_replies(coachable, tmp_path):
    cli(*arguments(coachable, tmp_path, "--max-tokens", 8000), command="selfplay")
    priced = arguments(coachable, tmp_path, "--max-cost", 0, options="price_in=1e3,price_out=1e3")
    assert f"cost {0.11 * len(coachable.requests):.4f}" in cli(*priced, command="selfplay").stderr


def test_a_reflector_that_always_fails_stops_the_run_and_may_be_replaced(coachable, tmp_path):
    coachable.respond = lambda r: (
        error(413) if r["model"] == "small" else coachable_model.respond(r)
    )
    command = arguments(coachable, tmp_path, "--no-evolution", "--reflector")
    failed = cli(*command, coachable.spec(name="small"), command="selfplay")
    assert (failed.exit_code, "413" in failed.stderr) == (1, True)
    assert cli(*command, coachable.spec(name="large"), command="selfplay").exit_code == 0


def test_each_prompts_table_has_samples_of_its_own(coachable, tmp_path):
    coachable.respond = lambda r: legal_move(r) if "Legal" in str(r) else coachable_model.respond(r)
    sizes = {**SMALL, "generations": 1, "deals": 12, "memory": False}
    selfplay.evolve("kuhn_poker", coachable.spec(), tmp_path, opponent="random", **sizes)
    openings = defaultdict(list)
    for match in export(tmp_path):
        if match["seats"][0] == "baseline" and match["deal"] >= 0:
            openings[match["seats"][1]].append(match["turns"][0]["move"])
    assert len(set(map(tuple, openings.values()))) == len(openings) > 1


@pytest.mark.parametrize("opponents", [(None, "random"), ("random", None)])
def test_an_opponent_cannot_be_added_or_dropped_midway(server, tmp_path, opponents):
    job = "tiny_hanabi", server.spec(), tmp_path
    server.respond = lambda r: legal_move(r) if "Legal" in str(r) else completion("NONE")
    selfplay.evolve(*job, opponent=opponents[0], **SMALL)
    with pytest.raises(games.InputError, match="was started with baseline"):
        selfplay.evolve(*job, opponent=opponents[1], **SMALL)


def test_a_local_model_evolves(tiny_model, tmp_path):
    result = selfplay.evolve(
        "tic_tac_toe",
        f"hf:{tiny_model}",
        tmp_path,
        **SMALL | {"generations": 1, "reflector_tokens": 24},
    )
    assert result.deals in (0, 6)
    assert all(p["score"] == p["mu"] - p["sigma"] for p in generations(tmp_path)[1]["prompts"])


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--agent", "nash"], "reads no prompt"),
        (["--no-memory", "--no-evolution"], "nothing can improve"),
        (["--survivors", 4], "fewer than the population"),
        (["--memory-from", "nowhere"], "is not a run"),
        (["--max-cost", 1], "price_in"),
        (["--game", "tiny_hanabi", "--select", "trueskill"], "winners and losers"),
    ],
)
def test_bad_input(server, tmp_path, more, cause):
    result = cli(*arguments(server, tmp_path / "run", *more), command="selfplay")
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert not (tmp_path / "run").exists()


def test_a_gain_on_the_deals_that_are_not_void_is_no_gain(coachable, tmp_path):
    class Frail(Bot):
        def start(self, match_id, seat):
            if match_id in doomed:
                raise ValueError("it broke")

    def evolve(out):
        sizes = SMALL | {"final_deals": 60}
        return selfplay.evolve("kuhn_poker", coachable.spec(), out, opponent=Frail(), **sizes)

    doomed = set()
    whole = evolve(tmp_path / "whole")
    doomed = {match["id"] for match in export(tmp_path / "whole") if match["deal"] < -45}
    partial = evolve(tmp_path / "partial")
    assert (whole.gained, partial.gained, partial.deals) == (True, False, 45)
    assert partial.interval[0] < whole.interval[0] < whole.interval[1] < partial.interval[1]
