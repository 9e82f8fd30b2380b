"""Puts an agent in each situation of a solved game, with all that it would have in a real match."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from threading import Lock

import games
from agents import Agent, Decision, Reply
from agents.settings import ModelSettings
from arena.engine.referee import Limits, Referee
from arena.engine.requests import ReplyLog, Request
from arena.engine.runner import IN_FLIGHT_UNSTORED, play_matches
from arena.records import Fixture, Match, Turn
from games import Stopped
from games.solvers.walk import Situation

AGENT, _GUIDE = "agent", "guide"


class Budget(ReplyLog):
    """Counts what replies cost, and stores none."""

    def __init__(self, max_cost: float | None, max_tokens: int | None) -> None:
        self._max_cost, self._max_tokens, self._lock = max_cost, max_tokens, Lock()
        self.cost, self.tokens = 0.0, 0

    def record(self, request: Request, reply: Reply) -> None:
        assert reply.usage is not None
        with self._lock:
            self.cost += reply.usage.cost or 0.0
            self.tokens += reply.usage.input_tokens + reply.usage.output_tokens

    def exhausted(self) -> bool:
        limits = (self._max_cost, self.cost), (self._max_tokens, self.tokens)
        return any(most is not None and spent >= most for most, spent in limits)

    def __str__(self) -> str:
        return f"the budget is spent ({self.tokens:,} tokens, cost {self.cost:.4f})"


def check_none_void(matches: Sequence[Match], name: str) -> None:
    """Without the void ones, the others would be no fair sample."""
    if void := [match for match in matches if match.outcome == "void"]:
        raise Stopped(f"{name} failed in {len(void)} of {len(matches)} samples: {void[0].reason}")


class _Guide:
    """The opponent, which is offered just the move that leads on to the situation."""

    def act(self, decisions: Sequence[Decision]) -> list[str]:
        return [decision.legal_moves[0] for decision in decisions]


def decision_in(game: str, situation: Situation) -> Decision:
    """What a seat is asked there, with its own moves on the way as its earlier turns."""
    referee = Referee(Fixture(game, 0, situation.seed, ("",) * games.info(game).players), Limits())
    for move in situation.history:
        referee.decision()
        referee.submit(Reply(move))
    return referee.decision()


def remembers(settings: object) -> bool:
    """Whether what an agent did earlier in a match may change what it does next."""
    return not (isinstance(settings, ModelSettings) and settings.prompter().is_plain)


def play_from(
    game: str, asked: Sequence[Situation], agent: Agent, rollouts: range, budget: Budget
) -> list[Match]:
    """Matches of one turn, which begin in a situation. Its earlier turns have bare moves."""

    seats = (AGENT,) * games.info(game).players
    earlier = cache(lambda at: decision_in(game, asked[at]).earlier)

    def with_earlier(decision: Decision, fixture: Fixture, _: object) -> Decision:
        return replace(decision, earlier=earlier(fixture.deal))

    presenter = with_earlier if remembers(getattr(agent, "settings", None)) else None
    fixtures = [
        Fixture(game, at, each.seed, seats, 0, rollout, each.history, presenter=presenter)
        for rollout in rollouts
        for at, each in enumerate(asked)
    ]
    return list(_play(fixtures, agent, 1, budget))


def play_towards(
    game: str, asked: Sequence[Situation], agent: Agent, rollouts: range, budget: Budget
) -> list[Match]:
    """Matches from the deal on, in which the opponent steers for a situation.

    The agent's own moves may lead elsewhere, so it gets there as often as it really would.
    """

    @cache
    def seats_for(at: int) -> tuple[str, ...]:
        own = decision_in(game, asked[at]).seat
        return tuple(AGENT if seat == own else _GUIDE for seat in range(games.info(game).players))

    def fixture(at: int, situation: Situation, rollout: int) -> Fixture:
        seats = seats_for(at)
        steer = partial(_steered, situation.history)
        return Fixture(game, at, situation.seed, seats, 0, rollout, stream=(at,), presenter=steer)

    matches: list[Match] = []
    for depth in sorted({len(situation.history) for situation in asked}):
        own = [(at, each) for at, each in enumerate(asked) if len(each.history) == depth]
        fixtures = [fixture(at, each, rollout) for rollout in rollouts for at, each in own]
        matches += _play(fixtures, agent, depth + 1, budget)
    return matches


def _steered(
    history: tuple[str, ...], decision: Decision, fixture: Fixture, turns: Sequence[Turn]
) -> Decision:
    wanted = history[len(turns) : len(turns) + 1]
    if fixture.seats[decision.seat] == _GUIDE and set(wanted) & set(decision.legal_moves):
        return replace(decision, legal_moves=wanted)
    return decision


def _play(fixtures: list[Fixture], agent: Agent, turns: int, budget: Budget) -> Iterator[Match]:
    players, limits = {AGENT: agent, _GUIDE: _Guide()}, Limits(max_turns=turns)
    for ended in play_matches(fixtures, players, limits, budget, IN_FLIGHT_UNSTORED):
        yield from ended
