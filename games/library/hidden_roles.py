"""What Avalon and werewolf share: dealt roles, two sides, and phases in which seats take turns."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from games.rules import Game, Kind
from games.talk import History


@dataclass(slots=True, kw_only=True)
class HiddenRoleState:
    """What every hidden-role match keeps track of: roles, the phase and the history."""

    roles: list[str]
    phase: str = ""
    waiting: deque[int] = field(default_factory=deque)
    """The seats that have yet to act in this phase. The match is over when it stays empty."""
    choices: dict[int, int] = field(default_factory=dict)
    """Each seat's action in this phase, hidden until the phase ends."""
    winner: str | None = None
    history: History = field(default_factory=History)

    def begin(self, phase: str, seats: Iterable[int]) -> None:
        self.phase, self.waiting, self.choices = phase, deque(seats), {}


HiddenRoleStateT = TypeVar("HiddenRoleStateT", bound=HiddenRoleState)


class HiddenRoleGame(Game[HiddenRoleStateT]):
    """A game of two sides whose members are dealt secret roles."""

    sides: ClassVar[dict[str, str]]
    """The side of each role."""

    players: int
    talk: bool = True

    @property
    def kind(self) -> Kind:
        return "hidden-role"

    @property
    def seats(self) -> int:
        return self.players

    @property
    def return_range(self) -> tuple[float, float]:
        return -1.0, 1.0

    def to_move(self, state: HiddenRoleStateT) -> int | None:
        return state.waiting[0] if state.waiting else None

    def returns(self, state: HiddenRoleStateT) -> list[float]:
        if state.winner is None:
            return [0.0] * self.players
        return [1.0 if self.sides[role] == state.winner else -1.0 for role in state.roles]

    def role(self, state: HiddenRoleStateT, seat: int) -> str:
        return state.roles[seat]

    def side(self, state: HiddenRoleStateT, seat: int) -> str:
        return self.sides[state.roles[seat]]

    def seats_of(self, state: HiddenRoleStateT, side: str) -> list[int]:
        return [seat for seat, role in enumerate(state.roles) if self.sides[role] == side]
