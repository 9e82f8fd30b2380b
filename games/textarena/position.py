"""A TextArena match in progress.

TextArena changes its state even when it refuses an action. So each action is played on a copy,
which takes the original's place only if the game accepts it.
"""

import pickle
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from random import Random
from typing import Any

from games.errors import IllegalMove
from games.talk import spoken
from games.textarena.corrections import Step
from games.textarena.loading import Source, drawing_from

_EXAMPLES = 8
_GAME_LABEL = re.compile(r"\[(\s*GAME\s*)\]", re.IGNORECASE)


class _Refusal(BaseException):
    """Leaves TextArena's `step` at an invalid move. Some of its games catch every `Exception`."""


def _refuse(reason: str | None = None, **_: Any) -> None:
    raise _Refusal(reason or "The game refused your action.")


class Position:
    """One match's environment, generator and the messages that each seat has had."""

    def __init__(self, source: Source, step: Step, players: int, chance: Random) -> None:
        self._source, self._entry, self._chance = source, source.entry, chance
        self._step = step
        self._messages: list[list[Any]] = [[] for _ in range(players)]
        self._read = [0] * players
        """How many of its messages each seat had when it last acted."""
        self.prompts = [""] * players
        """What each seat was shown at its latest turn."""
        with drawing_from(chance):
            self._adopt(source.start(players))

    @property
    def mover(self) -> int | None:
        return None if self.env.state.done else self.env.state.current_player_id

    @cached_property
    def actions(self) -> list[str]:
        """The legal actions of this turn: all of them, or a few examples, as the entry says."""
        seat = self.env.state.current_player_id
        news = "\n".join(text for _, text, _ in self._messages[seat][self._read[seat] :])
        candidates = list(dict.fromkeys(self._entry.candidates(self.env, news)))
        if self._entry.moves == "listed":
            return candidates
        if self._entry.moves == "tried":
            return list(self._accepted(candidates))
        # The game's own order would give the same few every time.
        Random(len(self._messages[seat])).shuffle(candidates)
        return list(islice(self._accepted(candidates), _EXAMPLES))

    def play(self, action: str, message: str) -> None:
        """Play an action, a message or both; or raise `IllegalMove` and change nothing."""
        seat, before = self.env.state.current_player_id, self._chance.getstate()
        try:
            env = self._copy_after(action, message)
        except IllegalMove:
            self._chance.setstate(before)
            raise
        self._read[seat] = len(self._messages[seat])
        self._adopt(env)

    def give_up(self) -> None:
        """Make invalid moves until TextArena penalises them, as it does to a seat with no move."""
        env, seat = pickle.loads(self._saved), self.mover
        with drawing_from(self._chance):
            for _ in range(env.state.error_allowance + 1):
                if env.state.current_player_id == seat and not env.state.done:
                    env.step("none")
        self._adopt(env)

    def _accepted(self, candidates: list[str]) -> Iterator[str]:
        before = self._chance.getstate()
        for action in candidates:
            try:
                self._copy_after(action, "")
            except IllegalMove:
                continue
            finally:
                self._chance.setstate(before)
            yield action

    def _copy_after(self, action: str, message: str) -> Any:
        env = pickle.loads(self._saved)
        env.state.set_invalid_move = _refuse
        try:
            with drawing_from(self._chance):
                self._step(env, self._written(action, message))
        except _Refusal as refusal:
            raise IllegalMove(str(refusal)) from None
        except Exception as error:
            # Were this to void the match, a losing player could escape by it.
            raise IllegalMove(f"The game failed on this ({type(error).__name__}).") from error
        del env.state.set_invalid_move
        return env

    def _written(self, action: str, message: str) -> str:
        """The one string that TextArena takes. The message has no brackets, so it plays nothing."""
        # One line, which spells neither the game's own label nor a chat template's tokens.
        line = " ".join("".join(c if c.isprintable() else " " for c in action).split())
        if line and "[" not in line and "]" not in line and not self._entry.is_prose(self.env):
            line = f"[{line}]"
        line = _GAME_LABEL.sub(r"(\1)", line).replace("<", "\u2039")
        said = spoken(message).replace("{", "(").replace("}", ")")
        return f"{said and self._entry.speech.format(said)} {line}".strip()

    def _adopt(self, env: Any) -> None:
        """Make `env` the match's. Its messages move here, so that its copies stay small."""
        state = env.state
        if not state.done:  # A game may add to the mover's messages as it hands them over.
            mover, news = env.get_observation()
            self._messages[mover] += news
        for seat, messages in enumerate(self._messages):
            messages += state.observations[seat]
            state.observations[seat] = []
        state.logs = []
        self.env, self._saved = env, pickle.dumps(env)
        vars(self).pop("actions", None)
        if (seat_to_move := self.mover) is not None:
            prompt = self._source.wrapper(env).observation(
                seat_to_move, self._messages[seat_to_move]
            )
            self.prompts[seat_to_move] = prompt.strip()
