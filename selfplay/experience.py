"""A step's turns, gathered so that the model evaluates each distinct one once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from selfplay.advantages import ByTurn
from selfplay.estimators import Batch

_LEAST_PROBABILITY = 1e-30


@dataclass(slots=True)
class Experience:
    """A prompt with its legal moves, or with one reply's tokens. The lists run along those."""

    role: str | None
    """Whose adapter it trains, if roles have their own."""
    prompt: str
    moves: tuple[str, ...]
    tokens: tuple[int, ...]
    visits: list[float]
    gains: list[float]
    """The sum of the positive advantages, and in `setbacks` of the negative ones."""
    setbacks: list[float]
    sampled_from: list[float] | None = None
    """Log-probabilities at play. Unless they are stale, the learner fills tokens' in."""
    move: str | None = None
    """The move that a reply played."""
    anchored: list[float] | None = None
    """The anchor's log-probabilities, which the learner fills in."""

    @property
    def question(self) -> tuple[str | None, str]:
        """Shared by all replies of one adapter to one prompt."""
        return self.role, self.prompt

    @property
    def turns(self) -> float:
        return self.visits[0] if self.tokens else sum(self.visits)

    @property
    def advantage_sums(self) -> list[float]:
        return [gain + setback for gain, setback in zip(self.gains, self.setbacks, strict=True)]

    def add(self, index: int, advantage: float) -> None:
        self.visits[index] += 1
        (self.gains if advantage > 0 else self.setbacks)[index] += advantage


def gather(
    batch: Batch,
    advantages: Sequence[ByTurn],
    scales: Mapping[str, float] | None = None,
    by_role: bool = False,
    stale: bool = False,
) -> list[Experience]:
    """The turns in which the model wrote something or had a choice.

    `scales` has a factor for each game's advantages. `stale` says that the weights will differ
    from those that played by the time a reply is scored.
    """
    distinct: dict[tuple[object, ...], Experience] = {}
    for played, by_turn in zip(batch, advantages, strict=True):
        role = played.role if by_role else None
        scale = scales[played.game] if scales else 1.0
        for turn, advantage in zip(played.turns, by_turn, strict=True):
            tokens, policy = turn.reply.tokens or (), turn.reply.probabilities
            moves = () if tokens else turn.legal_moves
            if not tokens and len(moves) < 2:
                continue
            if (seen := distinct.get(key := (role, turn.prompt, tokens))) is None:
                size = len(tokens or moves)
                seen = Experience(
                    role, turn.prompt, moves, tokens, [0] * size, [0.0] * size, [0.0] * size
                )
                if policy:
                    seen.sampled_from = [
                        math.log(max(policy[m], _LEAST_PROBABILITY)) for m in moves
                    ]
                elif stale:
                    seen.sampled_from = list(turn.reply.log_probabilities or ())
                seen.move = turn.move if tokens else None
                distinct[key] = seen
            if turn.move in moves:
                seen.add(moves.index(turn.move), advantage[0] * scale)
            for index in range(len(tokens)):
                seen.add(index, advantage[index if len(advantage) > 1 else 0] * scale)
    return list(distinct.values())


def minibatches(batch: Sequence[Experience], most: int | None, rng: Random) -> list[list[int]]:
    """Positions in `batch`, in equal random parts of at most `most` prompts with their replies."""
    questions = list(dict.fromkeys(seen.question for seen in batch))
    count = math.ceil(len(questions) / most) if most else 1
    rng.shuffle(questions)
    part_of = {question: at % count for at, question in enumerate(questions)}
    parts: list[list[int]] = [[] for _ in range(count)]
    for at, seen in enumerate(batch):
        parts[part_of[seen.question]].append(at)
    return parts
