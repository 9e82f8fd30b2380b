"""Paid replies, stored as they arrive, so that a resumed run buys none of them twice."""

import json

from agents import Reply
from agents.registry import AgentSpec
from arena.ledger import Ledger, Request
from arena.records import digest
from arena.store.encoding import reply_from, to_json
from arena.store.writer import RunWriter


class Journal(Ledger):
    """Its totals cover the whole run, void and unfinished matches included."""

    def __init__(
        self,
        run: RunWriter,
        agents: list[AgentSpec],
        max_cost: float | None,
        max_tokens: int | None,
    ) -> None:
        self._run = run
        self._max_cost, self._max_tokens = max_cost, max_tokens
        totals = "SELECT TOTAL(cost), TOTAL(input_tokens + output_tokens) FROM replies"
        ((cost, tokens),) = run.read(totals)
        # Replies from before an agent had prices count at the prices that it has now.
        unpriced = "SELECT TOTAL(input_tokens), TOTAL(output_tokens) FROM replies"
        for agent in agents:
            (used,) = run.read(f"{unpriced} WHERE agent = ? AND cost ISNULL", agent.name)
            cost += agent.settings.cost(*used) or 0.0
        self.cost: float = cost
        self.tokens = int(tokens)
        self._unsettled = {m for (m,) in run.read("SELECT match FROM replies WHERE reply NOTNULL")}

    def recall(self, request: Request) -> Reply | None:
        if request.referee.id not in self._unsettled:
            return None
        query = "SELECT reply FROM replies WHERE match = ? AND request = ? AND reply NOTNULL"
        found = self._run.read(query, request.referee.id, _key(request))
        return reply_from(json.loads(found[0][0])) if found else None

    def record(self, request: Request, reply: Reply) -> None:
        usage, referee = reply.usage, request.referee
        assert usage is not None
        spent = (int(usage.input_tokens), int(usage.output_tokens), usage.cost)
        row = (referee.id, _key(request), referee.agent, *spent, to_json(reply))
        with self._run.thread_lock:
            self.cost += usage.cost or 0.0
            self.tokens += usage.input_tokens + usage.output_tokens
            self._run.write(
                lambda db: db.execute("INSERT INTO replies VALUES (?,?,?,?,?,?,?)", row)
            )

    def exhausted(self) -> bool:
        return (self._max_cost is not None and self.cost >= self._max_cost) or (
            self._max_tokens is not None and self.tokens >= self._max_tokens
        )


def _key(request: Request) -> str:
    # With the text, since an unseeded opponent may lead a resumed match somewhere else.
    return digest(request.referee.moment, request.decision.text, request.decision.legal_moves)
