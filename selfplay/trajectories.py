"""One seat's side of a match, with the rewards that training sees. Ratings never see these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from arena.records import Match, Turn
from selfplay.recipe import Recipe

LEARNER = "policy"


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
    """For estimators that ask for them: each turn's learned value before each of its tokens."""
    seat: int | None = None
    match_id: str | None = None

    @property
    def group(self) -> tuple[str, int, int | str]:
        """Shared by the rollouts that faced the same luck in the same seat.

        Two seats of a match may share a role's name, and must not be each other's baseline.
        """
        return self.game, self.deal, self.role if self.seat is None else self.seat


def trajectories(matches: Iterable[Match], recipe: Recipe) -> list[Trajectory]:
    """The learner's seats, in schedule order."""
    found = []
    for match in matches:
        match_id = match.id
        for seat, payoff in enumerate(match.returns):
            if match.seats[seat] != LEARNER:
                continue
            turns = [turn for turn in match.turns if turn.seat == seat]
            bonuses = [shaping(turn, recipe) for turn in turns]
            if turns and match.outcome == "forfeit" and recipe.forfeit_returns:
                bonuses[-1] += recipe.forfeit_returns[seat != match.offender] - payoff
            rewards = [turn.reward + bonus for turn, bonus in zip(turns, bonuses, strict=True)]
            role, shaped = match.roles[seat], payoff + sum(bonuses)
            found.append(
                Trajectory(match.game, match.deal, role, shaped, rewards, turns, (), seat, match_id)
            )
    return found


def shaping(turn: Turn, recipe: Recipe) -> float:
    if turn.reply.tokens is None:
        return 0.0
    excess = (len(turn.reply.tokens) - recipe.free_tokens) / recipe.penalty_tokens - 1
    form = recipe.format_reward if turn.played else -recipe.invalid_penalty
    return form - recipe.length_penalty * max(0.0, excess)
