"""Rules as PettingZoo AEC environments, and exact solvers."""

from games.env import TextSpace
from games.errors import IllegalMove, InputError, Stopped
from games.registry import GameInfo, info, make, names
from games.rules import SILENCE
from games.solvers import equilibrium, exploitability, optimum

__all__ = [
    "SILENCE",
    "GameInfo",
    "IllegalMove",
    "InputError",
    "Stopped",
    "TextSpace",
    "equilibrium",
    "exploitability",
    "info",
    "make",
    "names",
    "optimum",
]
