"""Self-set tasks: a match's first moves are made to pose a position, and not to win."""

from dataclasses import dataclass
from random import Random
from typing import Any

from pydantic import Field

from games.rules import Game, View
from games.wrapper import WrappedState, Wrapper

SETTING = "You set the task. Move so that the position is neither easy nor hopeless."
"""The last line of a turn's text, while the task is being set."""


@dataclass(slots=True)
class TaskState(WrappedState):
    """A match with a task: the game's own state, and how many moves are still to set it."""

    to_set: int


class Tasks(Wrapper[TaskState]):
    """A game whose first `task_moves` set a task. After them, its text is the plain game's."""

    task_moves: int = Field(0, ge=0, le=200)

    @classmethod
    def refusal(cls, game: Game[Any]) -> str | None:
        # Where something is hidden, chosen positions would teach wrong beliefs about it.
        fits = game.perfect_information and game.kind == "zero-sum" and not game.needs_text
        return None if fits else "zero-sum games that hide nothing"

    def deal(self, chance: Random) -> TaskState:
        return TaskState(self.game.deal(chance), self.task_moves)

    def apply(self, state: TaskState, action: int, message: str) -> None:
        self.game.apply(state.game, action, message)
        state.to_set = max(0, state.to_set - 1)

    def view(self, state: TaskState, seat: int | None) -> View:
        return self.game.view(state.game, seat) | {"to_set": state.to_set}

    def render(self, view: View) -> str:
        return self.game.render(view) + f"\n{SETTING}" * bool(view["to_set"])
