"""Plays into a run what it still lacks, within a budget. Tournaments and evolution both do so."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from random import Random

from pydantic import Field

from agents import Decision, Reply, ServerFault
from agents.registry import AgentSpec
from arena.cluster.placement import Placement
from arena.engine.referee import Limits
from arena.engine.requests import Request
from arena.jobs.agent_pool import AgentPool
from arena.jobs.schedule import TABLE_STREAMS, with_table_streams
from arena.jobs.text_model import TextModel
from arena.records import Fixture, digest
from arena.store import RunWriter
from arena.store.journal import Journal
from games import InputError, Stopped

FIXED_CONDITIONS = ("seed", "retries", "max_turns")
"""Those that a continued run must keep."""


class Conditions(Placement):
    """The settings of any stored play."""

    seed: int = 0
    retries: int = Field(1, ge=0, le=20)
    max_turns: int = Field(Limits().max_turns, ge=1)
    max_cost: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=0)
    retry_void: bool = False

    @property
    def limits(self) -> Limits:
        return Limits(self.retries, self.max_turns)

    def check(self, agent: AgentSpec) -> None:
        if self.max_cost is not None and agent.settings.cost(1, 1) is None:
            raise InputError(f"a cost limit needs price_in and price_out for {agent.name}")


@dataclass
class Standing:
    """How far a run has come. It counts earlier calls on the same run too."""

    planned: int
    outcomes: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    tokens: int = 0
    first_void: str | None = None
    """Why the first void match of this call is void."""
    rankings: dict[str, list[str]] = field(default_factory=dict)
    """For an adaptive schedule, each game's agents with the best first."""
    open_pairs: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For an adaptive schedule, the neighbours that are not settled."""

    @property
    def complete(self) -> bool:
        return self.outcomes.total() - self.outcomes["void"] == self.planned

    def shortfall(self) -> str:
        """What is missing, and how to get it."""
        parts = []
        if unplayed := self.planned - self.outcomes.total():
            parts.append(_spent(self, f"{unplayed:,} matches"))
        if void := self.outcomes["void"]:
            example = f", the first through {self.first_void}" if self.first_void else ""
            parts.append(
                f"{void:,} matches are void{example}. Running again replays those that a server "
                "failed; add --retry-void for the others."
            )
        return " ".join(parts)


Progress = Callable[[Standing], None]


class Session:
    """One call's play into a run."""

    def __init__(
        self,
        run: RunWriter,
        agent_pool: AgentPool,
        agents: Sequence[AgentSpec],
        conditions: Conditions,
        planned: int,
        progress: Progress | None,
    ) -> None:
        self.run, self.agent_pool, self.standing = run, agent_pool, Standing(planned)
        self._conditions, self._progress = conditions, progress
        self._journal = Journal(run, agents, conditions.max_cost, conditions.max_tokens)
        if TABLE_STREAMS not in run.settings():
            # Records without this setting come from shared streams, which their run must keep.
            run.save_settings({TABLE_STREAMS: not run.agents_with_records()})
        self._has_table_streams = run.settings()[TABLE_STREAMS]
        if any(agent.settings.reply_limit for agent in agents):
            run.set_room_aside()

    def play(
        self, fixtures: Iterable[Fixture], step: int | None = None, new: Iterable[Fixture] = ()
    ) -> None:
        """Play those `fixtures` that are not stored, and then the `new` ones, of which none is.

        All `fixtures` are looked up, but the `new` ones are read only while the budget lasts.
        """
        standing, missing = self.standing, self._missing(fixtures)
        wanted: Iterable[Fixture] = chain(missing, new)
        if self._has_table_streams:
            wanted = with_table_streams(wanted, self.run.agents())
        with closing(self.agent_pool.play(wanted, self._conditions.limits, self._journal)) as ended:
            for matches in ended:
                self.run.add_matches(matches, step)
                standing.outcomes.update(match.outcome for match in matches)
                reasons = (match.reason for match in matches if match.outcome == "void")
                standing.first_void = standing.first_void or next(reasons, None)
                self._report()
        for _ in missing:  # Count what is stored beyond the point at which the budget ran out.
            pass
        self._report()

    def play_all(self, fixtures: Sequence[Fixture], step: int) -> None:
        """Stop unless every match has an ending that running again would not change."""
        self.play(fixtures, step)
        endings = [self.run.ending(fixture.id) for fixture in fixtures]
        if None in endings:
            raise Stopped(_spent(self.standing, "matches"))
        if ("void", "server") in endings:
            raise _server_failed(self.standing.first_void)

    def ask(self, writer: TextModel, texts: Mapping[str, str]) -> list[Reply | None]:
        """A reply to each request, which goes by a label; None where asking again cannot help."""
        requests = []
        for position, (label, text) in enumerate(texts.items()):
            rng = Random(digest(self._conditions.seed, label))
            decision = Decision(
                match_id=digest(label), game="", seat=0, role="", rules="", text=text,
                legal_moves=(), actions=(), view={}, rng=rng,
            )  # fmt: skip
            requests.append(Request(writer.name, decision, position))
        answers = writer.ask_all(requests, self._journal)
        self._report()
        if None in answers:
            raise Stopped(_spent(self.standing, f"requests to the {writer.name}"))
        if fault := next((answer for answer in answers if isinstance(answer, ServerFault)), None):
            raise _server_failed(fault)
        if answers and not any(isinstance(answer, Reply) for answer in answers):
            raise Stopped(f"every request to the {writer.name} failed: {answers[0]}")
        return [answer if isinstance(answer, Reply) else None for answer in answers]

    def _missing(self, fixtures: Iterable[Fixture]) -> Iterator[Fixture]:
        for fixture in fixtures:
            with self.run.thread_lock:
                outcome, fault = self.run.ending(fixture.id) or (None, None)
            if outcome is None or fault == "server" or (fault and self._conditions.retry_void):
                yield fixture
            else:
                self.standing.outcomes[outcome] += 1

    def _report(self) -> None:
        self.standing.cost, self.standing.tokens = self._journal.cost, self._journal.tokens
        if self._progress:
            self._progress(self.standing)


def _server_failed(cause: object) -> Stopped:
    return Stopped(f"a server failed ({cause}). Run the same command again to continue.")


def _spent(standing: Standing, left: str) -> str:
    return (
        f"the budget is spent ({standing.tokens:,} tokens, cost {standing.cost:.4f}) with {left} "
        "to go. Run again with a higher limit to continue."
    )
