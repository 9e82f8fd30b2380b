"""Any OpenSpiel game as text, from OpenSpiel's own strings."""

import subprocess
import sys
from collections import Counter
from functools import cached_property
from random import Random
from typing import Any

import pyspiel
from pydantic import field_validator

from games.errors import unknown
from games.library.openspiel_leaks import Leak, leaks_of
from games.rules import View
from games.spiel import GameWithOpening, SpielState

_Type = pyspiel.GameType
_TRIAL_SECONDS = 30
_MOST_ACTIONS = 1_000_000
_LEAKY = {"repeated_leduc_poker": "its strings show the opponent's card after a fold"}
# Bad parameters can abort the process, so a child tries them first.
_TRIAL = """
import random, sys, pyspiel
try:
    game = pyspiel.load_game(sys.argv[1])
    kind = game.get_type()
    state, rng = game.new_initial_state(), random.Random(0)
    for _ in range(0 if kind.dynamics == kind.Dynamics.MEAN_FIELD else 300):
        if state.is_terminal():
            break
        if state.is_chance_node():
            state.apply_action(rng.choice(state.chance_outcomes())[0])
            continue
        if kind.provides_observation_string:
            state.observation_string(0)
        if state.is_simultaneous_node():
            legal = [state.legal_actions(seat) or [-1] for seat in range(game.num_players())]
            state.apply_actions([rng.choice(actions) for actions in legal])
        else:
            state.apply_action(rng.choice(state.legal_actions()))
    if state.is_initial_state() and state.is_terminal():
        sys.exit("the game is over before it starts")
except Exception as error:
    sys.exit(str(error).strip().splitlines()[0])
"""


class AnyOpenSpiel(GameWithOpening):
    """A game that is named by its OpenSpiel game string, and shown in OpenSpiel's own text."""

    name = "openspiel"
    game_string: str

    @field_validator("game_string")
    @classmethod
    def _playable(cls, game_string: str) -> str:
        short_name = game_string.partition("(")[0]
        if short_name not in pyspiel.registered_names():
            raise unknown("OpenSpiel game", short_name, pyspiel.registered_names())
        if reason := _crash(game_string) or _unsuited(game_string):
            raise ValueError(f"cannot be played: {reason}")
        return game_string

    @property
    def version(self) -> int:  # type: ignore[override]
        """Version 1 of a game with leaks showed them."""
        return 2 if self._leaks else 1

    @property
    def rules(self) -> str:
        goal = {
            "zero-sum": "What one player wins, the others lose.",
            "cooperative": "All players share one score.",
            "mixed-motive": "Each player has a score of their own.",
        }[self.kind]
        low, high = self.return_range
        return (
            f"{self.spiel.get_type().long_name}, as OpenSpiel defines {self.spiel}, for "
            f"{self.seats} players numbered from 0. {goal} Scores run from {low:g} to {high:g}."
        )

    @cached_property
    def return_range(self) -> tuple[float, float]:
        return self.spiel.min_utility() - self._par, self.spiel.max_utility() - self._par

    @cached_property
    def _par(self) -> float:
        """The equal share of a constant-sum game, taken off to make it zero-sum."""
        constant = self.spiel.get_type().utility == _Type.Utility.CONSTANT_SUM
        return self.spiel.utility_sum() / self.seats if constant else 0.0

    @cached_property
    def _shows_information_state(self) -> bool:
        # An observation forgets history; with perfect information the other is only action ids.
        kind = self.spiel.get_type()
        board_is_enough = kind.information == _Type.Information.PERFECT_INFORMATION
        return kind.provides_information_state_string and not (
            board_is_enough and kind.provides_observation_string
        )

    @cached_property
    def _leaks(self) -> list[Leak]:
        return leaks_of(self.game_string)

    def load(self) -> Any:
        return pyspiel.load_game(self.game_string)

    def deal(self, chance: Random) -> SpielState:
        kind = self.spiel.get_type()
        if kind.chance_mode != _Type.ChanceMode.SAMPLED_STOCHASTIC:
            return super().deal(chance)
        # These games draw inside the game object, so each deal needs its own.
        seeded = {**self.spiel.get_parameters(), _seed_parameter(kind): chance.getrandbits(31)}
        state = SpielState(pyspiel.load_game(kind.short_name, seeded).new_initial_state(), chance)
        self.settle(state)
        return state

    def moves(self, state: SpielState) -> dict[str, int]:
        legal = state.spiel.legal_actions(state.mover)
        names = [" ".join(self.move_name(state, action).split()) for action in legal]
        uses = Counter(names)
        return {
            name if name and uses[name] == 1 else f"{name} #{action}".strip(): action
            for name, action in zip(names, legal, strict=True)
        }

    def returns(self, state: SpielState) -> list[float]:
        par = self._par if state.mover is None else 0.0
        return [value - par for value in state.spiel.returns()]

    def role(self, state: SpielState, seat: int) -> str:
        return f"player {seat}"

    def view(self, state: SpielState, seat: int | None) -> View:
        if seat is None:
            return {"seat": None, "text": str(state.spiel)}
        text = self._uncut_text(state, seat)
        for leak in self._leaks:
            text = leak.text.sub("", text)
        return {"seat": seat, "text": text}

    def render(self, view: View) -> str:
        return f"You are player {view['seat']}.\n{view['text']}".rstrip()

    def earlier_texts(self, state: SpielState, seat: int) -> list[str]:
        if not self._leaks:
            return []
        return [self.render({"seat": seat, "text": self._uncut_text(state, seat)})]

    def _uncut_text(self, state: SpielState, seat: int) -> str:
        if self._shows_information_state:
            return state.spiel.information_state_string(seat)
        return state.spiel.observation_string(seat)


def _crash(game_string: str) -> str | None:
    command = [sys.executable, "-P", "-c", _TRIAL, game_string]
    try:
        trial = subprocess.run(command, capture_output=True, timeout=_TRIAL_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return f"a trial match took OpenSpiel more than {_TRIAL_SECONDS} seconds"
    if trial.returncode == 0:
        return None
    complaint = trial.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
    return f"OpenSpiel fails on it ({complaint[-1][:300]})"


def _unsuited(game_string: str) -> str | None:
    game = pyspiel.load_game(game_string)
    kind = game.get_type()
    if kind.dynamics == _Type.Dynamics.MEAN_FIELD:
        return "it is a mean-field game, with a population in place of seats"
    if not (kind.provides_information_state_string or kind.provides_observation_string):
        return "OpenSpiel has no text for what a player sees in it"
    if game.num_distinct_actions() > _MOST_ACTIONS:
        return f"it has more than {_MOST_ACTIONS:,} distinct actions"
    if kind.chance_mode == _Type.ChanceMode.SAMPLED_STOCHASTIC and not _seed_parameter(kind):
        return "its chance events take no seed, so a match could not be replayed"
    return next((reason for name, reason in _LEAKY.items() if name in game_string), None)


def _seed_parameter(kind: Any) -> str | None:
    return next((key for key in ("rng_seed", "seed") if key in kind.parameter_specification), None)
