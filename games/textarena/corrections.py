"""Where TextArena 0.7.4 pays otherwise than a game's rules say, and what is done about it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

Step = Callable[[Any, str], None]
"""Plays an action in an environment."""

_KUHN_MOVE = re.compile(r"\[(check|bet|fold|call)\]", re.IGNORECASE)


def original_step(env: Any, action: str) -> None:
    env.step(action)


def _kuhn_poker(env: Any, action: str) -> None:
    """A bet and a call each put a chip into the pot."""
    move, table = _KUHN_MOVE.search(action), env.state.game_state
    if move and move[1].lower() in ("bet", "call"):
        table["player_chips"][env.state.current_player_id] -= 1
        table["pot"] += 1
    env.step(action)


def _indian_poker(env: Any, action: str) -> None:
    """After a hand of two checks, the next hand's first check does not end it."""
    table = env.state.game_state
    hand = table["current_round"]
    env.step(action)
    if table["current_round"] != hand:
        table["second_check"] = False


def _simple_negotiation(env: Any, action: str) -> None:
    """An offer that was rejected cannot be accepted later."""
    table = env.state.game_state
    offer = table["current_offer"]
    env.step(action)
    if table["current_offer"] is offer:
        table["current_offer"] = None


def _lines_of_action(env: Any, action: str) -> None:
    """A player whose pieces are connected by the other's capture has won."""
    mover = env.state.current_player_id
    env.step(action)
    if not env._connected("OX"[mover]) and env._connected("OX"[1 - mover]):
        env.state.set_winner(1 - mover, "All pieces connected.")


def _high_society(env: Any, action: str) -> None:
    """The cash that is left counts."""
    env.step(action)
    table = env.state.game_state
    money, prestige = table["player_money"], table["player_prestige"]
    _pay_by(env, {seat: sum(money[seat]) + prestige[seat] for seat in money})


def _briscola(env: Any, action: str) -> None:
    """Equal points are a draw."""
    env.step(action)
    _pay_by(env, env.state.game_state["points_won"])


def _golf(env: Any, action: str) -> None:
    """Equal scores are a draw."""
    env.step(action)
    if env.state.done:
        players = env.state.game_state["players"]
        _pay_by(env, {seat: -player["score"] for seat, player in players.items()})


def _pay_by(env: Any, scores: Mapping[int, int]) -> None:
    """If the match is over, the higher of two scores wins it."""
    if env.state.done:
        lead = (scores[0] > scores[1]) - (scores[0] < scores[1])
        env.state.rewards = {0: lead, 1: -lead}


CORRECTIONS: dict[str, Step] = {
    "Briscola": _briscola,
    "Golf": _golf,
    "HighSociety": _high_society,
    "IndianPoker": _indian_poker,
    "KuhnPoker": _kuhn_poker,
    "LinesOfAction": _lines_of_action,
    "SimpleNegotiation": _simple_negotiation,
}
FAULTS = {
    "Poker": (
        "it misjudges straights and kickers, has no side pots, and ranks equal stacks by seat. "
        "Play leduc_poker or pettingzoo:classic/texas_holdem_no_limit_v6 instead"
    ),
    "QuantumTicTacToe": (
        "two lines at once always win for the second player, and the last empty cell loses for "
        "the player to move. Choose another game"
    ),
}
"""The games that pay wrongly and have no correction."""
