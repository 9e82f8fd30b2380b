"""Any environment with discrete actions, completed by options that say what it does not."""

import json
from collections.abc import Callable, Mapping
from random import Random
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from pydantic import BeforeValidator, Field, field_validator

from games.chance import Chance
from games.env import GameEnv
from games.planning import Planned
from games.rules import SILENCE, Game, Kind, View
from games.specs import Options
from games.stock.game import StockGame, StockState
from games.wrapper import unwrapped

MOST_NUMBERS = 2000
"""An observation with more would fill a prompt with a list that no model can read."""
_NOT_TEXT = ("action_mask", "image")
_NO_RULES = "No rules were given for this game. Choose the moves that earn you the most."


class Description(Options):
    """What the runner must know of a game, from its metadata or from options."""

    kind: Kind
    return_range: tuple[float, float]
    rules: str = _NO_RULES
    moves: tuple[Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)], ...] = ()
    """The name of each action, in order."""
    version: Annotated[str, BeforeValidator(str)] = "1"
    perfect_information: bool = False
    has_chance: bool = True

    @field_validator("kind", mode="before")
    @classmethod
    def _with_hyphens(cls, kind: object) -> str:
        return str(kind).replace("_", "-")

    @field_validator("moves")
    @classmethod
    def _are_distinct(cls, moves: tuple[str, ...]) -> tuple[str, ...]:
        if len({" ".join(move.casefold().split()) for move in moves}) < len(moves):
            raise ValueError("two moves have the same name")
        return moves


class DescribedGame(StockGame):
    """An environment whose text is the seat's observation, written out."""

    name = "described"

    factory: Callable[[], Any]
    description: Description

    @property
    def kind(self) -> Kind:
        return self.description.kind

    @property
    def rules(self) -> str:
        return self.description.rules

    @property
    def return_range(self) -> tuple[float, float]:
        return self.description.return_range

    @property
    def perfect_information(self) -> bool:
        return self.description.perfect_information

    @property
    def has_chance(self) -> bool:
        return self.description.has_chance

    def create(self) -> Any:
        return self.factory()

    def legal_moves(self, state: StockState, seat: int) -> dict[str, int]:
        info, names = state.info(seat), self.description.moves
        if info.get("talk") and not info.get("moves"):
            return {SILENCE: 0}
        if isinstance(info.get("moves"), dict) and not names:
            return {name: int(action) - self._first(seat) for name, action in info["moves"].items()}
        observation, mask = state.observe(seat), info.get("action_mask")
        if isinstance(observation, Mapping):
            mask = observation.get("action_mask", mask)
        legal = range(self._space(seat).n) if mask is None else np.flatnonzero(mask).tolist()
        return {names[n] if names else str(n + self._first(seat)): n for n in legal}

    def env_action(self, state: StockState, action: int, message: str) -> Any:
        return super().env_action(state, action + self._first(state.mover or 0), message)

    def may_talk(self, state: StockState) -> bool:
        return state.mover is not None and bool(state.info(state.mover).get("talk"))

    def role(self, state: StockState, seat: int) -> str:
        return str(state.info(seat).get("role") or state.env.possible_agents[seat])

    def side(self, state: StockState, seat: int) -> str | None:
        return state.info(seat).get("side")

    def view(self, state: StockState, seat: int | None) -> View:
        if seat is None:
            texts = (self._text(state, each) for each in range(self.seats))
            return {"seat": None, "text": "\n\n".join(texts)}
        return {
            **(state.info(seat).get("view") or {}),
            "seat": seat,
            "text": self._text(state, seat),
        }

    def render(self, view: View) -> str:
        return view["text"]

    def _text(self, state: StockState, seat: int) -> str:
        agent = state.env.possible_agents[seat]
        if agent not in state.env.agents:
            return f"You are {agent}, and you are not in play."
        seen = state.observe(seat)
        if isinstance(seen, Mapping):
            if isinstance(seen.get("text"), str):
                return seen["text"]
            seen = {key: value for key, value in seen.items() if key not in _NOT_TEXT}
            seen = seen["observation"] if list(seen) == ["observation"] else seen
        if isinstance(seen, str):
            return seen
        written = json.dumps(seen, default=_plain)
        if written.count(",") >= MOST_NUMBERS:
            raise ValueError(
                f"an observation has more than {MOST_NUMBERS} numbers, which is too many for a "
                'prompt. Give it a "text", and put pixels under "image"'
            )
        return f"You are {agent}.\nYour observation: {written}"

    def _space(self, seat: int) -> Any:
        return self.sample.action_space(self.sample.possible_agents[seat])

    def _first(self, seat: int) -> int:
        """The environment's number for the action that is 0 here."""
        return int(self._space(seat).start)


class OwnGame(DescribedGame):
    """An environment that has our whole interface. The runner plays it with no adapter."""

    def deal(self, chance: Random) -> StockState:
        assert isinstance(chance, Chance)
        return self.start(chance.state)  # The match's own seed, as the runner passes it.

    def isolation(self, seed: int) -> None:
        return None


class DescribedEnv(GameEnv):
    """The environment that plays a `DescribedGame`. It passes on an observation's `image`."""

    def __init__(self, game: Game[Any]) -> None:
        super().__init__(game)
        described: Any = unwrapped(game)
        self.metadata["version"] = described.description.version
        for seat, agent in enumerate(self.possible_agents):
            space = described.sample.observation_space(described.sample.possible_agents[seat])
            if isinstance(space, spaces.Dict) and "image" in space.spaces:
                self.observation_spaces[agent]["image"] = space["image"]

    def observe(self, agent: str) -> dict[str, Any]:
        return super().observe(agent) | self._image(agent)

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = super().last(observe)
        if observe:
            result[0].update(self._image(self.agent_selection))
        return result

    def _image(self, agent: str) -> dict[str, Any]:
        seat, state = self.possible_agents.index(agent), self.position
        if isinstance(self.game, Planned):
            if self.game.is_planning(state):
                return {}
            state = state.game
        if state.env.possible_agents[seat] not in state.env.agents:
            return {}
        seen = state.observe(seat)
        return {"image": seen["image"]} if isinstance(seen, Mapping) and "image" in seen else {}


def _plain(values: Any) -> Any:
    """NumPy's data as JSON's, with no more digits than a reader needs."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"an observation holds a {type(values).__name__}, which is not a number")
    rounded = array.astype(float).round(4)
    return (rounded.astype(int) if (rounded % 1 == 0).all() else rounded).tolist()
