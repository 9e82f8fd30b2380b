"""Requests for free text, outside any match, with the runner's journal, budget and retries."""

import copy
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from agents.registry import AgentSpec
from arena.hall import ask_batch
from arena.ledger import Answer, Ledger, Request
from arena.remote import RemoteAgents


def ask_all(writer: AgentSpec, requests: Sequence[Request], ledger: Ledger) -> list[Answer | None]:
    """None stands for a request that the budget did not cover."""
    answers: dict[int, Answer | None] = {
        request.position: ledger.recall(request.decision.match_id).get(request.key)
        for request in requests
    }
    if waiting := [request for request in requests if answers[request.position] is None]:
        answers |= (_ask_server if writer.settings.is_async else _ask_here)(writer, waiting, ledger)
    return list(answers.values())


def _ask_server(
    writer: AgentSpec, requests: list[Request], ledger: Ledger
) -> dict[int, Answer | None]:
    answers: dict[int, Answer | None] = {}
    with closing(RemoteAgents({writer.name: writer.build()}, ledger)) as remote:
        for request in requests:
            remote.send(request)
        while remote.outstanding:
            answers |= {request.position: answer for request, answer in remote.collect(wait=True)}
    if remote.failure:
        raise remote.failure
    return answers


def _ask_here(
    writer: AgentSpec, requests: list[Request], ledger: Ledger
) -> dict[int, Answer | None]:
    def afresh(request: Request) -> Request:
        decision = untouched[request.position]
        return replace(request, decision=replace(decision, rng=copy.copy(decision.rng)))

    untouched = {request.position: request.decision for request in requests}
    agent, answers = writer.build(), dict[int, Answer | None]()
    size = getattr(agent, "batch_size", len(requests))
    for start in range(0, len(requests), size):
        if not ledger.exhausted():
            batch = [afresh(request) for request in requests[start : start + size]]
            found = ask_batch(agent, batch, ledger, afresh)
            answers.update(zip((request.position for request in batch), found, strict=True))
    return answers
