"""`textarena:ID`: one of TextArena's games as a `Game`."""

from random import Random
from typing import Any, Self

from pydantic import model_validator

from games.chance import Chance
from games.errors import InputError
from games.rules import SILENCE, Game, Kind, View
from games.textarena.corrections import CORRECTIONS, FAULTS, Step, original_step
from games.textarena.entry import Entry
from games.textarena.loading import family, load
from games.textarena.position import Position

_MOST_MOVES = 1024
_GIVE_UP = "give up"
"""The one move of a seat that has no legal one. Some of TextArena's games go on even then."""


class TextArenaGame(Game[Position]):
    """A TextArena game. Its own messages are the prompt, and it judges each action itself."""

    name = "textarena"

    game_string: str
    """TextArena's id, such as `TicTacToe-v0`."""
    players: int | None = None
    original: bool = False
    """Whether TextArena's code plays as it is, even where it pays wrongly."""

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        allowed = self._entry.players
        name = family(self.game_string)
        if name in FAULTS and not self.original:
            raise InputError(
                f"TextArena's code for it pays wrongly: {FAULTS[name]}, or add original=true to "
                "play it with these faults"
            )
        if self.seats not in allowed:
            counts = ", ".join(map(str, allowed))
            raise InputError(f"players must be {'one of ' * (len(allowed) > 1)}{counts}")
        try:
            self.deal(Chance(0))
        except Exception as error:
            raise InputError(f"it does not start with {self.seats} players: {error}") from error
        # The usual number is left out of the spec, so that a game has one spelling.
        if self.players == self._usual_players:
            vars(self)["players"] = None
        if name not in FAULTS and name not in CORRECTIONS:
            vars(self)["original"] = False
        return self

    @property
    def version(self) -> int:  # type: ignore[override]
        return 1 if self._step is original_step else 2

    @property
    def _step(self) -> Step:
        correction = None if self.original else CORRECTIONS.get(family(self.game_string))
        return correction or original_step

    @property
    def _entry(self) -> Entry:
        return load(self.game_string).entry

    @property
    def _usual_players(self) -> int:
        return self._entry.usual_players or self._entry.players[0]

    @property
    def kind(self) -> Kind:
        return self._entry.kind or ("zero-sum" if self.seats == 2 else "mixed-motive")

    @property
    def rules(self) -> str:
        # TextArena's own rules differ by seat and hold its secrets, so they come with each turn.
        return (
            f"You are playing {self.game_string.partition('-')[0]}, a game for {self.seats} "
            "players. The game's messages to you follow, beginning with its rules."
        )

    @property
    def seats(self) -> int:
        return self._usual_players if self.players is None else self.players

    @property
    def action_count(self) -> int:
        return _MOST_MOVES

    @property
    def return_range(self) -> tuple[float, float]:
        return -1.0, 1.0

    @property
    def needs_text(self) -> bool:
        return self._entry.moves == "examples"

    def deal(self, chance: Random) -> Position:
        return Position(load(self.game_string), self._step, self.seats, chance)

    def to_move(self, state: Position) -> int | None:
        return state.mover

    def moves(self, state: Position) -> dict[str, int]:
        if self._entry.only_talk(state.env):
            return {SILENCE: 0}
        if self.needs_text and state.actions:
            return {}
        return {action: number for number, action in enumerate(state.actions or [_GIVE_UP])}

    def free_text(self, state: Position) -> str | None:
        if self._entry.only_talk(state.env) or not self._entry.checks_text:
            return None
        return (
            "your text" if self._entry.is_prose(state.env) else "your action in the game's format"
        )

    def examples(self, state: Position) -> list[str]:
        return state.actions.copy() if self.needs_text else []

    def may_talk(self, state: Position) -> bool:
        is_heard = self._entry.talk and load(self.game_string).shows_talk
        return is_heard or self._entry.only_talk(state.env)

    def apply(self, state: Position, action: int, message: str) -> None:
        if self._entry.only_talk(state.env):
            state.play("", message)
        elif state.actions:
            state.play(state.actions[action], message)
        else:
            state.give_up()

    def apply_text(self, state: Position, text: str, message: str) -> None:
        state.play(text, message)

    def returns(self, state: Position) -> list[float]:
        if state.mover is not None:
            return [0.0] * self.seats
        return [float(state.env.state.rewards[seat]) for seat in range(self.seats)]

    def role(self, state: Position, seat: int) -> str:
        return str(state.env.state.game_info[seat]["role"])

    def side(self, state: Position, seat: int) -> str | None:
        return self._entry.side(state.env, seat) if self._entry.side else None

    def view(self, state: Position, seat: int | None) -> View:
        text: Any = state.prompts.copy() if seat is None else state.prompts[seat]
        return {"seat": seat, "text": text}

    def render(self, view: View) -> str:
        return view["text"]
