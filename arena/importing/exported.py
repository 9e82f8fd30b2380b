"""Our own JSON Lines export, read back.

It leaves out what follows from the rest: a match's place at its table from the order of the lines,
its rollout from its id, and what each seat saw from the rules.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, Any, TextIO

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from agents import Attempt, Reply, Usage
from arena.analysis.playback import with_observations
from arena.engine.judging import CUT_OFF
from arena.importing.source import Source
from arena.jobs.schedule import Table, rotations
from arena.records import Branching, Fault, Fixture, Match, Outcome, Turn

_ROLLOUTS = 100_000
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Attempt(BaseModel):
    reply: str
    reasoning: str | None = None
    problem: str | None = None
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    cost: FiniteFloat | None = None
    reasoning_tokens: _Count | None = None
    model: str | None = None
    fingerprint: str | None = None

    def attempt(self, **more: Any) -> Attempt:
        usage = self.model_dump(include=set(Usage.__dataclass_fields__), exclude_none=True)
        said: dict[str, Any] = {
            "text": self.reply,
            "reasoning": self.reasoning,
            "cut_off": self.problem == CUT_OFF,
        }
        return Attempt(Reply(**said | more, usage=Usage(**usage) if usage else None), self.problem)


class _Turn(_Attempt):
    seat: _Count
    prompt: str
    move: str | None
    message: str | None
    reward: FiniteFloat = 0.0
    probabilities: dict[str, FiniteFloat] | None = None
    refused: list[_Attempt] = []
    picture: str | None = None
    free_text: str | None = None

    def turn(self) -> Turn:
        more = self.model_dump(include={"prompt", "probabilities", "picture"})
        if self.reply == (self.move or self.message):
            more |= {"text": None, "move": self.move, "message": self.message}
        attempts = (*(each.attempt() for each in self.refused), self.attempt(**more))
        played = self.move, self.message, self.reward, self.free_text
        return Turn(self.seat, self.prompt, (), attempts, *played)


class _Place(BaseModel):
    game: str
    deal: Annotated[int, Field(gt=-(2**63), lt=2**63)]
    seats: Annotated[Table, Field(min_length=1)]
    paired: bool = True


class _Line(_Place):
    id: str
    seed: _Count
    roles: tuple[str, ...]
    sides: tuple[str | None, ...]
    returns: tuple[FiniteFloat, ...]
    outcome: Outcome
    offender: _Count | None
    fault: Fault | None
    reason: str | None
    turns: list[_Turn]
    prefix: tuple[str, ...] = ()
    branching: Branching | None = None


class Export(Source):
    """`named` are the games whose code may run."""

    def __init__(self, path: Path, named: Collection[str]) -> None:
        super().__init__(path)
        self._named = named
        with self.opened() as file:
            places = [_checked(_Place, line) for line in self.json_lines(file)]
            if len(paired := {place.paired for place in places}) > 1:
                raise ValueError("it joins the exports of an import and of another run")
        self.paired = paired == {True}
        self._agents = list(dict.fromkeys(name for place in places for name in place.seats))
        self._tables: dict[tuple[str, Table], Table] = {}
        """For a game and a seating, the seating that its deals begin with."""
        deals = [
            (game, list(dict.fromkeys(place.seats for place in own)))
            for (game, _), own in groupby(places, lambda place: (place.game, place.deal))
        ]
        for needs_all in (True, False) if self.paired else ():
            for game, seatings in deals:
                for seats in (seats for seats in seatings if (game, seats) not in self._tables):
                    if not needs_all or set(_turned(seats)) <= set(seatings):
                        self._tables |= {(game, other): seats for other in _turned(seats)}
        self._before: dict[str, set[str]] = defaultdict(set)
        for game, seatings in deals:
            for pair in pairwise(self._tables.get((game, seats), seats) for seats in seatings):
                for earlier, later in [n for n in zip(*pair, strict=False) if n[0] != n[1]][:1]:
                    self._before[later].add(earlier)

    def agents(self) -> list[str]:
        """In an order that gives the tables of each deal the order of the file."""
        with suppress(CycleError):
            sorter = TopologicalSorter({name: self._before[name] for name in self._agents})
            sorter.prepare()
            ready, order = list[str](), list[str]()
            while ready := sorted([*ready, *sorter.get_ready()], key=self._agents.index):
                order.append(ready.pop(0))
                sorter.done(order[-1])
            return order
        return self._agents

    def is_rated(self, match: Match) -> bool:
        """Training's own rollouts are not."""
        return not ("policy" in match.seats and "step-0" in self._agents)

    def read(self, file: TextIO) -> Iterator[Match]:
        taken = set()
        for line in (_checked(_Line, each) for each in self.json_lines(file)):
            if (key := (line.id, line.game, line.seats)) in taken:
                raise ValueError(f"match {line.id} is there twice; import each run by itself")
            taken.add(key)
            match = self._match(line)
            yield with_observations(match, line.game in self._named) or match

    def _match(self, line: _Line) -> Match:
        seats = len(line.seats)
        if (
            {len(line.roles), len(line.sides)} != {seats}
            or len(line.returns) != seats * (line.outcome != "void")
            or max([line.offender or 0, *(turn.seat for turn in line.turns)]) >= seats
        ):
            raise ValueError(f"the match does not have {seats} seats throughout")
        table = self._tables.get((line.game, line.seats), line.seats)
        place = line.game, line.deal, line.seed, line.seats, _turned(table).index(line.seats)
        fixture = Fixture(*place, prefix=line.prefix, branching=line.branching)
        tried = [line.branching.redraws[-1][1]] if line.branching else range(_ROLLOUTS)
        rollout = next((n for n in tried if replace(fixture, rollout=n).id == line.id), None)
        if rollout is None:
            raise ValueError(
                f"the id {line.id[:20]} does not follow from its game, deal and seats. Either "
                "these were edited, or an older release left out its prefix; export the run again"
            )
        ending = {"outcome", "returns", "roles", "sides", "offender", "fault", "reason"}
        return Match(
            *place, rollout, line.prefix, branching=line.branching,
            turns=tuple(turn.turn() for turn in line.turns), **line.model_dump(include=ending),
        )  # fmt: skip


def _turned(table: Table) -> list[Table]:
    return [table[n:] + table[:n] for n in range(rotations(table))]


def _checked(model: type[BaseModel], line: dict[str, Any]) -> Any:
    try:
        return model.model_validate(line)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
