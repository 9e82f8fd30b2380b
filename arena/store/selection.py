"""Which matches a reader wants, as a condition on the `matches` table."""

from collections.abc import Sequence
from dataclasses import dataclass

from arena.store.encoding import lineup

_BEST, _WORST = (f"(SELECT {end}(value) FROM json_each(returns))" for end in ("max", "min"))
_OWN = "json_extract(returns, '$[' || seat.key || ']')"

RESULTS = {
    "won": f"{_OWN} = {_BEST} AND {_OWN} > {_WORST}",
    "lost": f"{_OWN} < {_BEST}",
    "drawn": f"{_BEST} = {_WORST}",
}
FAILURES = {
    "forfeit": "outcome = 'forfeit' AND offender = seat.key",
    "refused reply": "json_extract(seat.value, '$[1]') > 0",
    "truncated": "outcome = 'truncated'",
    "void": "outcome = 'void'",
}


@dataclass(frozen=True, slots=True)
class Selection:
    """A filter on a run's matches.

    Every field that is set must fit. `result` and `failure` are the agent's, or any seat's.
    """

    game: str | None = None
    agent: str | None = None
    other: str | None = None
    """An agent in another seat."""
    result: str | None = None
    failure: str | None = None

    def where(self, games: Sequence[str], agents: Sequence[str]) -> tuple[str, dict[str, object]]:
        """The SQL and its parameters, for a run with these games and agents in order of entry."""
        positions = {name: position for position, name in enumerate(agents)}
        parameters: dict[str, object] = {
            "game": games.index(self.game) if self.game in games else None
        }
        for key, name in (("agent", self.agent), ("other", self.other)):
            parameters[key] = lineup([name], positions) if name in positions else None
        rest = "substr(lineup, instr(lineup, :agent) + 1)" if self.other == self.agent else "lineup"
        of_match = [
            (self.game, "game = :game"),
            (self.agent, "instr(lineup, :agent)"),
            (self.other, f"instr({rest}, :other)"),
        ]
        conditions = [condition for value, condition in of_match if value is not None]
        of_seat = [t[key] for t, key in ((RESULTS, self.result), (FAILURES, self.failure)) if key]
        if of_seat and self.agent is not None:
            place = "(seat.key + rotation) % json_array_length(effort) * (length(:agent) + 1) + 1"
            of_seat.insert(0, f"substr(lineup, {place}, length(:agent)) = :agent")
        if of_seat:
            fits = " AND ".join(of_seat)
            conditions.append(f"EXISTS (SELECT 1 FROM json_each(effort) AS seat WHERE {fits})")
        return " AND ".join(conditions) or "1", parameters
