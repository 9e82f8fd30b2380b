"""The generator of a deal's chance events."""

import os
from random import Random
from typing import Any

_MASK = (1 << 64) - 1


class ScriptedSeed(int):
    """A seed whose generator first gives these `draws`. It leads to a rare position at once."""

    draws: tuple[float, ...]

    def __new__(cls, seed: int, draws: tuple[float, ...] = ()) -> "ScriptedSeed":
        made = super().__new__(cls, seed)
        made.draws = draws
        return made


class Chance(Random):
    """A random generator (SplitMix64) that is cheap to seed.

    Seeding the standard generator takes a quarter as long as a whole poker hand.
    """

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._state = int.from_bytes(os.urandom(8)) if a is None else int(a) & _MASK
        self._script = list(reversed(a.draws)) if isinstance(a, ScriptedSeed) else None

    @property
    def state(self) -> int:
        """All that the generator remembers. Before its first draw, this is its seed."""
        return self._state

    def getrandbits(self, k: int, /) -> int:
        """A random number of `k` bits, 64 at most."""
        mixed = self._state = (self._state + 0x9E3779B97F4A7C15) & _MASK
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _MASK
        return (mixed ^ mixed >> 31) >> 64 - k

    def random(self) -> float:
        return self._script.pop() if self._script else self.getrandbits(53) * 2.0**-53

    def getstate(self) -> tuple[Any, ...]:
        return (self._state,)

    def setstate(self, state: tuple[Any, ...]) -> None:
        (self._state,) = state

    def __reduce__(self) -> tuple[Any, ...]:
        return Chance, (self._state,)
