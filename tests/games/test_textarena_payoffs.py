"""The TextArena games whose own code pays wrongly."""

from random import Random

import pytest

import games
from games.registry import definition
from tests.support import cli


def after(game, actions, arrange=None):
    """The environment of the corrected game and of the original, after the same actions."""
    envs = []
    for spec in (game, f"{game},original=true"):
        rules = definition(f"textarena:{spec}")
        state = rules.deal(Random(0))
        if arrange:
            arrange(state.env.state.game_state)
            state._adopt(state.env)
        for action in actions:
            rules.apply_text(state, action, "")
        envs.append(state.env.state)
    return envs


@pytest.mark.parametrize(
    ("actions", "won"),
    [(["bet", "call"], 2), (["check", "bet", "call"], 2), (["bet", "fold"], 1), (["check"] * 2, 1)],
)
def test_kuhn_poker_pays_its_bets(actions, won):
    chips = [state.game_state["player_chips"] for state in after("KuhnPoker-v0", actions)]
    # The next hand's antes are in its pot already.
    assert [sorted(each.values()) for each in chips] == [[-won - 1, won - 1], [-2, 0]]


def test_one_check_ends_no_hand_of_indian_poker():
    hands = [state.game_state["current_round"] for state in after("IndianPoker-v0", ["check"] * 3)]
    assert hands == [2, 3]


@pytest.mark.parametrize(
    ("answers", "traded"), [(["Accept"], [True, True]), (["Deny", "Deny", "Accept"], [False, True])]
)
def test_a_rejected_offer_is_gone(answers, traded):
    states = after("SimpleNegotiation-v0", ["Offer: 1 Wood -> 1 Ore", *answers])
    assert [state.game_state["inventory_value"][0]["change"] > 0 for state in states] == traded


def test_cash_counts_in_high_society():
    states = after("HighSociety-v0", ["11", "1"], lambda t: t.update(prestige_deck=[]))
    assert [state.rewards for state in states] == [{0: -1, 1: 1}, {0: 1, 1: -1}]


@pytest.mark.parametrize(("points", "first"), [(60, 0), (59, -1)])
def test_equal_points_draw_in_briscola(points, first):
    def last_trick(table):
        table.update(deck=[], points_won={0: points, 1: 120 - points})
        for player in table["players"].values():
            player["hand"] = [player["hand"][0] | {"points": 0}]

    corrected, original = after("Briscola-v0", ["play 1"] * 2, last_trick)
    assert (corrected.rewards, original.rewards[0]) == ({0: first, 1: -first}, first or 1)


@pytest.mark.parametrize(("more", "first"), [(0, 0), (1, -1)])
def test_equal_scores_draw_in_golf(more, first):
    def level(table):
        table["deck"] = []
        for player in table["players"].values():
            for card in player["cards"]:
                card["card"] = card["card"] | {"value": 1}
        table["players"][0]["cards"][0]["card"]["value"] += more

    corrected, original = after("Golf-v0", ["draw"], level)
    assert (corrected.rewards, original.rewards[0]) == ({0: first, 1: -first}, first or 1)


def test_a_capture_that_connects_the_opponent_loses_lines_of_action():
    def stray(table):
        table["board"] = board = [[""] * 8 for _ in range(8)]
        board[0][0] = board[7][7] = "O"
        board[0][2] = board[4][4] = board[4][5] = "X"

    env = definition("textarena:LinesOfAction-v0").deal(Random(0)).env
    rank = next(rank for rank in "18" if env.coord_to_rc(f"a{rank}") == (0, 0))
    states = after("LinesOfAction-v0", [f"a{rank}c{rank}"], stray)
    assert [state.rewards for state in states] == [{0: -1, 1: 1}, None]


@pytest.mark.parametrize("game", ["Poker-v0,players=4", "Poker-v0-long-raw", "QuantumTicTacToe-v0"])
def test_a_game_without_a_correction_is_refused(game):
    result = cli("games", f"textarena:{game}")
    assert (result.exit_code, "pays wrongly" in result.stderr) == (2, True)


def test_corrected_and_original_results_are_never_mixed():
    specs = ["KuhnPoker-v0", "KuhnPoker-v0,original=true", "TicTacToe-v0,original=true"]
    assert [
        (info.spec, info.version) for info in (games.info(f"textarena:{s}") for s in specs)
    ] == [
        ("textarena:KuhnPoker-v0", "2"),
        ("textarena:KuhnPoker-v0,original=true", "1"),
        ("textarena:TicTacToe-v0", "1"),
    ]
