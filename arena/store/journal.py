"""Paid replies, stored as they arrive, so that a resumed run buys none of them twice."""

from collections.abc import Sequence

from agents import Reply
from agents.registry import AgentSpec
from arena.engine.requests import ReplyLog, Request
from arena.store.encoding import replies_from
from arena.store.reader import decoding
from arena.store.served_models import ModelWatch
from arena.store.writer import RunWriter


class Journal(ReplyLog):
    """The reply log of a stored run, which also keeps its budget.

    Its totals cover the whole run, or `only` one agent, void and unfinished matches included.
    """

    def __init__(
        self,
        run: RunWriter,
        agents: Sequence[AgentSpec],
        max_cost: float | None,
        max_tokens: int | None,
        only: str | None = None,
    ) -> None:
        self._run = run
        self._models = ModelWatch(run)
        self._max_cost, self._max_tokens = max_cost, max_tokens
        totals = "SELECT TOTAL(cost), TOTAL(input_tokens + output_tokens) FROM replies"
        ((cost, tokens),) = run.read(f"{totals} WHERE IFNULL(agent = ?, 1)", only)
        # Replies from before an agent had prices count at the prices that it has now.
        unpriced = "SELECT TOTAL(input_tokens), TOTAL(output_tokens) FROM replies"
        for agent in agents:
            (used,) = run.read(f"{unpriced} WHERE agent = ? AND cost ISNULL", agent.name)
            cost += agent.settings.cost(*used) or 0.0
        self.cost: float = cost
        self.tokens = int(tokens)
        self._unsettled = {m for (m,) in run.read("SELECT match FROM replies WHERE reply NOTNULL")}

    def recall(self, match_id: str) -> dict[str, Reply]:
        if match_id not in self._unsettled:
            return {}
        query = "SELECT request, reply FROM replies WHERE match = ? AND reply NOTNULL"
        query += " ORDER BY rowid"  # Of a request that was asked again, the last reply counts.
        with decoding():
            return dict(replies_from(self._run.read(query, match_id)))

    def record(self, request: Request, reply: Reply) -> None:
        usage, match_id = reply.usage, request.decision.match_id
        assert usage is not None
        with self._run.thread_lock:
            self.cost += usage.cost or 0.0
            self.tokens += usage.input_tokens + usage.output_tokens
            self._unsettled.add(match_id)
            self._run.add_reply(request, reply)
            self._models.see(request.answerer, usage)

    def exhausted(self) -> bool:
        return (self._max_cost is not None and self.cost >= self._max_cost) or (
            self._max_tokens is not None and self.tokens >= self._max_tokens
        )
