"""Experience at play time: what is retrieved, and that every way of playing shows it."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agents
import arena
import games
import selfplay
from agents.prompts.experience import Entry, Experience
from agents.prompts.messages import estimate_tokens
from agents.registry import parse_spec
from arena.guests.host import Host
from arena.jobs import experience as reading
from arena.store import RunWriter
from arena.tournaments.forecast import forecast
from arena.tournaments.plan import make_plan
from arena.viewer.human_match import HumanMatch
from games import InputError
from tests import coachable_model
from tests.mock_server import legal_move
from tests.support import KUHN, Bot, export, first_decision, self_play

KUHN_TURN = first_decision("kuhn_poker")
SIZES = {"generations": 1, "population": 3, "deals": 4, "final_deals": 2}


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    run = tmp_path_factory.mktemp("past")
    arena.tournament(["kuhn_poker", "tic_tac_toe"], ["random", "b=random"], run, deals=20, seed=7)
    return run


def shown(entries, text, seed=0, count=3):
    experience = Experience(entries=tuple(entries), run_seed=0)
    return experience.shown(replace(KUHN_TURN, text=text), seed, count, chat=False).text


def entry(text, seed=1, played="play bet", payoff=0):
    return Entry(game=KUHN_TURN.game, text=text, seeds=(seed,), played=played, payoff=payoff)


def test_equal_turns_are_shown_as_one_with_their_mean_return_in_other_deals():
    entries = [entry("Far away."), entry("King.", 1, payoff=2), entry("King.", 2, payoff=-1)]
    entries += [entry("King.", 0, payoff=100), entry("King.", 3, "play check", 1)]
    assert shown(entries, "King.", count=2).split("\n\n")[1:] == [
        "A player saw:\n> King.\nIt chose to play bet. Its return was +0.5, on average over 2 such "
        "turns.",
        "A player saw:\n> King.\nIt chose to play check. Its return was +1.",
        "That ends the experience. Now the present match:",
        "King.",
    ]


@given(st.lists(st.text("XO. \n", min_size=1, max_size=9), min_size=1, max_size=9, unique=True))
def test_an_equal_position_is_always_the_nearest(boards):
    entries = [entry(board, played=f"play m{n}") for n, board in enumerate(boards)]
    for number, board in enumerate(boards):
        assert f"play m{number}." in shown(entries, board, count=1)


def test_a_runs_turns_come_with_their_own_seats_returns(past):
    returns = {}
    with arena.open_run(past) as run:
        for match in run.matches():
            for turn in match.turns:
                returns.setdefault((turn.observation, turn.move), []).append(
                    match.returns[turn.seat]
                )
    text = parse_spec(f"openai:m,experience={past}").settings.with_experience(KUHN_TURN, -1).text
    for move in KUHN_TURN.legal_moves:
        own = returns[KUHN_TURN.text, move]
        assert f"play {move}. Its return was {sum(own) / len(own):+z.3g}, " in text


def test_a_large_run_is_sampled_within_the_limits_and_forfeits_are_left_out(
    past, tmp_path, monkeypatch
):
    monkeypatch.setattr(reading, "MOST_ENTRIES", 20)
    assert [e.game for e in reading.read_experience(past).entries].count("tic_tac_toe") == 10
    monkeypatch.setattr(reading, "MOST_CHARACTERS", 1000)
    assert 500 < sum(len(e.text) for e in reading.read_experience(past).entries) <= 1000
    arena.tournament("kuhn_poker", {"a": Bot(lambda _: "no"), "b": "random"}, tmp_path, deals=2)
    with pytest.raises(InputError, match="no finished match"):
        parse_spec(f"openai:m,experience={tmp_path}")


def test_a_diagnosis_is_no_experience(tmp_path):
    with RunWriter(tmp_path) as run:
        run.save_settings({"command": "diagnose"})
    with pytest.raises(InputError, match="is a diagnosis"):
        reading.read_experience(tmp_path)


def test_it_reaches_api_models_and_local_ones_in_every_mode(server, tiny_model, past):
    local = [f"hf:{tiny_model},mode={mode},max_tokens=3" for mode in ("choose", "reply", "reason")]
    for spec in (server.spec(), *local):
        agent = agents.make(f"{spec},experience={past},experience_count=2")
        turns = [turn for match in self_play("kuhn_poker", agent, 2) for turn in match.turns]
        assert {turn.prompt.count("A player saw:") for turn in turns} == {2}
        assert not any("A player saw" in turn.observation for turn in turns)
    against_a_person = HumanMatch(Host(None), games.info("kuhn_poker"), 1, "You", "model", agent)
    agent.act = lambda decisions: [turns.append(decisions[0].text) or "bet"]
    against_a_person.let_others_play()
    assert "A player saw" in turns[-1]


def test_a_chat_repeats_each_turn_with_the_experience_that_it_had(server, past):
    server.respond = legal_move
    arena.play("tic_tac_toe", [server.spec(f"experience={past},history=chat"), "random"])
    sent = [request["messages"] for request in server.requests]
    assert len(sent) >= 3
    assert all(now[: len(last)] == last for last, now in pairwise(sent))


def test_the_dry_run_counts_it(server, past, tmp_path):
    job = "kuhn_poker", [server.spec(f"experience={past},experience_count=8"), "random"]
    expected = forecast(make_plan(*job, {"deals": 5})).spending["model"]
    arena.tournament(*job, tmp_path, deals=5)
    sizes = [estimate_tokens(request["messages"][0]["content"]) for request in server.requests]
    assert expected.input_tokens / expected.requests == pytest.approx(sum(sizes) / len(sizes), 0.1)


def test_its_content_and_not_its_path_is_part_of_the_identity(server, past, tmp_path):
    def play(source):
        field = [server.spec(f"experience={source}"), "random"]
        return arena.tournament("kuhn_poker", field, tmp_path / "run", deals=1)

    play(past)
    assert (tmp_path / "run/settings.json").stat().st_size < 2000
    moved = shutil.copytree(past, tmp_path / "moved")
    assert play(moved).complete
    arena.tournament("kuhn_poker", ["random", "b=random"], moved, deals=21, seed=7)
    with pytest.raises(InputError, match=r"has changed .* \(experience\)"):
        play(moved)


def test_an_evolution_gives_its_insights_and_can_itself_have_experience(server, past, tmp_path):
    server.respond = coachable_model.respond
    player = server.spec(f"experience={past}")
    selfplay.evolve("kuhn_poker", player, tmp_path / "a", opponent="random", **SIZES)
    for request in map(json.dumps, server.requests):  # The reflector gets none.
        assert ("A player saw" in request) == ("Legal moves: " in request)
    with arena.open_run(tmp_path / "a") as run:
        memory = run.artefacts("generation")[1]["memory"]
        seeds = {i["text"]: {run.match(each).seed for each in i["matches"]} for i in memory}
    settings = parse_spec(f"openai:m,experience={tmp_path}/a,experience_count=50").settings
    assert len(seeds) > 1
    for seed in {-1}.union(*seeds.values()):
        found = re.findall("Insight: (.*)", settings.with_experience(KUHN_TURN, seed).text)
        assert set(found) == {text for text, sources in seeds.items() if seed not in sources}
    # Insights that were carried in come from deals which this run does not know.
    more = {"opponent": "random", "memory_from": tmp_path / "a", "seed": 1}
    selfplay.evolve("kuhn_poker", server.spec(), tmp_path / "b", **SIZES, **more)
    assert not seeds.keys() & {e.text for e in reading.read_experience(tmp_path / "b").entries}


def test_training_shows_it_and_a_checkpoint_keeps_it(server, tiny_model, past, tmp_path):
    source = shutil.copytree(past, tmp_path / "source")
    rival = f"panel:vote,members=[{server.spec()}],copies=2"
    keys = {
        "model": tiny_model, "experience": str(source), "experience_count": 1, "steps": 1,
        "matches_per_step": 8, "evaluation_deals": 1, "opponents": ["self", rival],
        "warm_start_agent": "nash", "warm_start_updates": 1, "warm_start_turns": 2, "whitening": 0,
    }  # fmt: skip
    with pytest.raises(InputError, match="set another seed"):
        selfplay.train(KUHN, tmp_path / "run", **keys, seed=7)
    with pytest.raises(InputError, match="a panel cannot be trained"):
        selfplay.train(KUHN, tmp_path / "run", model=rival)
    selfplay.train(KUHN, tmp_path / "run", **keys)
    matches = export(tmp_path / "run")
    own = [t for m in matches for t in m["turns"] if re.match("policy|step", m["seats"][t["seat"]])]
    assert {turn["prompt"].count("A player saw") for turn in own} == {1}
    assert any("panel:vote" in match["seats"] for match in matches)
    shutil.rmtree(source)
    for option, expected in (("", True), (",experience=none", False)):
        match = arena.play("kuhn_poker", [f"hf:{tmp_path}/run{option}", "random"])
        assert ("A player saw" in match.turns[0].prompt) == expected


def test_a_recipe_reads_it_in_a_process_that_has_imported_nothing_else(past):
    keys = {"experience": str(past)}
    script = f"from selfplay.recipe.files import load_recipe; load_recipe('mars', {keys})"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_game_that_the_experience_lacks_gets_a_warning_and_the_usual_prompt(server, past, caplog):
    match = arena.play("leduc_poker", [server.spec(f"experience={past}"), "random"])
    assert "has nothing of leduc_poker" in caplog.text
    usual = arena.play("leduc_poker", [server.spec(), "random"])
    assert [turn.prompt for turn in match.turns] == [turn.prompt for turn in usual.turns]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"experience": "no/such/run"}, "is not a run"),
        ({"experience": None, "experience_count": 5}, "needs experience"),
        ({"prompt": {"text": "{{ view }}"}}, "a template that prints"),
    ],
)
def test_options_that_cannot_work_are_refused(past, options, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_spec("openai:m", {"experience": past} | options)
