"""What a built-in game defines: its options, and its rules as functions of a state.

A seat's text is rendered from its view and from nothing else, so whatever a view leaves out
cannot reach a prompt.
"""

from abc import abstractmethod
from collections.abc import Iterable
from random import Random
from typing import Any, ClassVar, Generic, Literal, TypeVar

from games.errors import IllegalMove
from games.specs import Options

Kind = Literal["zero-sum", "cooperative", "mixed-motive", "hidden-role"]
View = dict[str, Any]
StateT = TypeVar("StateT")

SILENCE = "stay silent"
"""The one move listed on a turn that is only for talk."""

TEXT_LIMIT = 1000
"""The most characters in a free-text action."""


class Game(Options, Generic[StateT]):
    """The rules of a game, as functions of a state.

    Subclasses declare their options as fields, and raise `version` when behaviour changes.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @property
    @abstractmethod
    def rules(self) -> str: ...

    @property
    @abstractmethod
    def seats(self) -> int: ...

    @property
    @abstractmethod
    def action_count(self) -> int: ...

    @property
    @abstractmethod
    def return_range(self) -> tuple[float, float]: ...

    @property
    def perfect_information(self) -> bool:
        return False

    @property
    def has_chance(self) -> bool:
        return True

    @property
    def needs_text(self) -> bool:
        """Whether some turns cannot be played by choosing among named moves."""
        return False

    @property
    def is_simultaneous(self) -> bool:
        """Whether each seat moves once a round, and sees the others' moves only after it."""
        return False

    @property
    def symmetries(self) -> tuple[tuple[str, ...], ...]:
        """Sets of words that the rules treat alike. In a view, each is a whole string."""
        return ()

    def in_usual_order(self, view: View) -> View:
        """A view in which such words were exchanged, sorted as `view` would have sorted it."""
        return view

    @staticmethod
    def is_installed() -> bool:
        """Whether all packages that it needs are there."""
        return True

    @abstractmethod
    def deal(self, chance: Random) -> StateT:
        """A new match, whose chance events all come from `chance`."""

    @abstractmethod
    def to_move(self, state: StateT) -> int | None:
        """The seat whose turn it is, or None when the match is over."""

    @abstractmethod
    def moves(self, state: StateT) -> dict[str, int]:
        """The legal moves of the seat to move, from name to action."""

    @abstractmethod
    def apply(self, state: StateT, action: int, message: str) -> None:
        """Play a legal action. `message` is empty unless the seat may talk."""

    @abstractmethod
    def returns(self, state: StateT) -> list[float]:
        """Each seat's payoff so far."""

    @abstractmethod
    def view(self, state: StateT, seat: int | None) -> View:
        """JSON data: what `seat` may know, or the whole truth for None."""

    @abstractmethod
    def render(self, view: View) -> str:
        """A seat's view as text to play from."""

    def earlier_texts(self, state: StateT, seat: int) -> list[str]:
        """What `seat` was shown here by earlier versions that had the same moves and deals.

        With these, the stored matches of those versions can still be played back.
        """
        return []

    def role(self, state: StateT, seat: int) -> str:
        """By default the order of play of two seats. A game with more names its own."""
        return ("first", "second")[seat]

    def side(self, state: StateT, seat: int) -> str | None:
        """The seat's team, in games that have teams."""
        return None

    def may_talk(self, state: StateT) -> bool:
        return False

    def free_text(self, state: StateT) -> str | None:
        """What text the seat to move may play, such as "your clue"; None if it may play none."""
        return None

    def apply_text(self, state: StateT, text: str, message: str) -> None:
        """Play a free-text action, or raise `IllegalMove` with the reason and change nothing."""
        raise IllegalMove("This game takes no free text.")

    def examples(self, state: StateT) -> list[str]:
        """Some texts that the game would accept now. They tell no more than the seat's view."""
        return []

    def copy_state(self, state: StateT) -> Any:
        """A copy to search on, in games of perfect information."""
        return None


def text_problem(text: str) -> str | None:
    """Why no game takes `text` as an action, in words for the player."""
    if not text.strip():
        return "Your answer was empty."
    if len(text) > TEXT_LIMIT:
        return f"Your answer has {len(text):,} characters, and the limit is {TEXT_LIMIT:,}."
    return None


def player(seat: int, viewer: int | None) -> str:
    """How `viewer` reads of a seat in the middle of a sentence."""
    return "you" if seat == viewer else f"Player {seat + 1}"


def subject(seat: int, viewer: int | None) -> str:
    """How `viewer` reads of a seat at the start of a sentence."""
    return "You" if seat == viewer else f"Player {seat + 1}"


def players(seats: Iterable[int], viewer: int | None) -> str:
    return ", ".join([player(seat, viewer) for seat in seats]) or "nobody"


def rival(seat: int, viewer: int | None) -> str:
    """`subject` for games of two."""
    return "You" if seat == viewer else "Your opponent"
