"""Plays matches with a function of chats, and gives back its turns with their advantages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import games
from agents import Agent, Reply
from arena.engine.runner import play_in_order
from arena.guests.chat import Chat, ChatAgent, Respond
from arena.guests.host import Host, seating
from arena.jobs.conditions import FIXED_CONDITIONS, Conditions
from arena.jobs.entrants import Entrant, enter
from arena.records import Match
from games import InputError
from games.specs import validate

NAME = "model"
"""The name under which the outside model plays."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One reply of the outside model, played or refused, and how its match went for its seat."""

    messages: list[dict[str, str]]
    reply: Reply
    refused: bool
    seat: int
    role: str
    reward: float
    """The seat's return."""
    advantage: float
    """That return, less the mean return of its role in the other matches of this call."""
    match: Match = field(repr=False)


class Table:
    """A game and an opponent, for one batch of matches after another."""

    def __init__(
        self, game: str, opponent: Entrant | None, out: str | Path | None, options: dict[str, Any]
    ) -> None:
        limits = {key: value for key, value in options.items() if key in FIXED_CONDITIONS}
        conditions = validate(Conditions, limits, "the limits")
        self.game = games.info(game)
        self.chat = Chat({key: value for key, value in options.items() if key not in limits})
        self._opponents = [] if opponent is None else [enter(opponent)]
        self.others: dict[str, Agent] = {agent.name: agent.build() for agent in self._opponents}
        self._out, self._conditions, self._host = out, conditions, Host(None, conditions)

    def open(self) -> Host:
        host = self._host if self._out is None else Host(self._out, self._conditions)
        try:
            host.enter(self.game, {NAME: self.chat.identity}, self._opponents)
        except InputError:
            host.close()
            raise
        return host

    def seats(self, seat: int) -> tuple[str, ...]:
        return seating(self.game.players, NAME, seat, next(iter(self.others), None))

    def play(
        self, agent: Agent, places: Sequence[tuple[int, int]], step: int | None = None
    ) -> list[Match]:
        """A match for each deal and seat."""
        with self.open() as host:
            fixtures = [host.fixture(self.game.spec, self.seats(seat), n) for n, seat in places]
            matches = play_in_order(fixtures, {NAME: agent, **self.others}, host.conditions.limits)
            host.store(matches, step)
            if host.run:
                host.run.add_spending(matches)
        return matches


def collect(
    game: str,
    respond: Respond,
    deals: Iterable[int],
    *,
    opponent: Entrant | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> list[Sample]:
    """Play these deals with `respond`, a function from a batch of chats to their replies.

    It plays itself, or each deal from every seat against `opponent`. A deal may be repeated. With
    `out`, the matches are added to that run. `options` are `seed`, `retries`, `max_turns`, and an
    agent's `system`, `prompt`, `answer`, `history` and `history_tokens`.
    """
    table = Table(game, opponent, out, options)
    seats = range(1 if opponent is None else table.game.players)
    places = [(deal, seat) for deal in deals for seat in seats]
    return _samples(table.play(ChatAgent(respond, table.chat), places))


def _samples(matches: Sequence[Match]) -> list[Sample]:
    """Void matches give none."""
    own = [(m, seat) for m in matches if m.returns for seat, n in enumerate(m.seats) if n == NAME]
    by_role: dict[str, list[float]] = defaultdict(list)
    for match, seat in own:
        by_role[match.roles[seat]].append(match.returns[seat])
    totals, found = {role: sum(returns) for role, returns in by_role.items()}, []
    for match, seat in own:
        role, reward = match.roles[seat], match.returns[seat]
        # Without its own match, or the baseline would depend on the moves that it judges.
        here = [
            r
            for r, *who in zip(match.returns, match.roles, match.seats, strict=True)
            if who == [role, NAME]
        ]
        baseline = (totals[role] - sum(here)) / max(1, len(by_role[role]) - len(here))
        found += [
            Sample(
                list(attempt.reply.messages or ()), attempt.reply, bool(attempt.problem), seat,
                role, reward, reward - baseline, match,
            )
            for turn in match.turns
            if turn.seat == seat
            for attempt in turn.attempts
        ]  # fmt: skip
    return found
