"""Pairs: two rollouts of one deal and seat, of which one earned more.

Both sides of a pair faced the same luck, so that a good hand is not taught as a good move.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from arena.records import Turn
from games import SILENCE
from selfplay.credit.trajectories import Batch, Trajectory

_MOST_PARTNERS = 15
"""A rollout is compared with so many of the next in its group, which bounds the cost."""

Start = tuple[tuple[str, ...], str]
"""Where a branch begins: the moves so far, and what the seat to move sees."""


@dataclass(frozen=True, slots=True)
class Side:
    """One side of a pair: a seat's own turns, from the position that both sides started from."""

    trajectory: Trajectory
    first: int = 0
    """How many of the seat's turns came before that position."""

    @property
    def turns(self) -> Sequence[Turn]:
        return self.trajectory.turns[self.first :]


@dataclass(frozen=True, slots=True)
class Pair:
    """Two sides, of which `better` has the higher return."""

    better: Side
    worse: Side

    @property
    def gap(self) -> float:
        return self.better.trajectory.payoff - self.worse.trajectory.payoff


def pairs_in(batch: Batch) -> list[Pair]:
    """The pairs in which the seat did something different, and earned something different."""
    pairs = (
        Pair(one, other) if one.trajectory.payoff > other.trajectory.payoff else Pair(other, one)
        for one, other in _rivals(batch)
    )
    return [pair for pair in pairs if pair.gap and _acts_differently(pair.better, pair.worse)]


def why_no_pair(batch: Batch) -> str:
    """The first condition of a pair that nothing in `batch` meets."""
    if not (rivals := list(_rivals(batch))):
        return "no deal was played twice from the same seat and position"
    if all(one.trajectory.payoff == other.trajectory.payoff for one, other in rivals):
        return "all rollouts of a deal and seat had the same return"
    return "wherever returns differed, the seat had made the same moves"


def action(turn: Turn) -> object:
    """What a seat did in a turn. Equal moves in other words are different actions."""
    return turn.move, turn.message, turn.reply.tokens or turn.reply.text


def _rivals(batch: Batch) -> Iterator[tuple[Side, Side]]:
    """A branch is compared from where it begins, with all that began or came through there."""
    groups: dict[object, dict[Start | None, list[Trajectory]]] = defaultdict(dict)
    for played in batch:
        seed = played.match.seed if played.match else None
        group = groups[played.game, played.deal, seed, played.seat]
        group.setdefault(_start(played), []).append(played)
    for group in groups.values():
        for start, begun in group.items():
            sides = [Side(played) for played in begun]
            if start:
                others = (played for own in group.values() if own is not begun for played in own)
                sides += filter(None, (_side_after(played, start) for played in others))
            for next_at, one in enumerate(sides[: len(begun)], start=1):
                yield from ((one, other) for other in sides[next_at : next_at + _MOST_PARTNERS])


def _start(played: Trajectory) -> Start | None:
    match = played.match
    if not (match and match.prefix and match.turns):
        return None
    return match.prefix, match.turns[0].observation


def _side_after(played: Trajectory, start: Start) -> Side | None:
    """None if the match did not come through `start`: by other moves, chance or talk."""
    match, (prefix, observation) = played.recorded_match, start
    shared = len(prefix) - len(match.prefix)
    if not 0 < shared < len(match.turns) or match.turns[shared].observation != observation:
        return None
    moves = (SILENCE if turn.move is None else turn.move for turn in match.turns[:shared])
    if (*match.prefix, *moves) != prefix:
        return None
    return Side(played, first=sum(number < shared for number in played.turn_numbers))


def _acts_differently(one: Side, other: Side) -> bool:
    """If one side's actions only go on where the other's end, the seat chose nothing else."""
    return any(action(a) != action(b) for a, b in zip(one.turns, other.turns, strict=False))
