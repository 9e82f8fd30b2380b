"""Replays a stored match on its board. Nothing that a run names is loaded as code or opened."""

import re
from dataclasses import dataclass
from typing import Any

from arena.records import Match, Turn
from games import SILENCE, InputError
from games.chance import Chance
from games.library import GAMES
from games.registry import definition
from games.rules import Game, View

# Text parameters can name files, and large numbers can fill the memory.
_PLAIN_OPENSPIEL = re.compile(
    r"openspiel:\w+(\((\w+=(-?\d{1,2}(\.\d+)?|[Tt]rue|[Ff]alse)(, ?|(?=\))))*\))?(,opening=\d+)?"
)


def trusted_rules(spec: str) -> Game[Any] | None:
    """The rules of a built-in game, or of an OpenSpiel game whose parameters are harmless."""
    if spec.partition(",")[0] not in GAMES and not _PLAIN_OPENSPIEL.fullmatch(spec):
        return None
    try:
        return definition(spec)
    except InputError:
        return None


@dataclass(frozen=True, slots=True)
class Playback:
    """A stored match that can be shown at any position.

    Position `n` is the one before turn `n`, counted from 0. The last is after every turn.
    """

    rules: Game[Any]
    match: Match
    steps: tuple[tuple[int, str], ...]
    """The action and message of each move that was made, the prefix first."""

    def state(self, position: int) -> Any:
        state = self.rules.deal(Chance(self.match.seed))
        for action, message in self.steps[: len(self.match.prefix) + position]:
            self.rules.apply(state, action, message)
        return state

    def view(self, position: int, seat: int | None) -> View:
        """What `seat` knew, or the whole truth for None."""
        return self.rules.view(self.state(position), seat)

    def view_after(self, position: int, move: str) -> View:
        """The whole truth, had `move` been played."""
        state = self.state(position)
        self.rules.apply(state, self.rules.moves(state)[move], "")
        return self.rules.view(state, None)


def play_back(match: Match) -> Playback | None:
    """A match's playback, or None if its rules are not trusted or no longer give its record."""
    if (rules := trusted_rules(match.game)) is None:
        return None
    state, steps = rules.deal(Chance(match.seed)), []

    def play(move: str, message: str) -> bool:
        legal = {} if rules.to_move(state) is None else rules.moves(state)
        if move in legal:  # OpenSpiel takes any action, and may crash on it.
            steps.append((legal[move], message))
            rules.apply(state, *steps[-1])
        return move in legal

    if not all(play(move, "") for move in match.prefix):
        return None
    for turn in match.turns:
        if rules.to_move(state) != turn.seat:
            return None
        if not _shows(rules, state, turn):
            return None
        made = turn.move is not None or turn.message is not None
        if made and not play(turn.move or SILENCE, turn.message or ""):
            return None
    return Playback(rules, match, tuple(steps))


def _shows(rules: Game[Any], state: Any, turn: Turn) -> bool:
    """Whether this state gives the turn's recorded text, now or in an earlier version."""
    if rules.render(rules.view(state, turn.seat)) == turn.observation:
        return True
    return turn.observation in rules.earlier_texts(state, turn.seat)
