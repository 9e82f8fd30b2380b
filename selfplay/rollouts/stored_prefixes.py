"""A sampler that starts matches from the positions of a stored run, such as a teacher's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from random import Random
from typing import Any

from pydantic import Field, model_validator

import games
from arena.records import Fixture, Match
from arena.store import open_run
from selfplay.credit.trajectories import POLICY
from selfplay.rollouts.samplers import Sampler

Position = tuple[Match, int]
"""A match, and the number of one of its turns."""


class StoredPrefixes(Sampler):
    """ReOPD: the position before turn t is drawn with weight `prefix_decay ** t`."""

    makes_branches = True

    prefix_run: str | None = None
    prefix_decay: float = Field(0.6, gt=0, le=1)

    @model_validator(mode="after")
    def _has_a_run(self) -> "StoredPrefixes":
        if self.prefix_run is None:
            raise ValueError("sampler=stored_prefixes needs a run, as --set prefix_run=RUN")
        return self

    def conflict_with(self, recipe: Any) -> str | None:
        if recipe.objective != "distil":
            return (
                "stored positions would change what the returns teach about hidden information, "
                "so sampler=stored_prefixes needs objective=distil"
            )
        for game in map(games.info, recipe.games):
            if game.spec not in self._positions:
                return f"{self.prefix_run} has no finished match of {game.spec}"
        return super().conflict_with(recipe)

    def fixtures(self, fresh: list[Fixture], rng: Random) -> Sequence[Fixture]:
        starts: dict[tuple[str, int], Position] = {}
        found = []
        for fixture in fresh:
            if (deal := (fixture.game, fixture.deal)) not in starts:
                positions, weights = self._positions[fixture.game]
                (starts[deal],) = rng.choices(positions, cum_weights=weights)
            match, turn = starts[deal]
            seats = list(fixture.seats)
            own, moving = seats.index(POLICY), match.turns[turn].seat
            seats[own], seats[moving] = seats[moving], POLICY
            # A rollout's number decides its samples, so no two draws of a position may share one.
            branch = match.branch(turn, rollout=rng.getrandbits(31))
            found.append(replace(branch, deal=fixture.deal, seats=tuple(seats), rotation=0))
        return found

    @cached_property
    def _positions(self) -> dict[str, tuple[list[Position], list[float]]]:
        """By game: the positions, and their cumulative weights."""
        by_game: dict[str, list[Position]] = defaultdict(list)
        with open_run(self.prefix_run or "") as run:
            for match in run.matches():
                if match.outcome == "finished":
                    by_game[match.game] += [(match, turn) for turn in range(len(match.turns))]
        return {
            game: (own, list(accumulate(self.prefix_decay**turn for _, turn in own)))
            for game, own in by_game.items()
            if own
        }
