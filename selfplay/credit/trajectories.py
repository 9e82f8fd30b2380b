"""Trajectories: matches as the policy's seats lived them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from arena.records import Match, Turn

POLICY = "policy"
"""The name under which the model in training plays."""


@dataclass(slots=True)
class Trajectory:
    """What one seat did and earned in one match."""

    game: str
    deal: int
    role: str
    payoff: float
    """The seat's return, with shaping."""
    rewards: list[float]
    """For each turn, with shaping."""
    turns: Sequence[Turn] = ()
    values: Sequence[Sequence[float]] = ()
    """For estimators with a critic: each turn's learned value before each of its tokens."""
    seat: int | None = None
    match: Match | None = field(default=None, repr=False)
    weights: Sequence[float] = ()
    """How much each turn counts, if the sampler says so."""

    @property
    def turn_weights(self) -> Sequence[float]:
        return self.weights or [1.0] * len(self.turns)

    @property
    def recorded_match(self) -> Match:
        assert self.match, "only a trajectory that was made by hand has no match"
        return self.match

    @property
    def turn_numbers(self) -> list[int]:
        """Where each of its turns is in the match. A retry has the number of its first attempt."""
        numbers = {id(turn.attempts[0]): at for at, turn in enumerate(self.recorded_match.turns)}
        return [numbers[id(turn.attempts[0])] for turn in self.turns]

    @property
    def group(self) -> tuple[str, int, int | str]:
        """Shared by the rollouts that faced the same luck in the same seat, from the same position.

        Two seats of a match may share a role's name, and must not be each other's baseline.
        """
        if self.match and self.match.prefix:
            return self.game, self.deal, f"seat {self.seat} after {self.match.prefix}"
        return self.game, self.deal, self.role if self.seat is None else self.seat

    @property
    def opponents(self) -> tuple[str, ...]:
        """The agents in the other seats, whichever side they are on."""
        seats = self.match.seats if self.match else ()
        return tuple(agent for seat, agent in enumerate(seats) if seat != self.seat)


Batch = Sequence[Trajectory]
ByTurn = list[list[float]]
"""A trajectory's advantages: for each turn one number, or one for each of its tokens."""


def trajectories(matches: Iterable[Match]) -> list[Trajectory]:
    """The policy's seats in schedule order, with the game's own rewards."""
    found = []
    for match in matches:
        for seat, payoff in enumerate(match.returns):
            if match.seats[seat] == POLICY:
                turns = [turn for turn in match.turns if turn.seat == seat]
                rewards, role = [turn.reward for turn in turns], match.roles[seat]
                found.append(
                    Trajectory(
                        match.game, match.deal, role, payoff, rewards, turns, (), seat, match
                    )
                )
    return found


def policy_turns(matches: Iterable[Match]) -> int:
    """How many turns the policy played. A retry counts as a turn."""
    return sum(
        len(turn.attempts)
        for match in matches
        for turn in match.turns
        if match.seats[turn.seat] == POLICY
    )


def with_branches(chosen: Iterable[Match], matches: Iterable[Match]) -> list[Match]:
    """`chosen`, and then all of `matches` that descend from them."""
    found = {match.id: match for match in chosen}
    for match in matches:
        if match.branching and match.branching.parent in found:
            found[match.id] = match
    return list(found.values())
