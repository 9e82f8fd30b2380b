"""`openspiel:GAME_STRING`. benchmarks/openspiel_sweep.py tries every game."""

from random import Random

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


def turns(string, choose):
    """Each turn's seat, text and move. `choose` takes the moves and gives one, or None to stop."""
    env, seen = games.make(f"openspiel:{string}"), []
    env.reset(seed=0)
    while len(seen) < 40:
        observation, *_, info = env.last()
        seen.append((env.agent_selection, observation["text"], move := choose([*info["moves"]])))
        if move is None:
            break
        env.step(info["moves"][move])
    return seen


def turns_after(string, moves):
    remaining = iter(moves)
    return turns(string, lambda _: next(remaining, None))


@pytest.mark.parametrize(
    ("string", "is_hidden"),
    [
        ("dark_hex(board_size=4)", True),
        ("misere(game=dark_hex())", True),
        ("dark_hex_ir", True),
        ("phantom_ttt", True),
        ("phantom_ttt_ir", True),
        ("phantom_go(board_size=4)", True),
        ("kriegspiel", True),
        ("dark_hex(obstype=reveal-numturns)", False),
    ],
)
def test_a_failed_try_changes_nothing_that_the_opponent_reads(string, is_hidden):
    unchanged = []
    for seed in range(8):
        rng = Random(seed)
        played = turns(string, lambda moves, rng=rng: rng.choice(moves) if moves else None)[:-1]
        for at, (seat, _, _) in enumerate(played[:-1]):
            # After a failed try the seat moves again, and later the opponent does.
            later = [n for n in range(at + 1, len(played)) if played[n][0] != seat]
            # In Go, a pass without the try before it might end the match.
            if later and later[0] > at + 1 and "PASS" not in played[later[0] - 1][2]:
                without = [move for n, (*_, move) in enumerate(played[: later[0]]) if n != at]
                unchanged.append(turns_after(string, without)[-1][:2] == played[later[0]][:2])
    assert set(unchanged) == {is_hidden}


@pytest.mark.parametrize(
    ("string", "one", "other"),
    [
        ("dark_chess", ["a3"], ["Na3"]),
        ("rbc", ["Sense d3", "h2g3"], ["Sense d3", "h2h3"]),
        ("dark_hex(gameversion=adh)", ["a1", "a1"], ["a1", "b1"]),
        ("latent_ttt", ["x(0,0)", "o(0,0)"], ["x(0,0)", "o(1,1)"]),
    ],
)
def test_an_unseen_move_leaves_no_trace(string, one, other):
    assert turns_after(string, one)[-1] == turns_after(string, other)[-1]


def test_a_seat_still_reads_of_its_own_tries():
    assert turns_after("dark_hex", ["a1", "a1"])[-1][1] == "You are player 1.\nx..\n...\n...\n1,0"
    assert turns_after("kriegspiel", ["d2e3"])[-1][1].endswith("d2e3 Illegal move.")


def test_only_games_whose_text_was_cut_have_a_new_version():
    assert [games.info(f"openspiel:{g}").version for g in ("dark_hex", "dark_hex_ir")] == ["2", "1"]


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
