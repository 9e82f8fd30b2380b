"""A lower bound on exploitability, for a game or an agent that cannot be measured exactly.

A table of the game's texts learns to beat the agent by playing it. It then competes with the
baselines, and the one that earned most plays new deals. A best response would win at least as much.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

from agents import Agent, Decision, Reply
from agents.baselines.simple import choices, random_refusal
from agents.registry import make, parse_spec
from arena.engine.runner import IN_FLIGHT_UNSTORED, play_in_order, play_matches
from arena.jobs import schedule
from arena.measures.situation_play import AGENT, Budget, check_none_void
from arena.records import Match
from games import GameInfo, InputError, Stopped
from ratings.resampling import Tally

_RESPONSE, _TABLE = "response", "a table that learned from play"
_BASELINES = ("scripted", _SEARCH := "mcts:300")
_LONGEST_SEARCHED = 50
"""In turns of a random match. In a longer game, the search's playouts would take hours."""
_ROUNDS, _EXPLORATION = 50, 0.25
_TRIAL_SHARE, _MEASURED_SHARE = 0.025, 0.1


class LowerBound(NamedTuple):
    """What the best response that was found wins in a match, as a mean over both seats."""

    won: float
    interval: tuple[float, float] | None
    response: str
    deals: int
    """How many new deals it was measured on."""


class _Table:
    """Monte Carlo control. Under a new text, a move is worth what it was under the others."""

    def __init__(self, game: GameInfo) -> None:
        self.exploration = _EXPLORATION * (game.return_range[1] - game.return_range[0])
        self._means: dict[object, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [Reply(max(choices(d), key=partial(self._draw, d))) for d in decisions]

    def learn(self, matches: Sequence[Match]) -> None:
        for match in matches:
            for turn in (turn for turn in match.turns if match.seats[turn.seat] == _RESPONSE):
                for key in ((turn.observation, turn.move), (turn.seat, turn.move)):
                    entry = self._means[key]
                    entry[1] += 1  # Later matches count for more, since its own play improves.
                    entry[0] += (match.returns[turn.seat] - entry[0]) * 2 / (entry[1] + 1)

    def _draw(self, decision: Decision, move: str) -> float:
        usual, _ = self._means.get((decision.seat, move), (0.0, 0.0))
        mean, visits = self._means.get((decision.text, move), (0.0, 0.0))
        noise = decision.rng.gauss(0, self.exploration / math.sqrt(visits + 1) + 1e-9)
        return (visits * mean + usual) / (visits + 1) + noise


@cache
def match_length(game: GameInfo) -> float:
    """The mean turns of a few random matches."""
    if reason := random_refusal(game):
        raise InputError(f"no response can be learned in {game.spec}: {reason}")
    fixtures = schedule.fixtures(game.spec, [("random",) * game.players], range(4), 0)
    return fmean(len(match.turns) for match in play_in_order(fixtures, {"random": make("random")}))


def planned_deals(deals: int) -> tuple[int, int, int]:
    """Those on which the table learns, on which each candidate is tried, and the measured ones."""
    trial, measured = math.ceil(_TRIAL_SHARE * deals), max(10, round(_MEASURED_SHARE * deals))
    return max(0, deals - measured - trial * (1 + len(_BASELINES))), trial, measured


def lower_bound(game: GameInfo, agent: Agent, deals: int, seed: int, budget: Budget) -> LowerBound:
    """The agent plays at most `deals` deals, from both seats."""
    is_short = match_length(game) <= _LONGEST_SEARCHED

    def play(response: Agent, numbers: range) -> list[Match]:
        fixtures = list(schedule.fixtures(game.spec, [(_RESPONSE, AGENT)], numbers, seed))
        players = {AGENT: agent, _RESPONSE: response}
        ended = play_matches(fixtures, players, None, budget, IN_FLIGHT_UNSTORED)
        matches = sorted((m for some in ended for m in some), key=lambda m: (m.deal, m.rotation))
        check_none_void(matches, "the agent")
        if len(matches) < len(fixtures):
            raise Stopped(f"{budget} before a response was measured. Try fewer --deals.")
        return matches

    def won(matches: Sequence[Match]) -> list[float]:
        returns = [match.returns[match.seats.index(_RESPONSE)] for match in matches]
        return [fmean(returns[at : at + 2]) for at in range(0, len(returns), 2)]

    table, (learning, trial, measured) = _Table(game), planned_deals(deals)
    for first in range(min(_ROUNDS, learning)):
        table.learn(play(table, range(first, learning, _ROUNDS)))
    table.exploration = 0
    specs = (parse_spec(spec) for spec in _BASELINES if is_short or spec != _SEARCH)
    baselines = (each for each in specs if not each.settings.refusal(game))
    rivals: dict[str, Agent] = {_TABLE: table} | {each.name: each.build() for each in baselines}
    tried = range(learning, learning + trial)
    best = max(rivals, key=lambda name: fmean(won(play(rivals[name], tried))))
    results, tally = won(play(rivals[best], range(tried.stop, tried.stop + measured))), Tally[str]()
    for deal, result in enumerate(results):
        tally.add(deal, best, result)
    return LowerBound(fmean(results), tally.means(game.return_range)[best].interval, best, measured)
