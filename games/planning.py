"""Rounds of planning talk before a cooperative game, in the manner of CaPo."""

from dataclasses import dataclass, field
from random import Random
from typing import Any

from pydantic import Field

from games.rules import SILENCE, Game, View, subject
from games.talk import TALK_RULES, spoken
from games.wrapper import WrappedState, Wrapper


@dataclass(slots=True)
class PlannedState(WrappedState):
    """A match with planning: the game's own state, and the plan so far."""

    turns_taken: int = 0
    plan: list[tuple[int, str]] = field(default_factory=list)
    """Each speaker with their message."""


class Planned(Wrapper[PlannedState]):
    """A cooperative game before which each seat speaks `planning` times.

    The game is dealt at once, so a seed gives the same deal with and without planning. No view
    shows any of the deal until the talk is over.
    """

    planning: int = Field(0, ge=0, le=3)

    @classmethod
    def refusal(cls, game: Game[Any]) -> str | None:
        can_plan = game.kind == "cooperative" and game.seats > 1
        return None if can_plan else "cooperative games of two or more players"

    @property
    def rules(self) -> str:
        times = ("once", "twice", "three times")[self.planning - 1]
        return (
            f"{self.game.rules}\nBefore the deal, each player speaks {times} to agree on a plan, "
            f"which then stays in view. {TALK_RULES}"
        )

    def is_planning(self, state: PlannedState) -> bool:
        return state.turns_taken < self.planning * self.seats

    def deal(self, chance: Random) -> PlannedState:
        return PlannedState(self.game.deal(chance))

    def to_move(self, state: PlannedState) -> int | None:
        if self.is_planning(state):
            return state.turns_taken % self.seats
        return self.game.to_move(state.game)

    def may_talk(self, state: PlannedState) -> bool:
        return self.is_planning(state) or self.game.may_talk(state.game)

    def moves(self, state: PlannedState) -> dict[str, int]:
        return {SILENCE: 0} if self.is_planning(state) else self.game.moves(state.game)

    def apply(self, state: PlannedState, action: int, message: str) -> None:
        if not self.is_planning(state):
            self.game.apply(state.game, action, message)
            return
        if text := spoken(message):
            state.plan.append((state.turns_taken % self.seats, text))
        state.turns_taken += 1

    def free_text(self, state: PlannedState) -> str | None:
        return None if self.is_planning(state) else self.game.free_text(state.game)

    def returns(self, state: PlannedState) -> list[float]:
        return [0.0] * self.seats if self.is_planning(state) else self.game.returns(state.game)

    def view(self, state: PlannedState, seat: int | None) -> View:
        """The game's view and the `plan`. During the talk it has `planning_round` instead."""
        plan = [list(message) for message in state.plan]
        if self.is_planning(state):
            planning_round = state.turns_taken // self.seats + 1
            return {"seat": seat, "plan": plan, "planning_round": planning_round}
        return {**self.game.view(state.game, seat), "plan": plan}

    def render(self, view: View) -> str:
        seat = view["seat"]
        said = [f'- {subject(speaker, seat)} said: "{text}"' for speaker, text in view["plan"]]
        lines = ["The plan:", *said] if said else []
        if "planning_round" not in view:
            return "\n".join([*lines, self.game.render(view)])
        task = (
            f"This is round {view['planning_round']} of {self.planning} of planning, before the "
            "deal. Propose how the team should play, or improve on what has been said."
        )
        return "\n".join([f"You are Player {seat + 1}.", *lines, task])
