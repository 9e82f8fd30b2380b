"""The generator of a deal's chance events."""

import secrets
from random import Random
from typing import Any

_MASK = (1 << 64) - 1


class Chance(Random):
    """SplitMix64. Seeding the standard generator takes a quarter as long as a whole poker hand."""

    def __init__(self, seed: int | None = None) -> None:
        self._state = secrets.randbits(64) if seed is None else int(seed) & _MASK

    def getrandbits(self, k: int, /) -> int:
        """Up to 64 bits."""
        mixed = self._state = (self._state + 0x9E3779B97F4A7C15) & _MASK
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _MASK
        return (mixed ^ mixed >> 31) >> 64 - k

    def random(self) -> float:
        return self.getrandbits(53) * 2.0**-53

    def __reduce__(self) -> tuple[Any, ...]:
        return Chance, (self._state,)
