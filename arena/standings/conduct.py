"""Figures shown beside a rating: how often an agent failed, what it used, repeated matches."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from arena.store.reader import Summary

_LISTED_TABLES = 3


@dataclass(slots=True)
class Conduct:
    """One agent's totals in one game: matches, failures, retries, tokens and cost."""

    matches: int = 0
    forfeits: int = 0
    truncations: int = 0
    voids: int = 0
    own_voids: int = 0
    """The void matches in which this agent, or its server, was the one that failed."""
    turns: int = 0
    retried_turns: int = 0
    tokens: int = 0
    cost: float = 0.0

    def columns(self) -> dict[str, Any]:
        return {
            "forfeit_rate": self.forfeits / self.matches,
            "retry_rate": self.retried_turns / max(1, self.turns),
            "truncated_rate": self.truncations / self.matches,
            "void_rate": self.voids / self.matches,
            "tokens": self.tokens,
            "cost": self.cost,
            "own_void_rate": self.own_voids / self.matches,
            "priced": bool(self.cost or not self.tokens),
        }


def conduct_by_agent(matches: Iterable[Summary]) -> dict[str, Conduct]:
    agents: dict[str, Conduct] = defaultdict(Conduct)
    alike = Counter((m.seats, m.outcome, m.offender, m.efforts) for m in matches)
    for (seats, outcome, offender, efforts), times in alike.items():
        for name in dict.fromkeys(seats):
            conduct = agents[name]
            conduct.matches += times
            conduct.voids += times * (outcome == "void")
            conduct.truncations += times * (outcome == "truncated")
        if offender is not None:
            agents[seats[offender]].forfeits += times * (outcome == "forfeit")
            agents[seats[offender]].own_voids += times * (outcome == "void")
        for name, effort in zip(seats, efforts, strict=True):
            conduct = agents[name]
            conduct.turns += times * effort.turns
            conduct.retried_turns += times * effort.retried_turns
            conduct.tokens += times * effort.tokens
            conduct.cost += times * effort.cost
    return dict(agents)


def repeat_notes(matches: Iterable[Summary]) -> list[str]:
    """A warning for each table where most matches repeat another, or one for many such tables."""
    lines: dict[tuple[str, ...], list[tuple[int, str]]] = defaultdict(list)
    for match in matches:
        lines[match.table].append((match.rotation, match.line))
    repeated = [
        (" with ".join(dict.fromkeys(table)), repeats, len(played))
        for table, played in lines.items()
        if (repeats := len(played) - len(set(played))) > len(played) / 2
    ]
    if len(repeated) > _LISTED_TABLES:
        _, counts, totals = zip(*repeated, strict=True)
        repeated = [(f"At {len(repeated)} of {len(lines)} tables", sum(counts), sum(totals))]
    return [
        f"{where}: {count} of {total} matches repeat another move for move, so the intervals are "
        "narrower than the evidence allows."
        for where, count, total in repeated
    ]
