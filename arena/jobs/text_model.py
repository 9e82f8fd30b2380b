"""Requests for free text, outside any match, with the runner's journal, budget and retries."""

from collections.abc import Sequence
from contextlib import closing

from agents.registry import AgentSpec
from arena.engine.async_agents import AsyncAgents
from arena.engine.match_pool import ask_batch
from arena.engine.requests import Answer, ReplyLog, Request

_Answers = dict[int, Answer | None]


class TextModel:
    """A language model in this process."""

    def __init__(self, spec: AgentSpec) -> None:
        self.name, self._agent = spec.name, spec.build()
        self._ask = self._ask_server if spec.settings.is_async else self._ask_here

    def ask_all(self, requests: Sequence[Request], reply_log: ReplyLog) -> list[Answer | None]:
        """None stands for a request that the budget did not cover."""
        answers: _Answers = {
            request.position: reply_log.recall(request.decision.match_id).get(request.key)
            for request in requests
        }
        waiting = {r.position: r for r in requests if answers[r.position] is None}
        return list((answers | self._ask(waiting, reply_log) if waiting else answers).values())

    def _ask_server(self, requests: dict[int, Request], reply_log: ReplyLog) -> _Answers:
        answers: _Answers = {}
        with closing(AsyncAgents({self.name: self._agent}, reply_log)) as remote:
            for request in requests.values():
                remote.send(request)
            while remote.outstanding:
                answers |= {request.position: answer for request, answer in remote.collect(True)}
        if remote.failure:
            raise remote.failure
        return answers

    def _ask_here(self, requests: dict[int, Request], reply_log: ReplyLog) -> _Answers:
        def afresh(request: Request) -> Request:
            return requests[request.position].copy()

        answers: _Answers = {}
        listed, size = list(requests.values()), getattr(self._agent, "batch_size", len(requests))
        for start in range(0, len(listed), size):
            if not reply_log.exhausted():
                batch = [afresh(request) for request in listed[start : start + size]]
                found = ask_batch(self._agent, batch, reply_log, afresh)
                answers.update(zip((request.position for request in batch), found, strict=True))
        return answers
