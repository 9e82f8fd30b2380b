"""What the reflector is asked, which replies count as usable, and what a retry says."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import games
import selfplay
from agents import Reply
from agents.registry import parse_spec
from games.specs import split_spec
from selfplay.evolution.asking import (
    Question,
    Tally,
    UnusableReply,
    ask_with_retries,
    read_proposal,
)
from selfplay.evolution.memory import Insight, apply
from selfplay.evolution.plan import make_plan
from selfplay.evolution.population import Child, Prompt
from selfplay.evolution.result import with_context
from selfplay.evolution.short_requests import proposal, reflections
from tests import coachable_model
from tests.mock_server import completion, error
from tests.selfplay.test_evolution import SMALL, arguments, generations
from tests.support import ROOT, cli, export, self_play

RULES = games.info("kuhn_poker").rules
MEMORY = [Insight("Always bet with a King."), Insight("Never call with a Jack.")]
RETRY = "Your last reply could not be used."


@pytest.fixture(scope="module")
def matches():
    return self_play("kuhn_poker", deals=12)


def reflection(matches, memory=MEMORY):
    return reflections(RULES, matches, memory, 1, Random(0))[0]


def right_when_told(request):
    """Plays as the coachable model does, but writes well only once it is told what was wrong."""
    text = request["messages"][-1]["content"]
    if "Legal moves" in text or RETRY in text:
        return coachable_model.respond(request)
    return completion("Well, let me", "length")


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("Bet more often.", 'did not begin with "ADD:"'),
        ("NONE", 'did not begin with "ADD:"'),
        ("ADD: Bluff now and then.\nREMOVE 1", "2 operations"),
        ("ADD:", "no advice"),
        ("ADD: <insight>", "no advice"),
        ("ADD: Bluff.", "not a whole sentence"),
        ("ADD 3: Bluff now and then.", "takes no number"),
        ("REMOVE 3", "from 1 to 2"),
        ("EDIT number: Bluff now and then.", "from 1 to 2"),
        ("ADD: " + "long " * 100, "longer than 300"),
        ("ADD: If your rook is attacked, move it away.", "the example"),
        ("ADD: If your King is attacked, move it away quickly.", "the example"),
        ("ADD: one short sentence of new advice for this game", "copied words"),
        ("ADD: Unless one folds, the higher card wins the pot.", "copied words"),
        ("EDIT 2: always bet with a king", "copied words"),
    ],
    ids=lambda text: text[:20],
)
def test_an_unusable_reflection_is_told_what_was_wrong(matches, reply, problem):
    with pytest.raises(UnusableReply, match=problem):
        reflection(matches).read(reply)


@pytest.mark.parametrize(
    "advice", ["If your card is a Queen, check it.", "\u6709K\u5c31\u4e0b\u6ce8"]
)
def test_new_advice_is_usable_and_names_its_matches(matches, advice):
    (added,) = reflection(matches).read(f"Here it is.\n**ADD:** {advice}")
    assert (added.kind, added.text, len(added.matches)) == ("add", advice, 2)
    assert set(added.matches) <= {match.id for match in matches}


def test_no_part_of_a_request_adds_an_insight(matches):
    question = reflection(matches)
    for line in question.worded().splitlines():
        for echo in (line, f"ADD: {line}"):
            with pytest.raises(UnusableReply):
                question.read(echo)


def test_an_empty_memory_offers_nothing_to_edit_or_remove(matches):
    empty = reflection(matches, [])
    assert "EDIT" not in empty.worded()
    assert "EDIT" in reflection(matches).worded()
    with pytest.raises(UnusableReply, match="no insight to remove"):
        empty.read("REMOVE 1")


def test_a_full_memory_shows_its_nearest_insights_under_numbers_of_their_own(matches):
    memory = [Insight(f"Unrelated{number}") for number in range(50)]
    memory[40] = near = Insight("Your card: you act first.")
    question = reflection(matches, memory)
    assert question.text.count("Unrelated") == 2
    (line,) = (line for line in question.text.splitlines() if near.text in line)
    assert apply(memory, question.read(f"REMOVE {line[0]}")) == memory[:40] + memory[41:]


def test_requests_begin_with_what_they_share(matches):
    texts = [question.text for question in reflections(RULES, matches, [], 3, Random(0))]
    (shared,) = {text.partition("Match 1")[0] for text in texts}
    assert (len(set(texts)), RULES in shared, "ADD:" in shared) == (3, True, True)


def test_a_proposal_may_keep_its_parent_but_not_copy_the_task():
    parent = Prompt("parent", "Bet with high cards.", "survivor")
    child = Prompt("child", "", "memory", insights=["Fold a Jack."])
    question = proposal(RULES, Child(child, [parent], "bold"))
    assert question.text.endswith("Bet with high cards.\nFold a Jack.")
    assert question.read(parent.text) == parent.text
    for copied in ("Tell the player which move to play.", RULES, "..."):
        with pytest.raises(UnusableReply, match="copied"):
            question.read(copied)


@given(st.lists(st.integers(0, 4), max_size=6), st.integers(0, 3))
def test_the_tally_counts_each_question_once(failures, retries):
    bought = {}

    def ask(texts):
        for label in texts.keys() - bought.keys():
            at = int(label.split()[0])
            tries = sum(earlier.split()[0] == str(at) for earlier in bought)
            bought[label] = Reply(text="<think>So" if tries < failures[at] else f"advice {at}")
        return [bought[label] for label in texts]

    questions = {str(at): Question("Advise.", read_proposal) for at in range(len(failures))}
    found, tally = ask_with_retries(ask, questions, retries)
    usable = [at for at, count in enumerate(failures) if count <= retries]
    assert list(found.values()) == [f"advice {at}" for at in usable]
    assert tally == Tally(len(failures), len(usable), failures.count(0))
    assert len(bought) == sum(min(count, retries) + 1 for count in failures)


def test_a_retry_says_what_was_wrong_and_a_stopped_run_counts_alike(server, tmp_path):
    server.respond = right_when_told
    whole = cli(
        *arguments(server, tmp_path / "a", "--short-requests", "--json"), command="selfplay"
    )
    result, unbroken = json.loads(whole.stdout), Counter(map(json.dumps, server.requests))
    assert result["proposals"] == {"asked": 5, "usable": 5, "at_first_try": 0}
    counted = result["reflections"]
    assert (counted["asked"], counted["at_first_try"]) == (8, 0)
    assert counted["usable"] >= len(generations(tmp_path / "a")[2]["memory"]) > 0
    assert sum(f"{RETRY} It was too long and was cut off." in text for text in unbroken) > 5
    assert result["agent"] == server.spec(f"context={tmp_path}/a/context.txt")

    server.requests.clear()
    server.respond = lambda r: (
        error(503) if "studying" in str(r) and RETRY in str(r) else right_when_told(r)
    )
    command = arguments(server, tmp_path / "b", "--short-requests", options="max_retries=0")
    assert cli(*command, command="selfplay").exit_code == 1
    server.respond = right_when_told
    assert cli(*command, command="selfplay").exit_code == 0
    again = Counter(map(json.dumps, server.requests)) - unbroken
    assert all("studying" in text and RETRY in text for text in again)
    assert generations(tmp_path / "b") == generations(tmp_path / "a")
    assert export(tmp_path / "b") == export(tmp_path / "a")


def test_a_retry_that_the_server_always_refuses_does_not_stop_the_run(server, tmp_path):
    server.respond = lambda r: error(413) if RETRY in str(r) else right_when_told(r)
    settings = SMALL | {"opponent": "random", "short_requests": True}
    result = selfplay.evolve("kuhn_poker", server.spec(), tmp_path, **settings)
    assert result.proposals == Tally(6, 0, 0)


def test_a_run_of_the_first_release_keeps_its_requests_and_claims_no_tally(server, tmp_path):
    run = shutil.copytree(ROOT / "tests/stored/format-1/stopped-evolution", tmp_path / "run")
    with closing(sqlite3.connect(run / "run.db")) as database, database:
        ports = ":41519/", f":{server.server_port}/"
        database.execute("UPDATE settings SET value = replace(value, ?, ?)", ports)
    server.respond = right_when_told
    sizes = {"population": 2, "survivors": 1, "deals": 2, "final_deals": 1, "reflections": 1}
    result = selfplay.evolve(
        "kuhn_poker", server.spec(), run, opponent="random", generations=2, seed=7, **sizes
    )
    assert "Your insights so far:" in str(server.requests)
    assert RETRY not in str(server.requests)
    assert result.reflections is None


def test_the_kind_of_request_cannot_change_midway(server, tmp_path):
    server.respond = coachable_model.respond
    command = arguments(server, tmp_path, "--max-tokens", 200)
    assert cli(*command, command="selfplay").exit_code == 1
    assert "in under 100 words" in str(server.requests[0])
    refused = cli(*command, "--short-requests", command="selfplay")
    assert (refused.exit_code, "short_requests = False" in refused.stderr) == (2, True)


def test_candidates_keep_the_agents_options_and_the_reflector_drops_a_players(tmp_path):
    (tmp_path / "old.txt").write_text("Old advice.")
    options = 'system="Be brief, seed=1",temperature=0.5,template_args={"a": 1, "b": "c,d=e"}'
    agent = f"hf:model,context={tmp_path}/old.txt,{options}"
    plan = make_plan("kuhn_poker", agent, None, None, {"reflector_tokens": 48})
    (tmp_path / "new.txt").write_text("New advice.")
    exported = parse_spec(with_context(agent, tmp_path / "new.txt"))
    assert exported.identity() == plan.agent("candidate", "New advice.").identity()
    assert exported.identity() == parse_spec(agent).identity() | {"context": "New advice."}
    writer = plan.reflector.settings
    assert (writer.system_prompt, writer.temperature, writer.reply_limit) == (None, 0.5, 48)
    assert writer.template_args == {"a": 1, "b": "c,d=e"}


@given(st.text("ab ,=([{}])", min_size=1))
def test_the_evolved_agents_spec_reads_back_whatever_the_folder_is_called(folder):
    file = Path(folder, "context.txt")
    assert split_spec(with_context("hf:model", file)) == ("hf:model", {"context": str(file)})
