"""`openspiel:GAME_STRING`. benchmarks/openspiel_sweep.py tries every game."""

import pytest

import arena
import games
from tests.support import cli, first_decision


@pytest.mark.parametrize(
    "string",
    ["nim", "goofspiel(num_cards=4,players=3)", "negotiation", "matrix_pd", "oshi_zumo(coins=6)",
     "blotto", "tiny_bridge_2p", "dark_hex(board_size=2)"],
)  # fmt: skip
def test_other_games_pass_the_check(string):
    assert not any(arena.check_game(f"openspiel:{string}", matches=2).values())


def test_a_game_for_one_is_scored_as_a_team_of_one(tmp_path):
    assert arena.tournament("openspiel:catch", ["random", "mcts:50"], tmp_path, deals=8).complete
    rows = arena.leaderboard(tmp_path)["games"]["openspiel:catch"]
    assert [(row["agent"], row["matches"]) for row in rows] == [("mcts:50", 8), ("random", 8)]


def test_games_that_draw_inside_openspiel_follow_the_seed():
    texts = [first_decision("openspiel:negotiation", seed).text for seed in (1, 2, 1)]
    assert texts[0] == texts[2] != texts[1]


def test_hidden_cards_stay_out_and_boards_are_shown():
    assert first_decision("openspiel:kuhn_poker").text in {f"You are player 0.\n{c}" for c in "012"}
    assert "..." in first_decision("openspiel:tic_tac_toe").text
    assert games.info("openspiel:othello,opening=2").has_chance


@pytest.mark.parametrize(
    ("string", "reason"),
    [
        ("hanabi(players=7)", "OpenSpiel fails on it"),
        ("connect_four(rows=0)", "OpenSpiel fails on it"),
        ("nim(colour=3)", "colour"),
        ("mfg_garnet", "mean-field"),
        ("repeated_leduc_poker", "opponent's card"),
        ("otello", "'othello'"),
        ("pig,opening=2", "without chance"),
    ],
)
def test_refusals_give_the_reason(string, reason):
    result = cli("play", f"openspiel:{string}", "random", "random")
    assert result.exit_code == 2
    assert reason in result.stderr
