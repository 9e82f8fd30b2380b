"""What a seat could not see, found by playing its match back after it has ended.

Only a critic and the belief reward read this. No prompt of the policy is made from it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, TypeVar

from arena.analysis.playback import Playback, play_back
from games import Stopped
from games.rules import View
from selfplay.credit.estimators import Question, StateReader
from selfplay.credit.trajectories import Batch, Trajectory

T = TypeVar("T")
Views = tuple[View, View]
"""Before a turn: what its seat knew, and the whole truth."""
Secret = tuple[str, str]
"""A name and a value. In Kuhn poker, the first seat's one secret may be `("cards 2", "King")`."""


def played_back(batch: Batch, read: Callable[[Playback], T]) -> Iterator[T]:
    """For each trajectory, what `read` makes of its match. A match's seats share one reading."""
    for _, seats in groupby(batch, lambda played: id(played.match)):
        match, *others = (played.recorded_match for played in seats)
        if (playback := play_back(match, named=True)) is None:  # The recipe names its games.
            raise Stopped(f"{match.game} does not repeat a match from its seed and its moves")
        yield from [read(playback)] * (1 + len(others))


def turn_views(batch: Batch) -> list[list[Views]]:
    """For each trajectory, the views before each of its turns."""

    def views(playback: Playback) -> list[Views]:
        view, turns = playback.rules.view, playback.match.turns
        before = zip(turns, playback.states(), strict=False)
        return [(view(state, turn.seat), view(state, None)) for turn, state in before]

    pairs = zip(batch, played_back(batch, views), strict=True)
    return [[own[number] for number in played.turn_numbers] for played, own in pairs]


def secrets(seen: Any, truth: Any, name: str = "") -> Iterator[Secret]:
    """All that a view leaves empty and the truth has."""
    if isinstance(seen, dict) and isinstance(truth, dict):
        for key in (key for key in seen if key in truth):
            yield from secrets(seen[key], truth[key], f"{name} {key}".strip())
    elif isinstance(seen, list) and isinstance(truth, list) and len(seen) == len(truth):
        for number, pair in enumerate(zip(seen, truth, strict=True), start=1):
            yield from secrets(*pair, f"{name} {number}")
    elif seen is None and truth is not None:
        yield name, str(truth)


def belief_gains(
    batch: Batch, secrets: Sequence[Sequence[Sequence[Secret]]], policy: StateReader, at_start: bool
) -> list[list[float]]:
    """For each turn, the mean rise in the log-probability of its `secrets` by the seat's next."""
    values = defaultdict(set)
    for played, own in zip(batch, secrets, strict=True):
        for name, value in (secret for turn in own for secret in turn):
            values[played.game, name].add(value)
    answers = {key: tuple(sorted(own)) for key, own in values.items()}

    def question(played: Trajectory, turn: int, name: str) -> Question:
        seen = policy.with_rules(played.game, played.turns[turn].observation)
        text = f"{seen}\n\nGuess what is hidden from you: {name}. Reply with only your guess."
        return Question(policy.adapter_for(played.role), text, answers[played.game, name])

    asked = {
        (at, turn, name, value): (question(played, turn, name), question(played, turn + 1, name))
        for at, (played, own) in enumerate(zip(batch, secrets, strict=True))
        for turn in range(len(own) - 1)
        for name, value in own[turn]
        if len(answers[played.game, name]) > 1
    }
    distinct = list(dict.fromkeys(question for pair in asked.values() for question in pair))
    beliefs = policy.answers(distinct, at_start)
    gains = [[0.0] * len(played.turns) for played in batch]
    for (at, turn, _, value), (before, after) in asked.items():
        gains[at][turn] += (beliefs[after][value] - beliefs[before][value]) / len(secrets[at][turn])
    return gains
