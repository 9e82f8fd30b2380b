"""What has no result, be it void, unplayed or unanswered, biases no claim."""

import json
from itertools import combinations, product

import numpy as np
import pytest

import arena
import ratings
from agents import ContextOverflow, Reply, Usage
from arena.jobs import schedule
from arena.reports.diagnosis import findings_table
from arena.reports.paper import figures
from arena.store import RunWriter
from games import info
from ratings import Result
from tests.mock_server import completion, error, legal_move
from tests.support import Bot, cli, play_at_random

ONE_THROW = "rock_paper_scissors,throws=1"


@pytest.fixture(autouse=True)
def without_saving_figures(monkeypatch):
    monkeypatch.setattr(figures, "saved", lambda figure, kind: b"")


def by_agent(rows):
    return {row["agent"]: row for row in rows}


def short_of_context(turns):
    """A random player whose context holds this many of its turns."""

    def choose(decision):
        if len(decision.earlier) >= turns:
            raise ContextOverflow("too long")
        return play_at_random(decision)

    return Bot(choose)


def printed_ranks(run):
    lines = cli("leaderboard", run, "--format", "markdown").stdout.split("###")[1].splitlines()
    cells = [line.replace("\\", "").split(" | ") for line in lines if line.startswith("| ")]
    return {agent: rank.removeprefix("| ") for rank, agent, *_ in cells[2:]}


def test_an_agent_whose_long_matches_are_void_is_not_ranked_by_its_short_ones(tmp_path):
    field = {"a": "random", "b": "random", "short": short_of_context(3)}
    arena.tournament("tic_tac_toe", field, tmp_path / "run", deals=150)
    board = arena.leaderboard(tmp_path / "run")
    rows, details = by_agent(board["games"]["tic_tac_toe"]), board["details"]["tic_tac_toe"]
    assert rows["short"]["elo"] < -40  # The matches that are left are mostly its losses.
    assert [row["rank_interval"] for row in rows.values()] == [(1, 3)] * 3
    for key in ("elo_interval", "mean_return_interval"):
        assert rows["short"][key][0] < 0 < rows["short"][key][1]
    scores = [c["score_interval"] for c in details["head_to_head"] if c["agent"] == "short"]
    assert [low < 0.5 < high for low, high in scores] == [True, True]
    assert "the matches without a result could put either ahead" in " ".join(details["notes"])
    assert set(printed_ranks(tmp_path / "run").values()) == {"1-3"}
    arena.report(tmp_path / "run", out=tmp_path / "paper")
    assert (tmp_path / "paper/ratings-tic_tac_toe.tex").read_text().count("\n1-3 &") == 3


@pytest.mark.parametrize(("void_deals", "is_ahead"), [(2, True), (12, False)])
@pytest.mark.parametrize("statistic", ["elo", "mean"])
def test_a_lead_is_claimed_if_the_void_matches_could_not_undo_it(statistic, void_deals, is_ahead):
    results = [Result(deal, ("a", "b"), (1, -1)) for deal in range(20)]
    results += [Result(20 + deal, ("a", "b"), ()) for deal in range(void_deals)]
    elo, means = ratings.bradley_terry(results).ratings, ratings.mean_returns(results)
    first, _ = ratings.rank(elo if statistic == "elo" else means)
    assert (first.agent, first.ahead_of_next) == ("a", is_ahead)
    assert (means["a"].value, means["a"].deals, elo["a"].deals) == (1, 20, 20)


def test_an_elo_interval_covers_that_of_every_end_of_the_void_matches_of_others_too():
    chain = [("a", "b"), ("b", "c"), ("c", "d")]
    known = [
        Result(deal, pair, (1, -1) if deal % 3 else (-1, 1)) for deal in range(9) for pair in chain
    ]

    def elo(ends):
        more = [Result(d, *end) for d in range(9, 14) for end in zip(chain, ends, strict=True)]
        return ratings.bradley_terry(known + more).ratings

    bounded, filled = elo([()] * 3), [elo(ends) for ends in product([(1, -1), (-1, 1)], repeat=3)]
    for agent, found in bounded.items():
        lows, highs = zip(*(each[agent].interval for each in filled), strict=True)
        assert found.interval == pytest.approx((min(lows), max(highs)), abs=0.1)


def test_a_race_is_not_settled_by_the_deals_that_are_left():
    def verdict(void):
        race = ratings.Race(["a", "b"])
        race.add(("a", "b"), ([1.0] * 4 + [np.nan] * void) * 20)
        return race.verdict("a", "b")

    assert [verdict(0), verdict(1), verdict(4)] == ["ahead", "ahead", "open"]


def test_an_adaptive_schedule_is_not_settled_by_the_deals_that_are_left(tmp_path):
    def wins_or_fails(decision):
        if decision.rng.random() < 0.4:
            raise ContextOverflow("too long")
        return "paper"

    field = {"a": Bot(wins_or_fails), "b": Bot(lambda _: "rock")}
    standing = arena.tournament(ONE_THROW, field, tmp_path, deals=60, schedule="adaptive")
    assert standing.open_pairs == {ONE_THROW: [("a", "b")]}


def test_overall_skill_leaves_out_an_unplayed_game():
    strong, other = ratings.Skill(30, 1), ratings.Skill(20, 1)
    assert ratings.overall_skill([{"a": strong, "b": other}, {"b": other}])["a"] == strong


@pytest.mark.parametrize("game", ["tiny_hanabi", "stag_hunt,rounds=1", "avalon,talk=false"])
def test_every_interval_of_every_kind_of_game_widens(game, tmp_path):
    def details(out, failing):
        def choose(decision):
            if decision.match_id in failing:
                raise RuntimeError("down")
            return play_at_random(decision)

        deals = 8 if failing else 5
        arena.tournament(game, {"a": Bot(choose), "b": Bot(choose)}, tmp_path / out, deals=deals)
        found = arena.leaderboard(tmp_path / out)["details"][game]
        cells = [c for key in ("cross_play", "pair_returns", "head_to_head") for c in found[key]]
        return [(c["score"], np.ptp(c["score_interval"])) for c in cells]

    tables = schedule.round_robin(info(game), "ab")
    later = {fixture.id for fixture in schedule.fixtures(game, tables, range(5, 8), 0)}
    whole, spoiled = details("whole", set()), details("spoiled", later)
    assert whole
    for (score, width), (same_score, wider) in zip(whole, spoiled, strict=True):
        assert (same_score, wider > width) == (score, True)


def test_matches_that_a_stop_left_unfinished_count_as_void_ones_do(tmp_path):
    field = {"paper": Bot(lambda _: "paper"), "rock": Bot(lambda _: "rock")}
    arena.tournament(ONE_THROW, field, tmp_path / "whole", deals=30)
    with arena.open_run(tmp_path / "whole") as whole, RunWriter(tmp_path / "stopped") as stopped:
        stopped.add_game(whole.games()[ONE_THROW])
        for name, identity in whole.agents().items():
            stopped.add_agent(name, identity)
        stopped.save_settings(whole.settings())
        stopped.add_matches([match for match in whole.matches() if match.deal % 3 == 2])
    assert printed_ranks(tmp_path / "whole") == {"paper": "1", "rock": "2"}
    assert printed_ranks(tmp_path / "stopped") == {"paper": "1-2", "rock": "1-2"}


def test_a_late_entrant_may_have_any_rank_and_the_run_is_called_unfinished(tmp_path):
    run, field = tmp_path / "run", {"nash": "nash", "a": "random", "b": "random"}
    arena.tournament("kuhn_poker", field, run, deals=20)
    assert arena.report(run, out=tmp_path / "paper").notes == ()
    late = Bot(lambda decision: Reply(decision.legal_moves[0], usage=Usage(5, 5, None)))
    late.batch_size = 1
    arena.tournament("kuhn_poker", field | {"late": late}, run, deals=20, max_tokens=200)
    board = json.loads(cli("leaderboard", run, "--json").stdout)
    row = by_agent(board["games"]["kuhn_poker"])["late"]
    assert (0 < row["deals"] < 5, row["rank_interval"]) == (True, [1, 4])
    assert printed_ranks(run)["late"] == "1-4"
    (note,) = board["notes"]
    assert note.startswith(f"{run} is not finished: it has 1")
    assert note.endswith(" of 240 matches.")
    assert note in cli("report", run, "--out", tmp_path / "paper").stdout
    assert "1-4 & late" in (tmp_path / "paper/ratings-kuhn_poker.tex").read_text()
    for name in ("report.html", "report.tex", "method.tex"):
        assert "is not finished" in (tmp_path / "paper" / name).read_text()


def test_a_report_says_that_training_has_stopped(tmp_path):
    with RunWriter(tmp_path / "run") as run:
        run.save_settings({"command": "train", "steps": 9})
        run.add_metrics(2, {"exploitability": 0.5})
    (note,) = arena.report(tmp_path / "run", out=tmp_path / "paper").notes
    assert note.endswith("is not finished: it has 2 of 9 steps.")


def test_runs_are_listed_apart_if_a_limit_in_which_they_differ_ended_matches(tmp_path):
    for seed, (name, limit) in enumerate({"free": 50, "ample": 20, "cut": 4}.items()):
        field = ["a=random", "b=random"]
        arena.tournament("tic_tac_toe", field, tmp_path / name, deals=2, seed=seed, max_turns=limit)
    board = arena.leaderboard(*(tmp_path / name for name in ("free", "ample", "cut")))
    assert [(game[:24], rows[0]["deals"]) for game, rows in board["games"].items()] == [
        ("tic_tac_toe", 4),
        ("tic_tac_toe (max_turns=4", 2),
    ]


@pytest.fixture(scope="module")
def specialists(tmp_path_factory):
    """Three random movers play both games, `nash` only poker and `minimax` only tic-tac-toe."""
    folder, movers = tmp_path_factory.mktemp("specialists"), ["a=random", "b=random", "c=random"]
    arena.tournament("kuhn_poker", [*movers, "nash"], folder / "poker", deals=100)
    arena.tournament("tic_tac_toe", [*movers, "minimax"], folder / "board", deals=10)
    return folder


def test_an_unplayed_game_moves_no_agent_in_the_overall_table(specialists):
    board = arena.leaderboard(specialists / "poker", specialists / "board")
    overall = by_agent(board["overall"])
    assert list(overall)[:2] == ["minimax", "nash"]
    assert all(
        low < row["elo"] < high for row in overall.values() for low, high in [row["elo_interval"]]
    )
    assert sum(overall[mover]["elo"] for mover in "abc") == pytest.approx(0, abs=1e-6)
    poker, noughts = (by_agent(rows) for rows in board["games"].values())
    for one, other in combinations("abc", 2):
        gaps = [rows[one]["elo"] - rows[other]["elo"] for rows in (poker, noughts, overall)]
        assert gaps[2] == pytest.approx((gaps[0] + gaps[1]) / 2)
    assert [overall["nash"][key] for key in ("games", "mu")] == [1, poker["nash"]["mu"]]


def test_agents_that_no_game_links_get_no_overall_place(specialists, tmp_path):
    arena.tournament("kuhn_poker", ["x=random", "y=nash"], tmp_path, deals=2)
    board = arena.leaderboard(specialists / "poker", specialists / "board", tmp_path)
    assert {"x", "y"}.isdisjoint(by_agent(board["overall"]))
    assert board["notes"][-1].endswith("never met its agents: x, y.")
    board = arena.leaderboard(specialists / "board", tmp_path)
    assert (board["overall"], "no overall table" in board["notes"][-1]) == ([], True)


def test_dpo_prefers_no_move_for_the_matches_that_it_survived(tmp_path):
    def answers(decision):
        if decision.legal_moves[0] == "fold":
            return "fold" if decision.rng.random() < 0.8 else "call"
        return "bet" if decision.rng.random() < 0.7 else "check"

    def chosen(out, fails):
        def choose(decision):
            if decision.earlier and fails:
                raise ContextOverflow("too long")
            return "fold" if decision.earlier else play_at_random(decision)

        run = tmp_path / out
        arena.tournament("kuhn_poker", {"a": Bot(choose), "b": Bot(answers)}, run, deals=100)
        turns = arena.data_frame("turns", run, agents="a")
        opening = turns[(turns["turn"] == 1) & turns["observation"].str.contains("King")]
        pairs = arena.data_frame("dpo", run, agents="a").itertuples()
        text = opening["observation"].iloc[0]
        return [row.chosen[0]["content"] for row in pairs if text in row.prompt[-1]["content"]]

    assert chosen("whole", fails=False) == ["<answer>bet</answer>"]
    assert chosen("spoiled", fails=True) == []


def verdict(diagnosis):
    return " ".join(findings_table(diagnosis).notes)


def reworded(request):
    return "Options:" in request["messages"][-1]["content"]


def test_an_agent_that_forfeits_every_reworded_question_depends_on_the_wording(server):
    server.respond = lambda r: completion("Hm.") if reworded(r) else legal_move(r)
    found = arena.diagnose("kuhn_poker", server.spec(), deals=6, retries=0)
    assert "reworded" in found["findings"]
    assert found["consistency"]["reworded"]["share"] == 0


def test_questions_that_are_void_are_no_evidence(server):
    too_long = error(400, "This model's maximum context length is 5 tokens")
    server.respond = lambda request: too_long if reworded(request) else legal_move(request)
    found = arena.diagnose("kuhn_poker", server.spec(), deals=5)
    assert ("reworded" in found["inconclusive"], "reworded" in found["consistency"]) == (
        True,
        False,
    )
    assert "too little evidence to judge: the prompt's wording" in verdict(found)


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        (short_of_context(0), {"deals": 6}),
        (Bot(lambda d: Reply(play_at_random(d), usage=Usage(5, 5, None))), {"max_tokens": 10}),
        ("random", {"deals": 4}),
    ],
)
def test_a_diagnosis_without_evidence_clears_nobody(agent, settings):
    found = arena.diagnose("kuhn_poker", agent, **settings)
    assert found["findings"] == []
    assert {"first_listed", "reordered"} <= set(found["inconclusive"])
    as_once_stored = {key: value for key, value in found.items() if key != "inconclusive"}
    for text in map(verdict, (found, as_once_stored)):
        assert ("too little evidence" in text, "No weakness" in text) == (True, False)


def test_a_diagnosis_with_evidence_may_show_no_weakness():
    found = arena.diagnose("tic_tac_toe", "minimax", deals=5)
    assert (found["inconclusive"], verdict(found)[:21]) == ([], "No weakness is shown.")
    assert "It could take a win in too few deals for that to be judged." in found["notes"]


def test_a_gain_in_the_matches_that_are_left_is_no_finding():
    def bets_or_overflows_when_told(decision):
        if "oracle" not in decision.view:
            return max(decision.legal_moves)  # Check or fold.
        if decision.rng.random() < 0.4:
            raise ContextOverflow("too long")
        return min(decision.legal_moves)

    folds = Bot(lambda decision: max(decision.legal_moves))
    found = arena.diagnose("kuhn_poker", Bot(bets_or_overflows_when_told), opponent=folds, deals=30)
    assert found["returns"]["hidden_state"]["gain"] == 1
    assert (found["findings"], "hidden_state" in found["inconclusive"]) == ([], True)
