"""Looks for secrets in what a game shows, by making the same moves in many deals."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import permutations
from random import Random
from typing import Any, NamedTuple

from agents import Reply
from agents.baselines.simple import choices
from arena.engine.referee import Limits, Referee
from arena.records import Fixture
from games import GameInfo
from games.registry import definition

_DEALS, _LINES, _TURNS = 60, 4, 8
_ENOUGH_REPEATS = 30


class Leak(Exception):
    """A seat is shown what it should not know."""


class CannotTell(Exception):
    """The game does not allow the test."""


class _Moment(NamedTuple):
    """One deal at one turn: the moves so far, and each seat's text and declared secret."""

    seed: int
    moves: tuple[str, ...]
    mover: int
    texts: list[str]
    secrets: list[Any]


def check_secrets(game: GameInfo) -> None:
    if game.perfect_information:
        raise CannotTell("the game declares perfect information")
    if definition(game.spec):
        raise CannotTell("it is for an environment of your own, which can declare secrets")
    alike = defaultdict(list)
    for line in range(_LINES):
        for seed in range(_DEALS):
            for moment in _play(game, seed, line):
                alike[line, moment.moves].append(moment)
    groups, pairs = list(alike.values()), list(permutations(range(game.players), 2))
    if any(secret is not None for group in groups for m in group for secret in m.secrets):
        tried = [_check_pair(group, *pair) for group in groups for pair in pairs]
        if not any(tried):
            raise CannotTell(f"no secret differs between the first {_DEALS} deals")
        return
    hides_chance = any(
        _tells((m.texts[a], m.texts[b]) for m in g) is False for g in groups for a, b in pairs
    )
    dealt = groups[0] if groups else []
    shows_all = len({tuple(m.texts) for m in dealt}) > 1 and all(
        _tells((m.texts[a], m.texts[b]) for m in dealt) for a, b in pairs
    )
    if pairs and shows_all and not hides_chance and not _hides_moves(groups):
        raise Leak(
            "each seat's text gives away all that the others are shown. Either a secret leaks, "
            'or the metadata should have "perfect_information": True'
        )
    raise CannotTell('no seat\'s info has a "secret", so nothing says what is one')


def _play(game: GameInfo, seed: int, line: int) -> Iterator[_Moment]:
    """Each `line` makes the same moves in every deal in which they are legal."""
    referee = Referee(Fixture(game.spec, 0, seed, ("",) * game.players), Limits(0))
    moves: tuple[str, ...] = ()
    env = referee.env
    while not referee.result and len(moves) < _TURNS and len(env.agents) == game.players:
        texts = [""] * game.players
        for seat, agent in enumerate(env.possible_agents):
            with suppress(Exception):  # The runner only ever asks for the mover's.
                texts[seat] = env.observe(agent)["text"]
        infos = env.infos  # An environment may work all of them out at each reading.
        secrets = [infos[agent].get("secret") for agent in env.possible_agents]
        yield _Moment(seed, moves, referee.seat, texts, secrets)
        move = Random(f"{line} {len(moves)}").choice(choices(referee.decision()))
        referee.submit(Reply(move, ""))
        moves += (move,)


def _check_pair(group: list[_Moment], viewer: int, owner: int) -> bool:
    """Says whether there was a secret to find."""
    shown = [
        (m.texts[viewer], str(m.secrets[owner])) for m in group if m.secrets[owner] is not None
    ]
    if len({secret for _, secret in shown}) < 2 or len(shown) < _DEALS // 2:
        return False
    # Where texts never repeat, a secret shows by being in its own deal's text and not in others'.
    elsewhere = sum(secret in text for text, _ in shown for _, secret in shown) / len(shown) ** 2
    is_quoted = elsewhere < 0.7 and all(secret in text for text, secret in shown)
    if is_quoted or _tells(shown):
        first = next(m for m in group if m.secrets[owner] is not None)
        after = f"after the moves {', '.join(first.moves)}" if first.moves else "at the deal"
        raise Leak(
            f"{after}, Player {viewer + 1}'s text gives away Player {owner + 1}'s secret. With "
            f"seed {first.seed} that is {shown[0][1][:80]!r}, and the text {shown[0][0][:200]!r}"
        )
    return True


def _tells(pairs: Iterable[tuple[Hashable, Hashable]]) -> bool | None:
    """Whether each first value always comes with one second. None if too few repeat to say."""
    listed = list(pairs)
    if len(set(listed)) > (distinct := len(dict(listed))):
        return False
    return len(listed) - distinct >= _ENOUGH_REPEATS or None


def _hides_moves(groups: list[list[_Moment]]) -> bool:
    """Whether a mover is ever shown the same, whatever the move before."""
    moments = (m for group in groups for m in group if m.moves)
    return _tells(((m.seed, m.moves[:-1], m.texts[m.mover]), m.moves[-1]) for m in moments) is False
