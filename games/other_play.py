"""Other-play: each partner reads a game's interchangeable words in an order of its own.

A convention such as "red means play" then fails, and a team has to find one that a stranger could.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from games.rules import Game, View
from games.wrapper import WrappedState, Wrapper

Labels = dict[str, str]
"""For each of the game's own words, the one that a seat reads in its place."""


@dataclass(slots=True)
class RelabelledState(WrappedState):
    """A match with other-play: the game's own state, and each seat's words."""

    labels: list[Labels]


class OtherPlay(Wrapper[RelabelledState]):
    """A cooperative game whose `symmetries` are shuffled at each deal, for all but the first seat.

    No text or view tells a seat its shuffle. Only the actions keep the plain game's numbers.
    """

    other_play: bool = False

    @classmethod
    def refusal(cls, game: Game[Any]) -> str | None:
        return None if game.symmetries else "games that declare symmetries, as Hanabi does"

    def deal(self, chance: Random) -> RelabelledState:
        state = RelabelledState(self.game.deal(chance), [{}])
        for _ in range(1, self.seats):
            shuffles = ((words, chance.sample(words, len(words))) for words in self.game.symmetries)
            state.labels.append({a: b for own in shuffles for a, b in zip(*own, strict=True)})
        return state

    def moves(self, state: RelabelledState) -> dict[str, int]:
        moves, labels = self.game.moves(state.game), state.labels[self.to_move(state) or 0]
        renamed = {self._word.sub(lambda w: labels.get(w[0], w[0]), m): a for m, a in moves.items()}
        # Moves that differ only in such a word are listed in the words' order, as the game does.
        kinds = [self._word.sub("", move) for move in renamed]
        places = {
            move: (kinds.index(kind), [*map(self._words.index, self._word.findall(move))])
            for move, kind in zip(renamed, kinds, strict=True)
        }
        return {move: renamed[move] for move in sorted(places, key=places.__getitem__)}

    def view(self, state: RelabelledState, seat: int | None) -> View:
        """The whole truth is in the first seat's words, and has each seat's `labels`."""
        view = self.game.view(state.game, seat)
        if seat is None:
            return view | {"labels": [own.copy() for own in state.labels]}
        if all(word == label for word, label in state.labels[seat].items()):
            return view
        return self.game.in_usual_order(_relabelled(view, state.labels[seat]))

    @cached_property
    def _words(self) -> list[str]:
        return [word for words in self.game.symmetries for word in words]

    @cached_property
    def _word(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{'|'.join(map(re.escape, self._words))})\b")


def _relabelled(value: Any, labels: Labels) -> Any:
    if type(value) is str:
        return labels.get(value, value)
    if type(value) is dict:
        return {labels.get(key, key): _relabelled(own, labels) for key, own in value.items()}
    return [_relabelled(own, labels) for own in value] if type(value) is list else value
