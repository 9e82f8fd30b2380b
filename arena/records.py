"""The one record of play. A match's game, seed and moves replay it exactly."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from agents import Attempt, Reply

Outcome = Literal["finished", "forfeit", "truncated", "void"]
Fault = Literal["server", "context", "error"]


def digest(*parts: object) -> str:
    """A short name for some values that is the same in every process."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def deal_seed(run_seed: int, game: str, deal: int) -> int:
    """The seed of a deal's chance events. No agent enters it."""
    return int(digest(run_seed, game, deal)[:8], 16)


@dataclass(frozen=True, slots=True)
class Fixture:
    """A match that is still to be played."""

    game: str
    deal: int
    seed: int
    seats: tuple[str, ...]
    """The agent in each seat."""
    rotation: int = 0
    """By how many places the table is turned: `seats` is `table[rotation:] + table[:rotation]`."""
    rollout: int = 0
    prefix: tuple[str, ...] = ()
    """Moves that are made before any agent is asked."""
    stream: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """Sets this table's samples apart from other tables'. A played match does not keep it."""

    @property
    def id(self) -> str:
        return digest(self.game, self.deal, self.seats, self.rollout, *self.prefix)

    @property
    def table(self) -> tuple[str, ...]:
        """The agents in the order that all seatings of this deal share."""
        back = -self.rotation
        return self.seats[back:] + self.seats[:back]


@dataclass(frozen=True, slots=True)
class Turn:
    """One seat's turn in a match: what it saw, what it replied and what that played."""

    seat: int
    observation: str
    legal_moves: tuple[str, ...]
    attempts: tuple[Attempt, ...]
    """Every reply in order. All but the last were refused, and in a forfeit that one too."""
    move: str | None = None
    message: str | None = None
    reward: float = 0.0
    """What the seat earned from this turn until its next."""

    @property
    def reply(self) -> Reply:
        return self.attempts[-1].reply

    @property
    def prompt(self) -> str:
        """What the agent was sent; for an agent that is no language model, the game's text."""
        return self.reply.prompt or self.observation

    @property
    def played(self) -> bool:
        return self.attempts[-1].problem is None


@dataclass(frozen=True, slots=True, kw_only=True)
class Match(Fixture):
    """A match that has been played: its fixture, its turns and how it ended."""

    outcome: Outcome
    returns: tuple[float, ...]
    """The game's payoff to each seat. A void match has none."""
    roles: tuple[str, ...]
    sides: tuple[str | None, ...]
    turns: tuple[Turn, ...]
    offender: int | None = None
    """The seat that forfeited, or whose agent failed."""
    fault: Fault | None = None
    """Why the match is void."""
    reason: str | None = None
