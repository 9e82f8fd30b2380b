"""A result between two players as a match, with its moves where the game's rules are known."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import games
from agents import Attempt, Reply
from arena.analysis.playback import trusted_rules
from arena.records import Match, Turn
from games import InputError
from games.chance import Chance
from games.registry import is_plain
from games.rules import Game

_ROLES, _NO_SIDES = ("first", "second"), (None, None)
_VOID: dict[str, Any] = {"fault": "error", "reason": "The imported file gives no result."}
_STARTING_SQUARE = re.compile(r"(?<=^[KQRBN])[a-h]?[1-8]?(?=[a-h][1-8])")


class Result(NamedTuple):
    """Two players, the one who moved first named first, and its score from 0 to 1 or None."""

    game: str
    players: tuple[str, str]
    score: float | None


def without_moves(result: Result, number: int, seed: int) -> Match:
    """Its game never has one of our games' names, whose boards and prices would need moves."""
    game, players, score = result
    return Match(
        _apart(game), number, seed, players, roles=_ROLES, sides=_NO_SIDES, turns=(),
        **({"outcome": "void", "returns": (), **_VOID} if score is None else
           {"outcome": "finished", "returns": (2 * score - 1, 1 - 2 * score)}),
    )  # fmt: skip


def with_moves(
    result: Result, number: int, seed: int, moves: Sequence[str], has_refused: bool = False
) -> Match:
    """With `has_refused`, a move that is not legal is an attempt, after which its seat goes on."""
    rules, spec = _rules(result.game)
    state, turns, attempts, left_out = rules.deal(Chance(seed)), [], list[Attempt](), 0
    first = rules.to_move(state)
    for at, written in enumerate(moves):
        if (seat := rules.to_move(state)) is None:
            left_out = len(moves) - at
            break
        legal = rules.moves(state)
        if (move := _legal_move(written, legal)) is None and not has_refused:
            raise ValueError(f"move {at + 1}, {written[:20]!r}, is not legal in {spec}")
        problem = None if move else "That is not one of the legal moves."
        attempts.append(Attempt(Reply(move) if move else Reply(text=written), problem))
        if move or at == len(moves) - 1:
            text = rules.render(rules.view(state, seat))
            turns.append(Turn(seat, text, tuple(legal), tuple(attempts), move))
            attempts = []
        if move:
            rules.apply(state, legal[move], "")
    bare, way = without_moves(result, number, seed), -1 if first else 1
    returns, reason = bare.returns[::way], bare.reason
    if rules.to_move(state) is not None:
        reason = reason or "The file gives this result, though the position is still open."
    elif returns and (left_out or tuple(rules.returns(state)) != returns):
        # People must claim a draw in chess, and may play on.
        if rules.name != "chess" or any(rules.returns(state)):
            found = "go on after its end" if left_out else "give another result"
            raise ValueError(f"the moves of this match {found}")
        reason = f"Our rules end in a draw here. The game went on for {left_out} more moves."
    return Match(
        spec, number, seed, result.players[::way], outcome=bare.outcome, returns=returns,
        roles=(rules.role(state, 0), rules.role(state, 1)), sides=_NO_SIDES, turns=tuple(turns),
        fault=bare.fault, reason=reason,
    )  # fmt: skip


@cache
def _apart(game: str) -> str:
    return f"{game.partition(',')[0]} (results only)" if is_plain(game) else game


@cache
def _rules(name: str) -> tuple[Game[Any], str]:
    rules = trusted_rules(name) or trusted_rules(re.sub(r"[ -]", "_", name.lower()))
    if rules is None:
        raise InputError(f"moves need one of our games, and {name!r} is none; name it with --game")
    game = games.info(name if trusted_rules(name) else rules.name)
    if game.has_chance or game.players != 2 or game.return_range != (-1, 1):
        raise InputError(f"moves need a game of two without chance, which {game.spec} is not")
    return rules, game.spec


def _legal_move(written: str, legal: Mapping[str, int]) -> str | None:
    """The one legal move that is meant. Chess has several spellings for each."""
    if written in legal:
        return written
    for plain in (_unmarked, lambda move: _STARTING_SQUARE.sub("", _unmarked(move)), str.lower):
        if len(fitting := [move for move in legal if plain(move) == plain(written)]) == 1:
            return fitting[0]
    return None


def _unmarked(move: str) -> str:
    return re.sub(r"[+#!?=]|(?<=.)x", "", move).replace("0-0-0", "O-O-O").replace("0-0", "O-O")
