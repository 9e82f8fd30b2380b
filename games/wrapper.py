"""A game that is another with something added. An option of the spec puts it round that game."""

from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import InstanceOf

from games.rules import Game, Kind, View


@dataclass(slots=True)
class WrappedState:
    """The inner game's own state. A subclass adds what its wrapper keeps."""

    game: Any


WrappedStateT = TypeVar("WrappedStateT", bound=WrappedState)


class Wrapper(Game[WrappedStateT]):
    """Passes play on to `game`, unless a subclass says otherwise. Its other field is its option.

    It never declares perfect information, since a search of the inner state would miss its part.
    """

    game: InstanceOf[Game[Any]]

    @classmethod
    def refusal(cls, game: Game[Any]) -> str | None:
        """Which games it is for, if `game` is none of them."""
        return None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.game.name

    @property
    def version(self) -> int:  # type: ignore[override]
        return self.game.version

    @property
    def kind(self) -> Kind:
        return self.game.kind

    @property
    def rules(self) -> str:
        return self.game.rules

    @property
    def seats(self) -> int:
        return self.game.seats

    @property
    def action_count(self) -> int:
        return self.game.action_count

    @property
    def return_range(self) -> tuple[float, float]:
        return self.game.return_range

    @property
    def has_chance(self) -> bool:
        return self.game.has_chance

    @property
    def needs_text(self) -> bool:
        return self.game.needs_text

    @property
    def is_simultaneous(self) -> bool:
        return self.game.is_simultaneous

    def model_dump(self, **how: Any) -> dict[str, Any]:
        """The options as a spec has them: the game's own, and the wrapper's beside them."""
        return self.game.model_dump(**how) | {key: own for key, own in self if key != "game"}

    def to_move(self, state: WrappedStateT) -> int | None:
        return self.game.to_move(state.game)

    def may_talk(self, state: WrappedStateT) -> bool:
        return self.game.may_talk(state.game)

    def moves(self, state: WrappedStateT) -> dict[str, int]:
        return self.game.moves(state.game)

    def apply(self, state: WrappedStateT, action: int, message: str) -> None:
        self.game.apply(state.game, action, message)

    def free_text(self, state: WrappedStateT) -> str | None:
        return self.game.free_text(state.game)

    def apply_text(self, state: WrappedStateT, text: str, message: str) -> None:
        self.game.apply_text(state.game, text, message)

    def examples(self, state: WrappedStateT) -> list[str]:
        return self.game.examples(state.game)

    def returns(self, state: WrappedStateT) -> list[float]:
        return self.game.returns(state.game)

    def role(self, state: WrappedStateT, seat: int) -> str:
        return self.game.role(state.game, seat)

    def side(self, state: WrappedStateT, seat: int) -> str | None:
        return self.game.side(state.game, seat)

    def render(self, view: View) -> str:
        return self.game.render(view)


def unwrapped(game: Game[Any]) -> Game[Any]:
    return unwrapped(game.game) if isinstance(game, Wrapper) else game
