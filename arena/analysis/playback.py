"""Replays a stored match on its board. Nothing that only a run names is loaded or opened."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from arena.analysis.trust import named_rules
from arena.records import Match, Turn, play_prefix
from games import SILENCE, IllegalMove, InputError
from games.chance import Chance
from games.registry import definition, is_plain
from games.rules import Game, View, text_problem


def trusted_rules(spec: str) -> Game[Any] | None:
    """The rules of a built-in or classic game, or of an OpenSpiel game with harmless parameters."""
    if not is_plain(spec):
        return None
    try:
        return definition(spec)
    except InputError:
        return None


def runnable_rules(spec: str, named: bool) -> Game[Any] | None:
    """A stored game's rules, if they are trusted or the user has `named` the game."""
    return named_rules(spec) if named else trusted_rules(spec)


@dataclass(frozen=True, slots=True)
class Playback:
    """A stored match that can be shown at any position.

    Position `n` is the one before turn `n`, counted from 0. The last is after every turn.
    """

    rules: Game[Any]
    match: Match
    steps: tuple[tuple[int | str, str], ...]
    """The action or free text, and the message, of each move that was made after the prefix."""

    def state(self, position: int) -> Any:
        """A new copy of the rules' state at a position."""
        state = _first_position(self.rules, self.match)
        for action, message in self.steps[:position]:
            _apply(self.rules, state, action, message)
        return state

    def view(self, position: int, seat: int | None) -> View:
        """What `seat` knew, or the whole truth for None."""
        return self.rules.view(self.state(position), seat)

    def truths(self) -> Iterator[View]:
        """The whole truth at the first position, and after each move."""
        return (self.rules.view(state, None) for state in self.states())

    def states(self) -> Iterator[Any]:
        """The first position, and that after each move. It is one state, which changes."""
        yield (state := self.state(0))
        for action, message in self.steps:
            _apply(self.rules, state, action, message)
            yield state

    def view_after(self, position: int, move: str) -> View:
        """The whole truth, had `move` been played."""
        state = self.state(position)
        _play(self.rules, state, move, "")
        return self.rules.view(state, None)


def play_back(match: Match, named: bool = False) -> Playback | None:
    """A match's playback, or None if its rules are not trusted or no longer give its record.

    `named` says that the user has named this game, so that its code may run.
    """
    if (rules := runnable_rules(match.game, named)) is None:
        return None
    steps = []
    try:
        state = _first_position(rules, match)
        for turn in match.turns:
            if rules.to_move(state) != turn.seat or not _shows(rules, state, turn):
                return None
            if turn.move is not None or turn.message is not None:
                message = turn.message or ""
                action = _play(rules, state, turn.move or SILENCE, message)
                steps.append((action, message))
    except IllegalMove:
        return None
    return Playback(rules, match, tuple(steps))


def with_observations(match: Match, named: bool = False) -> Match | None:
    """A match whose turns have only their prompts, with the game's own texts and legal moves."""
    if (rules := runnable_rules(match.game, named)) is None:
        return None
    turns = []
    try:
        state = _first_position(rules, match)
        for turn in match.turns:
            if rules.to_move(state) != turn.seat:
                return None
            text, legal = rules.render(rules.view(state, turn.seat)), tuple(rules.moves(state))
            turns.append(replace(turn, observation=text, legal_moves=legal))
            if turn.move is not None or turn.message is not None:
                _play(rules, state, turn.move or SILENCE, turn.message or "")
    except IllegalMove:
        return None
    return replace(match, turns=tuple(turns))


def _first_position(rules: Game[Any], match: Match) -> Any:
    """The state before a match's first turn: its deal, and then its prefix."""
    chance = Chance(match.seed)
    state = rules.deal(chance)
    play_prefix(match, partial(_play, rules, state), chance.seed)
    return state


def _play(rules: Game[Any], state: Any, move: str, message: str) -> int | str:
    """Make a move by its name or play a free text, and return the action or the text."""
    if rules.to_move(state) is None:
        raise IllegalMove("the match is over")
    legal = rules.moves(state)
    # OpenSpiel takes any action, and may crash on it.
    if move not in legal and (not rules.free_text(state) or text_problem(move)):
        raise IllegalMove(f"{move!r} is not legal here")
    action = legal.get(move, move)
    _apply(rules, state, action, message)
    return action


def _apply(rules: Game[Any], state: Any, action: int | str, message: str) -> None:
    if isinstance(action, str):
        rules.apply_text(state, action, message)
    else:
        rules.apply(state, action, message)


def _shows(rules: Game[Any], state: Any, turn: Turn) -> bool:
    """Whether this state gives the turn's recorded text, now or in an earlier version."""
    if rules.render(rules.view(state, turn.seat)) == turn.observation:
        return True
    return turn.observation in rules.earlier_texts(state, turn.seat)
