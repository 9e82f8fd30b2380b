"""Diplomacy: its turns, its secrets and its baseline. The adjudication is the engine's."""

import subprocess
import sys
from random import Random

import pytest

import arena
import games
from agents import Reply
from arena.analysis.playback import play_back
from arena.engine.referee import Limits, Referee
from arena.records import Fixture
from games.library.diplomacy import Diplomacy, distances
from tests.games.test_secrets import reach, shown, truth
from tests.support import Bot, cli, self_play

DUEL = "diplomacy,map=france_austria,messages=0"
SILENT = ["pass"] * 7
AUSTRIA = ["A BUD - SER", "F TRI - ALB", "A VIE - GAL"]


def holding(decision):
    return next(m for m in decision.legal_moves if m.endswith((" H", " D", "pass", "WAIVE")))


def test_no_order_is_seen_until_all_are_in():
    one, other = (
        reach("diplomacy", 0, SILENT + orders)
        for orders in (AUSTRIA, ["A BUD H", "F TRI H", "A VIE S A BUD"])
    )
    assert truth(one) != truth(other)
    while one.decision().view["phase"] == "spring 1901":
        assert shown(one) == shown(other)
        for referee in (one, other):
            referee.submit(Reply(holding(referee.decision())))
    assert "Austria: units A GAL, A SER, F ALB; centres BUD, TRI, VIE." in one.decision().text


def test_only_its_two_ends_learn_of_a_message():
    one = reach("diplomacy,years=1", 0, [("write to Italy", "Leave Trieste alone.")])
    other, readers = reach("diplomacy,years=1", 0, [("pass", "This goes to nobody.")]), set()
    while not one.result:
        if shown(one) != shown(other):
            assert "wrote to" in one.decision().text
            readers.add(one.decision().role)
        assert "nobody." not in other.decision().text
        for referee in (one, other):
            referee.submit(Reply(holding(referee.decision())))
    assert readers == {"Austria", "Italy"}


def test_a_supported_attack_a_retreat_a_build_and_the_score():
    austria = [
        *("A BUD - SER", "F TRI - VEN", "A VIE - TYR"),
        *("A SER H", "A TYR - PIE", "F VEN H"),
        *("A BUD B", "A VIE B"),
        *("A BUD H", "A PIE H", "A SER H", "F VEN H", "A VIE - TYR"),
        *("A BUD H", "A PIE - MAR", "A SER H", "A TYR H", "F VEN H"),
    ]
    orders = iter(austria)
    bot = Bot(lambda d: holding(d) if d.seat else next(orders))
    (match,) = self_play(f"{DUEL},years=2", bot)
    assert [d.view["task"] for d in bot.decisions if "winter" in d.view["phase"]] == ["build"] * 2
    assert "A PIE - MAR (bounce)" in str(play_back(match).view(len(match.turns), 1)["results"])
    assert match.returns == (5 / 8 - 1 / 2, 3 / 8 - 1 / 2)


@pytest.mark.parametrize("seed", range(3))
def test_the_engine_takes_every_order_and_units_follow_centres(seed):
    referee, rng, tasks = (
        Referee(Fixture("diplomacy,years=8", 0, 0, ("",) * 7), Limits()),
        Random(seed),
        set(),
    )
    while not referee.result:
        decision = referee.decision()
        view = decision.view
        tasks.add("retreats" if "retreats" in view["phase"] else view["task"])
        if view["phase"].startswith("spring"):
            pairs = zip(view["units"], view["centres"], strict=True)
            assert all(len(units) <= len(centres) for units, centres in pairs)
        referee.submit(Reply(rng.choice(decision.legal_moves), ""))
    state = referee.env.position
    assert (referee.result.outcome, state.engine.error) == ("finished", [])
    assert {"build", "disband", "message"} <= tasks


def test_a_match_is_the_same_in_another_process():
    """The engine keeps orders in sets, whose order goes by each process's salt."""
    code = "import arena; print([t.move for t in arena.play('diplomacy', ['random'] * 7).turns])"
    moves = [turn.move for turn in arena.play("diplomacy", ["random"] * 7).turns]
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(moves)


def test_the_greedy_baseline_wins_alone_against_random():
    for seats in (["scripted", "random"], ["random", "scripted"]):
        match = arena.play(f"{DUEL},years=15", seats)
        assert match.returns[seats.index("scripted")] == 0.5
    assert distances("A", "PAR")["MUN"] == 2
    assert (distances("F", "BRE")["SPA"], "PAR" in distances("F", "BRE")) == (2, False)


def test_without_the_extra_it_is_not_listed_and_says_what_to_install(monkeypatch):
    monkeypatch.setattr(Diplomacy, "is_installed", staticmethod(lambda: False))
    assert "diplomacy" not in games.names()
    result = cli("games", "diplomacy,years=29")
    assert (result.exit_code, "selfplay-arena[diplomacy]" in result.stderr) == (2, True)
