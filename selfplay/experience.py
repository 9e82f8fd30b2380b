"""A step's turns, gathered by prompt: a prompt is evaluated once however often it came up."""

from collections.abc import Sequence
from dataclasses import dataclass

from arena.records import Match


@dataclass(frozen=True, slots=True)
class Experience:
    prompt: str
    moves: tuple[str, ...]
    probabilities: tuple[float, ...]
    """The policy that the moves were drawn from."""
    visits: list[int]
    advantage_sums: list[float]


def gather(
    matches: Sequence[Match], advantages: Sequence[Sequence[float]], scale: float = 1.0
) -> list[Experience]:
    """The turns that offered a choice."""
    by_prompt: dict[str, Experience] = {}
    for match, by_turn in zip(matches, advantages, strict=True):
        for turn, advantage in zip(match.turns, by_turn, strict=True):
            policy, moves = turn.reply.probabilities, turn.legal_moves
            if len(moves) < 2 or turn.move is None or policy is None:
                continue
            if (seen := by_prompt.get(turn.prompt)) is None:
                drawn_from = tuple(policy[move] for move in moves)
                seen = Experience(
                    turn.prompt, moves, drawn_from, [0] * len(moves), [0.0] * len(moves)
                )
                by_prompt[turn.prompt] = seen
            index = moves.index(turn.move)
            seen.visits[index] += 1
            seen.advantage_sums[index] += advantage * scale
    return list(by_prompt.values())
