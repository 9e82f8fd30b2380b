import json
import shutil
import subprocess
from importlib import import_module
from pathlib import Path
from random import Random

import pytest

import arena
from agents import Reply, Usage
from arena.records import Fixture
from arena.reports.exports import as_data
from arena.store.totals import spending
from benchmarks import identical_agents
from tests.support import ALWAYS_BET, ARENA, KING_ONLY, TAKE_AWAY, Bot, cli, export, flags


def rate(folder, game, agents, **settings):
    arena.tournament(game, agents, folder, **settings)
    board = json.loads(cli("leaderboard", folder, "--json").stdout)
    for style in ("table", "csv", "markdown"):
        assert "nan" not in cli("leaderboard", folder, "--format", style).stdout.lower().split()
    (rows,), (details,) = board["games"].values(), board["details"].values()
    return {row["agent"]: row for row in rows}, details, " ".join(details["notes"])


def constant(move):
    return Bot(lambda _: move)


def test_always_betting_wins_more_hands_and_ranks_lower(tmp_path):
    rows, details, _ = rate(tmp_path, "kuhn_poker", [ALWAYS_BET, "nash"], deals=2000)
    won = [m["returns"][m["seats"].index("always_bet")] > 0 for m in export(tmp_path)]
    assert sum(won) / len(won) == pytest.approx(0.59, abs=0.02)
    assert (list(rows), details["ordered_by"]) == (["nash", "always_bet"], "mean_return")
    assert rows["nash"]["ahead_of_next"]
    assert rows["nash"]["mean_return"] == pytest.approx(0.111, abs=0.05)


def test_king_only_wins_more_deals_and_is_not_called_better(tmp_path):
    rows, _, notes = rate(tmp_path, "kuhn_poker", [KING_ONLY, "nash"], deals=2000)
    assert rows["king_only"]["mu"] > rows["nash"]["mu"]
    assert [row["rank_interval"] for row in rows.values()] == [[1, 2], [1, 2]]
    assert "cannot be told apart" in notes


def test_a_note_says_when_trueskill_disagrees(tmp_path):
    def timid(decision):
        passive, active = decision.legal_moves
        return active if "King" in decision.text and decision.rng.random() < 0.8 else passive

    rows, _, notes = rate(tmp_path, "kuhn_poker", {"timid": Bot(timid), "nash": "nash"}, deals=2000)
    assert list(rows) == ["nash", "timid"]
    assert "TrueSkill disagrees, and puts timid above nash" in notes


def test_a_cooperative_game_has_team_scores_and_no_winner(tmp_path):
    rows, details, _ = rate(
        tmp_path, "tiny_hanabi", {"middle": constant("middle"), "r": "random"}, deals=400
    )
    assert {(row["rank"], row["mu"], row["elo"]) for row in rows.values()} == {(None, None, None)}
    assert rows["middle"]["self_play"] == 8
    assert rows["r"]["self_play_interval"][0] < 3.7222 < rows["r"]["self_play_interval"][1]
    assert rows["middle"]["with_others"] == rows["r"]["with_others"] < 8
    assert len(details["cross_play"]) == 4


def test_a_mixed_motive_game_has_own_and_joint_returns(tmp_path):
    rows, _, notes = rate(
        tmp_path, "prisoners_dilemma", {"t": "scripted", "d": constant("defect")}, deals=6
    )
    assert [(row["mean_return"], row["joint_return"]) for row in rows.values()] == [
        (14, 23),
        (9, 23),
    ]
    assert "10 of 12 matches repeat" in notes


def test_returns_against_different_partners_rank_nobody(tmp_path):
    field = {"a": constant("defect"), "b": constant("cooperate"), "c": constant("defect")}
    rows, _, notes = rate(tmp_path, "prisoners_dilemma", field, deals=6, schedule="field")
    assert {row["rank"] for row in rows.values()} == {None}
    assert "different partners" in notes


def test_a_hidden_role_game_has_win_rates_by_role(tmp_path):
    rows, details, _ = rate(tmp_path, "avalon,talk=false", ["random", "scripted"], deals=12)
    assert rows["scripted"]["mu"] > rows["random"]["mu"]
    assert list(rows) == ["scripted", "random"]
    assert {cell["role"] for cell in details["role_win_rates"]} == {
        "Merlin",
        "Servant",
        "Assassin",
        "Minion",
    }


def test_a_cycle_gets_a_warning_and_level_nash_ratings(tmp_path):
    field = {name: constant(name.split()[0]) for name in ("rock", "paper", "scissors", "rock too")}
    rows, _, notes = rate(tmp_path, "rock_paper_scissors", field, deals=10)
    assert "cyclic" in notes
    assert {row["nash"] for row in rows.values()} == {0}
    assert rows["paper"]["mean_return"] > 0


def test_failures_and_spend_stand_beside_the_rating(tmp_path):
    def clumsy(decision):
        if "Jack" in decision.text and decision.seat == 0 and len(decision.view["history"]) == 2:
            raise RuntimeError("lost it")
        fails = "Queen" in decision.text or not decision.refused
        return Reply(text="?" if fails else decision.legal_moves[0], usage=Usage(3, 2, 0.01))

    bot = Bot(clumsy)
    rows, _, notes = rate(tmp_path, "kuhn_poker", {"clumsy": bot, "nash": "nash"}, deals=60)
    row, matches = rows["clumsy"], export(tmp_path)
    void_deals = {match["deal"] for match in matches if match["outcome"] == "void"}
    replies = sum(1 + len(t["refused"]) for m in matches for t in m["turns"] if t["cost"])
    assert row["matches"] == 2 * (60 - len(void_deals)) < 120
    assert row["forfeit_rate"] == sum(match["outcome"] == "forfeit" for match in matches) / 120
    assert (row["retry_rate"], row["void_rate"], row["tokens"]) == (
        1,
        len(void_deals) / 120,
        5 * replies,
    )
    assert row["without_forfeits"] > row["mean_return"]
    assert rows["nash"]["forfeit_rate"] == 0
    assert "not rated" in notes


def test_one_deal_or_one_agent_gives_a_plain_statement(tmp_path):
    rows, _, notes = rate(tmp_path / "deal", "tic_tac_toe", ["minimax", "random"], deals=1)
    assert rows["minimax"]["elo_interval"] is None
    assert "Too few deals" in notes
    assert "Only one agent" in rate(tmp_path / "agent", "werewolf", ["random"], deals=5)[2]


def test_several_runs_pool_what_is_alike_and_part_what_is_not(tmp_path):
    def run(name, agents, game="tic_tac_toe", **settings):
        arena.tournament(game, agents, tmp_path / name, deals=6, **settings)
        return tmp_path / name

    first = run("first", ["a=mcts:20", "random"])
    more = arena.leaderboard(
        first, run("seed", ["a=mcts:20", "random"], seed=1), run("same", ["random", "a=mcts:20"])
    )
    assert [row["matches"] for row in more["games"]["tic_tac_toe"]] == [36, 36]
    assert [row["deals"] for row in more["games"]["tic_tac_toe"]] == [12, 12]
    apart = arena.leaderboard(first, run("other", ["a=mcts:2", "b=random"]))
    assert {(r["agent"], r["group"]) for r in apart["games"]["tic_tac_toe"]} == {
        ("a", 1),
        ("random", 1),
        ("a (2)", 2),
        ("b", 2),
    }
    assert "never met" in " ".join(apart["details"]["tic_tac_toe"]["notes"])
    overall = arena.leaderboard(first, run("four", ["a=mcts:20", "random"], "connect_four"))[
        "overall"
    ]
    assert [(row["agent"], row["games"], row["nash"]) for row in overall] == [
        ("a", 2, 1),
        ("random", 2, 0),
    ]


def test_a_copy_of_a_run_counts_once(tmp_path):
    def fragile(decision):
        if broken and "King" in decision.text:
            raise RuntimeError("lost it")
        return decision.legal_moves[0]

    broken, field = True, {"fragile": Bot(fragile), "nash": "nash", "random": "random"}
    run, copy = tmp_path / "run", tmp_path / "copy"
    arena.tournament("kuhn_poker", field, run, deals=10)
    shutil.copytree(run, copy)
    alone, both = arena.leaderboard(run), arena.leaderboard(run, copy)
    assert {**both, "notes": []} == alone
    assert "60 matches of kuhn_poker" in both["notes"][0]

    broken = False
    arena.tournament("kuhn_poker", field, copy, deals=15, retry_void=True)
    for runs in ((run, copy), (copy, run), (copy,)):
        assert [row["matches"] for row in arena.leaderboard(*runs)["games"]["kuhn_poker"]] == [
            60
        ] * 3


def test_a_table_that_was_played_again_counts_again_and_a_seeded_one_does_not(tmp_path):
    def unseeded(seed):
        rng = Random(seed)
        # The first deal differs, and of the later matches many repeat by chance.
        return Bot(lambda d: d.legal_moves[seed if d.match_id in first else rng.randrange(2)])

    first = {Fixture("kuhn_poker", 0, 0, ("free", name)).id for name in ("a", "b")}
    runs = [tmp_path / "0", tmp_path / "1"]
    for seed, run in enumerate(runs):
        arena.tournament(
            "kuhn_poker", {"free": unseeded(seed), "a": "nash", "b": "nash"}, run, deals=10
        )
    rows = arena.leaderboard(*runs)["games"]["kuhn_poker"]
    assert {row["agent"]: row["matches"] for row in rows} == {"free": 80, "a": 60, "b": 60}


def test_seven_random_agents_may_each_have_any_rank(tmp_path):
    rows, _, _ = rate(tmp_path, "tic_tac_toe", dict.fromkeys("0123456", "random"), deals=5)
    assert [row["rank_interval"] for row in rows.values()] == [[1, 7]] * 7
    # The benchmark, which stores nothing, plays these very matches.
    played = identical_agents.round_robin("tic_tac_toe", 7, 5, seed=0)
    assert [match["turns"] for match in export(tmp_path)] == [
        json.loads(json.dumps(as_data(match)))["turns"] for match in played
    ]


def test_identical_agents_are_seldom_told_apart():
    """benchmarks/identical_agents.py runs enough seeds for a tight figure."""
    game = "rock_paper_scissors,throws=1"
    played = (identical_agents.round_robin(game, 7, 10, seed) for seed in range(25))
    counts = identical_agents.told_apart(played, sizes=(3, 7), lengths=(5, 10))
    assert len(counts) == 4
    assert counts.total() <= 0.07 * 25 * 4


def test_versions_of_a_game_are_not_pooled(tmp_path):
    source, file = Path(TAKE_AWAY.split(":")[1]).read_text(), tmp_path / "game.py"

    def play(version, out):
        file.write_text(source.replace('"version": 1', f'"version": {version}'))
        command = [
            "tournament",
            "--game",
            f"py:{file}:env",
            *flags("agent", "a=random", "b=random"),
        ]
        return subprocess.run(
            [ARENA, *command, "--deals", "2", "--out", tmp_path / out], capture_output=True
        )

    assert [play(1, "one").returncode, play(2, "two").returncode, play(2, "one").returncode] == [
        0,
        0,
        2,
    ]
    board = arena.leaderboard(tmp_path / "one", tmp_path / "two")
    assert len(board["games"]) == 2
    assert "another version" in board["notes"][0]


def test_the_adaptive_schedule_spends_deals_where_they_are_needed(tmp_path):
    field = ["random", "minimax", "twin=random"]
    command = [
        "tournament",
        "--game",
        "tic_tac_toe",
        *flags("agent", *field),
        "--schedule",
        "adaptive",
        "--tolerance",
        40,
    ]
    assert "not settled" in cli(*command, "--deals", 10, "--out", tmp_path / "resumed").stdout
    for out in ("resumed", "whole"):
        assert "is settled" in cli(*command, "--deals", 5000, "--out", tmp_path / out).stdout
    cells = arena.leaderboard(tmp_path / "whole")["details"]["tic_tac_toe"]["head_to_head"]
    deals = {cell["opponent"]: cell["deals"] for cell in cells if cell["agent"] == "random"}
    assert 5 * deals["minimax"] < deals["twin"] < 5000
    assert export(tmp_path / "resumed") == export(tmp_path / "whole")


def test_the_population_benchmark(monkeypatch):
    """On three bots. `test_baselines` has the published figure for all."""
    bots = ["rockbot", "rotatebot", "freqbot2"]
    monkeypatch.setattr(import_module("arena.measures.population"), "bot_names", lambda: bots)
    found = json.loads(cli("population", "roshambo:rockbot", "--deals", 1, "--json").stdout)
    assert found["returns"] == pytest.approx(
        {"rockbot": 0, "rotatebot": 0, "freqbot2": -1000}, abs=1
    )
    assert found["population_return"] == pytest.approx(-333, abs=1)
    assert (found["exploitability"], found["worst_opponent"]) == (999, "freqbot2")
    assert found["aggregate"] == found["population_return"] - 999


def test_spending_tells_no_price_from_free_and_counts_void_matches(tmp_path):
    def paying(cost, fails=False):
        def choose(decision):
            if fails and decision.earlier:
                raise RuntimeError("down")
            return Reply(decision.legal_moves[0], usage=Usage(3, 2, cost))

        return Bot(choose)

    players = {"free": paying(0.0), "unpriced": paying(None), "broken": paying(0.25, fails=True)}
    arena.tournament("tic_tac_toe", players, tmp_path, deals=1)
    board = arena.leaderboard(tmp_path)
    rows = {row["agent"]: row for row in board["games"]["tic_tac_toe"]}
    (broken,) = board["details"]["tic_tac_toe"]["unrated"]
    assert {agent: row["priced"] for agent, row in rows.items()} == {
        "free": True,
        "unpriced": False,
    }
    assert (rows["free"]["void_rate"], rows["free"]["own_void_rate"]) == (0.5, 0)
    assert (broken["agent"], broken["own_void_rate"], broken["cost"]) == ("broken", 1, 1)
    with arena.open_run(tmp_path) as run:
        totals = {spent.agent: spent for spent in spending(run)}
    assert (totals["broken"].cost, totals["broken"].void_cost) == (1, 1)
    assert (totals["free"].cost, totals["unpriced"].cost) == (0, None)
    assert 0 < totals["free"].void_tokens < totals["free"].tokens == rows["free"]["tokens"]


def test_a_mixed_motive_game_has_returns_by_partner_and_stays_out_of_overall(tmp_path):
    players = {"first": Bot(lambda d: d.legal_moves[0]), "last": Bot(lambda d: d.legal_moves[-1])}
    dilemma = "prisoners_dilemma,rounds=2"
    arena.tournament(["kuhn_poker", dilemma, "tic_tac_toe"], players, tmp_path, deals=1)
    board = arena.leaderboard(tmp_path)
    cells = board["details"][dilemma]["pair_returns"]
    scores = {(cell["agent"], cell["partner"]): cell["score"] for cell in cells}
    assert scores == {("first", "last"): 0, ("last", "first"): 10}
    assert board["overall_games"] == ["kuhn_poker", "tic_tac_toe"]
