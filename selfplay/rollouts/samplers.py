"""Samplers: they choose the fixtures, the matches still to be played, of each step."""

from abc import abstractmethod
from collections.abc import Sequence
from random import Random

from arena.records import Fixture, Match
from selfplay.parts import Part


class Sampler(Part):
    """Chooses what a step plays. It may learn from how the last step's matches went."""

    @abstractmethod
    def fixtures(self, fresh: list[Fixture], rng: Random) -> Sequence[Fixture]:
        """`fresh` are new deals, drawn by the recipe's games, opponents and step size.

        Return those, or others in their place. No two may be the same match.
        """

    def observe(self, matches: Sequence[Match]) -> None:
        """Called with each step's matches, in the order of their fixtures."""


class FreshDeals(Sampler):
    """Plays new deals at every step."""

    def fixtures(self, fresh: list[Fixture], rng: Random) -> Sequence[Fixture]:
        return fresh
