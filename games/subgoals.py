"""Subgoals, as in HiPER: before each move, a seat keeps its goal or switches to another.

A goal is only a number, which stays in its seat's view. What it stands for is learned.
"""

from dataclasses import dataclass
from random import Random
from typing import Any, Literal

from pydantic import Field

from games.rules import Game, View
from games.wrapper import WrappedState, Wrapper

Stage = Literal["switch", "goal", "move"]
SWITCHES = ("keep goal", "switch goal")

_ASKED = {"switch": "Keep goal {}, or switch?", "goal": "Choose a goal.", "move": "Your goal: {}."}


@dataclass(slots=True)
class GoalState(WrappedState):
    """The game's own state, each seat's goal, and what the seat to move is asked."""

    goals: list[int | None]
    stage: Stage = "goal"


class Subgoals(Wrapper[GoalState]):
    """A game in which each seat has one of so many private goals. They change none of its rules."""

    subgoals: int = Field(0, ge=0, le=9)

    @classmethod
    def refusal(cls, game: Game[Any]) -> str | None:
        return "games whose moves are all named" if game.needs_text else None

    @property
    def rules(self) -> str:
        return (
            f"{self.game.rules}\nYou also follow a goal, which is a number from 1 to "
            f"{self.subgoals} that only you see. It reminds you of your plan, and changes nothing "
            "else. Before each move, you keep it or switch."
        )

    @property
    def action_count(self) -> int:
        return max(self.game.action_count, self.subgoals, len(SWITCHES))

    def deal(self, chance: Random) -> GoalState:
        return GoalState(self.game.deal(chance), [None] * self.seats)

    def may_talk(self, state: GoalState) -> bool:
        return state.stage == "move" and self.game.may_talk(state.game)

    def free_text(self, state: GoalState) -> None:
        return None

    def moves(self, state: GoalState) -> dict[str, int]:
        if state.stage == "goal":
            return {f"goal {action + 1}": action for action in range(self.subgoals)}
        if state.stage == "switch":
            return {name: action for action, name in enumerate(SWITCHES)}
        return self.game.moves(state.game)

    def apply(self, state: GoalState, action: int, message: str) -> None:
        if state.stage == "switch":
            state.stage = "goal" if action else "move"
        elif state.stage == "goal":
            state.goals[self.to_move(state) or 0], state.stage = action + 1, "move"
        else:
            self.game.apply(state.game, action, message)
            state.stage = "switch" if state.goals[self.to_move(state) or 0] else "goal"

    def view(self, state: GoalState, seat: int | None) -> View:
        goals = [goal if seat in (owner, None) else None for owner, goal in enumerate(state.goals)]
        stage = state.stage if seat in (self.to_move(state), None) else "move"
        return self.game.view(state.game, seat) | {"goals": goals, "goal_stage": stage}

    def render(self, view: View) -> str:
        return asking(self.game.render(view), view["goal_stage"], view["goals"][view["seat"]])


def asking(position: str, stage: Stage, goal: int | None) -> str:
    """A seat's text, given that of the game itself."""
    return f"{position}\n{_ASKED[stage].format(goal or 'none')}"


def read_text(text: str) -> tuple[str, Stage, int | None]:
    """What `asking` made a seat's text of. Where a goal is to be chosen, it names none."""
    position, _, line = text.rpartition("\n")
    for stage in ("switch", "move"):
        before, _, after = _ASKED[stage].partition("{}")
        if line.startswith(before):
            return position, stage, int(line.removeprefix(before).removesuffix(after))
    return position, "goal", None
