"""Requests for free text, outside any match, with the runner's reply log, budget and retries."""

from collections.abc import Sequence
from contextlib import closing

from agents.registry import AgentSpec
from arena.engine.agent_calls import ask_batch
from arena.engine.async_agents import AsyncAgents
from arena.engine.requests import Answer, ReplyLog, Request

_Answers = dict[int, Answer | None]


class TextModel:
    """A language model that is asked for text and not for moves. It never runs on a worker."""

    def __init__(self, spec: AgentSpec) -> None:
        self.name = spec.name
        self._agent = spec.build()
        self._ask = self._ask_server if spec.settings.is_async else self._ask_here

    def ask_all(self, requests: Sequence[Request], reply_log: ReplyLog) -> list[Answer | None]:
        """An answer to each request, or None for one that the budget did not cover."""
        answers: _Answers = {}
        unanswered = {}
        for request in requests:
            recalled = reply_log.recall(request.decision.match_id).get(request.key)
            answers[request.position] = recalled
            if recalled is None:
                unanswered[request.position] = request
        if unanswered:
            answers |= self._ask(unanswered, reply_log)
        return list(answers.values())

    def _ask_server(self, requests: dict[int, Request], reply_log: ReplyLog) -> _Answers:
        answers: _Answers = {}
        with closing(AsyncAgents({self.name: self._agent}, reply_log)) as background:
            for request in requests.values():
                background.send(request)
            while background.outstanding:
                for request, answer in background.collect(wait=True):
                    answers[request.position] = answer
        if background.failure:
            raise background.failure
        return answers

    def _ask_here(self, requests: dict[int, Request], reply_log: ReplyLog) -> _Answers:
        def renew(request: Request) -> Request:
            return requests[request.position].copy()

        answers: _Answers = {}
        listed = list(requests.values())
        size = getattr(self._agent, "batch_size", len(listed))
        for start in range(0, len(listed), size):
            if reply_log.exhausted():
                break
            batch = [renew(request) for request in listed[start : start + size]]
            found = ask_batch(self._agent, batch, reply_log, renew)
            for request, answer in zip(batch, found, strict=True):
                answers[request.position] = answer
        return answers
