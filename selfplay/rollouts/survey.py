"""Random play before training: how large a game's returns are, and what its prompts look like."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import games
from agents import make
from agents.baselines.simple import random_refusal
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.records import Match
from games import GameInfo, InputError
from selfplay.credit.estimators import pooled, variance_within
from selfplay.rollouts.options import RolloutOptions

_ENOUGH_TURNS, _MOST_MATCHES, _MATCHES_AT_ONCE = 4096, 1024, 16
_MOST_IN_SMALL_GAMES = 100


def random_matches(options: RolloutOptions) -> list[Match]:
    """A few thousand turns of each game. Negative deals are in neither training nor evaluation."""
    played = map(games.info, options.games)
    return [m for game in played for m in _survey(game, options.seed, options.max_turns)]


@lru_cache(maxsize=8)
def _survey(game: GameInfo, seed: int, max_turns: int) -> list[Match]:
    """Reading a recipe needs it too, and may do so several times."""
    if reason := random_refusal(game):
        raise InputError(f"this recipe begins with random play of {game.spec}, but {reason}")
    players, table, found = {"random": make("random")}, ("random",) * game.players, list[Match]()
    for last in range(0, -_MOST_MATCHES, -_MATCHES_AT_ONCE):
        fixtures = schedule.fixtures(game.spec, [table], range(last - _MATCHES_AT_ONCE, last), seed)
        found += play_in_order(fixtures, players, Limits(max_turns=max_turns))
        if sum(len(match.turns) for match in found) >= _ENOUGH_TURNS:
            break
    return found


def distinct_prompts(matches: Sequence[Match]) -> int:
    return len({(m.game, t.observation, t.legal_moves) for m in matches for t in m.turns})


def size_of(mix: Mapping[str, float]) -> str:
    """Whether some games are `small` or `large`, by the distinct prompts that random play meets."""
    prompts = distinct_prompts(random_matches(RolloutOptions(games=dict(mix))))
    return "large" if prompts > _MOST_IN_SMALL_GAMES else "small"


def return_deviation(game: GameInfo, matches: Sequence[Match]) -> float:
    """The deviation of a game's returns from their role's mean.

    Where all returns were equal, half the range of the game's returns stands in for it.
    """
    variance, (low, high) = return_variance(game.spec, matches), game.return_range
    return math.sqrt(variance) if variance > 1e-12 else (high - low) / 2


def return_variance(game: str, matches: Sequence[Match]) -> float:
    ended = [match for match in matches if match.game == game and match.returns]
    roles = [role for match in ended for role in match.roles]
    return variance_within(pooled(roles, [[own] for match in ended for own in match.returns]))
