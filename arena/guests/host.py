"""Deals matches as guests ask for them, keeps the budget, and stores what was played."""

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, Self

from agents import Agent
from agents.registry import AgentSpec
from arena.engine.requests import ReplyLog
from arena.guests.match import GuestMatch
from arena.jobs.conditions import Conditions
from arena.records import Fixture, Match, deal_seed
from arena.store import RunWriter
from arena.store.journal import Journal
from arena.store.totals import deals_begun
from arena.tournaments.continuation import check_same_agents
from games import GameInfo, InputError


class Host:
    """With `out`, it keeps that run open, and adds each match that ends. Any thread may use it."""

    def __init__(self, out: str | Path | None, conditions: Conditions | None = None) -> None:
        self.conditions = own = conditions or Conditions()
        self._lock, self._begun = Lock(), Counter[tuple[object, ...]]()
        self.run = run = None if out is None else RunWriter(out)
        self.reply_log = ReplyLog()
        if run:
            try:
                run.check_command("play")
            except InputError:
                run.close()
                raise
            run.save_settings({"command": "play", "paired": False})
            self.reply_log = Journal(run, (), own.max_cost, own.max_tokens)
        self._deals = count(deals_begun(run) if run else 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.run:
            self.run.close()

    def enter(
        self, game: GameInfo, guests: Mapping[str, dict[str, Any]], others: Sequence[AgentSpec]
    ) -> None:
        """Check who will play. `guests` has what identifies each, by name."""
        for agent in others:
            agent.check(game)
            self.conditions.check(agent)
            if agent.name in guests:
                raise InputError(f"the name {agent.name!r} is taken; give another with NAME=SPEC")
        if run := self.run:
            with run.thread_lock:
                run.check_same_game(game)
                check_same_agents(run, others, retry_void=False)
                run.add_game(game)
                for name, identity in {**guests, **{a.name: a.identity() for a in others}}.items():
                    run.add_agent(name, identity)

    def fixture(self, game: str, seats: tuple[str, ...], deal: int | None = None) -> Fixture:
        """One with a new id. Without a `deal`, nobody can foresee its chance."""
        with self._lock:
            if deal is None:
                deal, seed = next(self._deals), secrets.randbits(32)
            else:
                seed = deal_seed(self.conditions.seed, game, deal)
            while True:
                fixture = Fixture(game, deal, seed, seats, rollout=self._begun[game, deal, seats])
                self._begun[game, deal, seats] += 1
                if not (self.run and self.run.read(_IS_TAKEN, fixture.id)):
                    return fixture

    def begin(self, fixture: Fixture, others: Mapping[str, Agent]) -> GuestMatch:
        """Every seat whose agent is not among the `others` is a guest's."""
        return GuestMatch(fixture, others, self.conditions.limits, self.reply_log, self.store)

    def store(self, matches: Iterable[Match], step: int | None = None) -> None:
        if self.run:
            self.run.add_matches(matches, step)


_IS_TAKEN = "SELECT 1 FROM matches WHERE id = ?1 UNION SELECT 1 FROM replies WHERE match = ?1"


def seating(players: int, guest: str, seat: int, other: str | None) -> tuple[str, ...]:
    """The guest in its seat, and the other in the rest. Without one, the guest is in all."""
    if not 0 <= seat < players:
        raise InputError(f"this game has the seats 0 to {players - 1}, and not {seat}")
    return tuple(guest if at == seat or other is None else other for at in range(players))
