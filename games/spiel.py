"""The one adapter over OpenSpiel: it deals chance nodes and takes simultaneous moves in turn."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any

import pyspiel
from pydantic import Field, model_validator

from games.rules import Game, Kind

_Type = pyspiel.GameType
_CHANCE = int(pyspiel.PlayerId.CHANCE)
_SIMULTANEOUS = int(pyspiel.PlayerId.SIMULTANEOUS)
_OPENING_TRIES = 200


@dataclass(slots=True)
class SpielState:
    """A match of an OpenSpiel game in progress: OpenSpiel's state, and what led to it."""

    spiel: Any
    chance: Random
    mover: int | None = None
    simultaneous: bool = False
    dealt: list[int] = field(default_factory=list)
    """Chance outcomes so far."""
    played: list[tuple[int, int]] = field(default_factory=list)
    """(seat, action) so far, without the pending part of a simultaneous move."""
    pending: list[int] = field(default_factory=list)
    notes: list[Any] = field(default_factory=list)
    """What a game wants to remember that OpenSpiel's state does not show."""


class SpielGame(Game[SpielState]):
    """A game whose rules OpenSpiel implements. Subclasses name its moves and write its text."""

    @abstractmethod
    def load(self) -> Any:
        """The OpenSpiel game."""

    @cached_property
    def spiel(self) -> Any:
        return self.load()

    @cached_property
    def kind(self) -> Kind:
        kinds: dict[Any, Kind] = {
            _Type.Utility.IDENTICAL: "cooperative",
            _Type.Utility.GENERAL_SUM: "mixed-motive",
        }
        if self.seats == 1:  # A team of one: there is a score, and nobody to beat.
            return "cooperative"
        return kinds.get(self.spiel.get_type().utility, "zero-sum")

    @cached_property
    def seats(self) -> int:
        return self.spiel.num_players()

    @cached_property
    def action_count(self) -> int:
        return self.spiel.num_distinct_actions()

    @cached_property
    def return_range(self) -> tuple[float, float]:
        return self.spiel.min_utility(), self.spiel.max_utility()

    @cached_property
    def perfect_information(self) -> bool:
        kind = self.spiel.get_type()
        sequential = kind.dynamics == _Type.Dynamics.SEQUENTIAL
        return sequential and kind.information == _Type.Information.PERFECT_INFORMATION

    @cached_property
    def is_simultaneous(self) -> bool:
        return self.spiel.get_type().dynamics == _Type.Dynamics.SIMULTANEOUS

    @cached_property
    def has_chance(self) -> bool:
        return self.spiel.get_type().chance_mode != _Type.ChanceMode.DETERMINISTIC

    def deal(self, chance: Random) -> SpielState:
        state = SpielState(self.spiel.new_initial_state(), chance)
        self.settle(state)
        return state

    def to_move(self, state: SpielState) -> int | None:
        return state.mover

    def moves(self, state: SpielState) -> dict[str, int]:
        legal = state.spiel.legal_actions(state.mover)
        return {self.move_name(state, action): action for action in legal}

    def move_name(self, state: SpielState, action: int) -> str:
        return state.spiel.action_to_string(state.mover, action)

    def apply(self, state: SpielState, action: int, message: str) -> None:
        assert state.mover is not None
        if state.simultaneous:
            state.pending.append(action)
        else:
            state.spiel.apply_action(action)
            state.played.append((state.mover, action))
        self.settle(state)

    def returns(self, state: SpielState) -> list[float]:
        return state.spiel.returns()

    def copy_state(self, state: SpielState) -> Any:
        return state.spiel.clone() if self.perfect_information else None

    def settle(self, state: SpielState) -> None:
        """Advance until a seat has to choose or the match is over."""
        spiel = state.spiel
        while True:
            mover = spiel.current_player()
            if mover == _CHANCE:
                point = state.chance.random()
                for outcome, probability in spiel.chance_outcomes():  # noqa: B007
                    point -= probability
                    if point < 0:
                        break
                state.dealt.append(outcome)
                spiel.apply_action(outcome)
            elif mover != _SIMULTANEOUS:
                state.mover, state.simultaneous = mover if mover >= 0 else None, False
                return
            elif len(state.pending) == self.seats:
                spiel.apply_actions(state.pending)
                state.played.extend(enumerate(state.pending))
                state.pending = []
            elif spiel.legal_actions(len(state.pending)):
                state.mover, state.simultaneous = len(state.pending), True
                return
            else:
                state.pending.append(pyspiel.INVALID_ACTION)


class GameWithOpening(SpielGame):
    """An OpenSpiel game that can begin with `opening` random moves.

    Without them or any chance, two deterministic agents would repeat one match.
    """

    opening: int = Field(0, ge=0, le=200)

    @model_validator(mode="after")
    def _opening_fits(self) -> "GameWithOpening":
        if self.opening:
            if self.spiel.get_type().chance_mode != _Type.ChanceMode.DETERMINISTIC:
                raise ValueError("opening is for games without chance")
            self.deal(Random(0))
        return self

    @cached_property
    def has_chance(self) -> bool:
        return bool(self.opening) or super().has_chance

    def deal(self, chance: Random) -> SpielState:
        for _ in range(_OPENING_TRIES):
            state = super().deal(chance)
            for _ in range(self.opening):
                if state.mover is not None:
                    self.apply(state, chance.choice(state.spiel.legal_actions(state.mover)), "")
            if state.mover is not None or not self.opening:
                return state
        raise ValueError(f"the game does not outlast an opening of {self.opening} moves")
