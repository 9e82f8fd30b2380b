"""The 43 bots of the first two RoShamBo programming competitions, as OpenSpiel ships them."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

import pyspiel
from pydantic import field_validator

from agents.settings import AgentSettings
from agents.types import Decision
from games import GameInfo
from games.errors import unknown

THROWS = 1000
"""The match length that the bots were written for. Greenberg crashes with any other."""


def bot_names() -> list[str]:
    return list(pyspiel.roshambo_bot_names())


class Roshambo(AgentSettings):
    """The `roshambo:NAME` kind of agent."""

    argument = "bot"

    bot: str

    @field_validator("bot")
    @classmethod
    def _exists(cls, bot: str) -> str:
        if bot not in bot_names():
            raise unknown("bot", bot, bot_names())
        return bot

    def refusal(self, game: GameInfo) -> str | None:
        fits = game.name == "rock_paper_scissors" and not re.search("opening=|subgoals=", game.spec)
        return None if fits else "it plays rock_paper_scissors only, from the first throw"

    def build(self) -> "RoshamboAgent":
        return RoshamboAgent(self.bot)


class RoshamboAgent:
    """Plays rock-paper-scissors with a new instance of one bot in each match."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._game = pyspiel.create_repeated_game("matrix_rps", {"num_repetitions": THROWS})
        self._libc = ctypes.CDLL(None)
        self._seats: dict[tuple[str, int], tuple[Any, Any]] = {}

    def start(self, match_id: str, seat: int) -> None:
        """Each bot gets a match of its own, into which finished throws are copied."""
        bot = pyspiel.make_roshambo_bot(seat, self._name, THROWS)
        self._seats[match_id, seat] = bot, self._game.new_initial_state()

    def end(self, match_id: str, seat: int, payoff: float | None) -> None:
        del self._seats[match_id, seat]

    def act(self, decisions: Sequence[Decision]) -> list[str]:
        return [self._throw(decision) for decision in decisions]

    def _throw(self, decision: Decision) -> str:
        bot, state = self._seats[decision.match_id, decision.seat]
        if decision.view["rounds_played"]:
            state.apply_actions(
                [decision.legal_moves.index(h[-1]) for h in decision.view["history"]]
            )
        # The bots draw from libc's one generator, which interleaved matches would share.
        self._libc.srandom(decision.rng.getrandbits(31))
        return decision.legal_moves[bot.step(state)]
