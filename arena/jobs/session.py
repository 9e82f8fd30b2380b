"""Plays into a run what it still lacks, within a budget. Tournaments and evolution both do so."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from random import Random

from agents import Decision, Reply, ServerFault
from agents.registry import AgentSpec
from arena.engine.referee import Limits
from arena.engine.requests import Request
from arena.jobs.agent_pool import AgentPool
from arena.jobs.conditions import Conditions
from arena.jobs.schedule import TABLE_STREAMS, with_table_streams
from arena.jobs.standing import Progress, Standing
from arena.jobs.text_model import TextModel
from arena.records import Fault, Fixture, Match, digest
from arena.store import RunWriter
from arena.store.journal import Journal
from games import Stopped


class Session:
    """One command's play into a run: it stores matches as they end, and keeps the budget."""

    def __init__(
        self,
        run: RunWriter,
        agent_pool: AgentPool,
        agents: Sequence[AgentSpec],
        conditions: Conditions,
        planned: int,
        progress: Progress | None,
        *,
        rated: bool = True,
    ) -> None:
        self.run = run
        self.agent_pool = agent_pool
        self.standing = Standing(planned)
        self._conditions = conditions
        self._progress = progress
        self._rated = rated
        self._journal = Journal(run, agents, conditions.max_cost, conditions.max_tokens)
        if TABLE_STREAMS not in run.settings():
            # Records without this setting come from shared streams, which their run must keep.
            run.save_settings({TABLE_STREAMS: not run.agents_with_records()})
        self._has_table_streams = run.settings()[TABLE_STREAMS]
        if any(agent.settings.reply_limit for agent in agents):
            run.set_room_aside()

    def budget_for(self, agent: AgentSpec) -> None:
        """From now on, only what this agent has spent counts toward the budget."""
        limits = self._conditions.max_cost, self._conditions.max_tokens
        self._journal = Journal(self.run, [agent], *limits, only=agent.name)

    def play(
        self,
        fixtures: Iterable[Fixture],
        step: int | None = None,
        new: Iterable[Fixture] = (),
        limits: Limits | None = None,
    ) -> None:
        """Play those `fixtures` that are not stored, and then `new`, of which none is stored.

        All `fixtures` are looked up, but the `new` ones are read only while the budget lasts.
        """
        missing = self._missing(fixtures)
        wanted: Iterable[Fixture] = chain(missing, new)
        if self._has_table_streams:
            wanted = with_table_streams(wanted, self.run.agents())
        ended = self.agent_pool.play(wanted, limits or self._conditions.limits, self._journal)
        with closing(ended):
            for matches in ended:
                self._store(matches, step)
        for _ in missing:  # Count what is stored beyond the point at which the budget ran out.
            pass
        self._report()

    def play_all(self, fixtures: Sequence[Fixture], step: int) -> None:
        """`play`, but raise `Stopped` if the budget or a server left a match to be played."""
        self.play(fixtures, step)
        endings = [self.run.ending(fixture.id) for fixture in fixtures]
        if None in endings:
            raise Stopped(self.standing.budget_spent("matches"))
        if ("void", "server") in endings:
            raise _server_failed(self.standing.first_void)

    def ask(self, model: TextModel, texts: Mapping[str, str]) -> list[Reply | None]:
        """A reply to each text, or None where asking again cannot help.

        Each text has a label, which seeds its sampling and finds its reply in a continued run.
        """
        requests = [
            Request(model.name, self._as_decision(label, text), position)
            for position, (label, text) in enumerate(texts.items())
        ]
        answers = model.ask_all(requests, self._journal)
        self._report()
        if None in answers:
            raise Stopped(self.standing.budget_spent(f"requests to the {model.name}"))
        for answer in answers:
            if isinstance(answer, ServerFault):
                raise _server_failed(answer)
        if answers and not any(isinstance(answer, Reply) for answer in answers):
            raise Stopped(f"every request to the {model.name} failed: {answers[0]}")
        return [answer if isinstance(answer, Reply) else None for answer in answers]

    def _as_decision(self, label: str, text: str) -> Decision:
        """A decision that belongs to no game, and so has nothing but its text."""
        return Decision(
            match_id=digest(label),
            game="",
            seat=0,
            role="",
            rules="",
            text=text,
            legal_moves=(),
            actions=(),
            view={},
            rng=Random(digest(self._conditions.seed, label)),
        )

    def _missing(self, fixtures: Iterable[Fixture]) -> Iterator[Fixture]:
        """Yield the fixtures that have to be played, and count the others into the standing."""
        for fixture in fixtures:
            with self.run.thread_lock:
                ending = self.run.ending(fixture.id)
            if ending and is_done(ending[1], self._conditions):
                self.standing.outcomes[ending[0]] += 1
            else:
                yield fixture

    def _store(self, matches: list[Match], step: int | None) -> None:
        self.run.add_matches(matches, step, self._rated)
        for match in matches:
            self.standing.outcomes[match.outcome] += 1
            if match.outcome == "void" and not self.standing.first_void:
                self.standing.first_void = match.reason
        self._report()

    def _report(self) -> None:
        self.standing.cost = self._journal.cost
        self.standing.tokens = self._journal.tokens
        if self._progress:
            self._progress(self.standing)


def is_done(fault: Fault | None, conditions: Conditions) -> bool:
    """Whether a stored match with this fault stays, and is not played again."""
    return not (fault == "server" or (fault and conditions.retry_void))


def _server_failed(cause: object) -> Stopped:
    return Stopped(f"a server failed ({cause}). Run the same command again to continue.")
