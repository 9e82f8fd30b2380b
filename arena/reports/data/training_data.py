"""Examples for supervised and preference training, in TRL's conversational formats."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from arena.records import Match
from arena.reports.data.chats import Chat, ChatReader
from arena.reports.data.request import Request
from games import InputError

_SMALLEST_GAP = 1e-9
_log = logging.getLogger("arena")


@dataclass(slots=True)
class _Choice:
    """One move and message at one prompt, and the returns that followed it."""

    example: Chat | None = None
    fitting_example: Chat | None = None
    """The first reply from a match with the result that was asked for."""
    total: float = 0.0
    times: int = 0
    void_ranges: list[tuple[float, float]] = field(default_factory=list)
    """The range of returns of each void match in which it was played."""

    def mean_return(self, end: Callable[[tuple[float, float]], float]) -> float:
        """With this `end` of its range for each void match. A refused reply is worse than any."""
        times = self.times + len(self.void_ranges)
        return (self.total + sum(map(end, self.void_ranges))) / times if times else -inf


def sft_rows(request: Request) -> Iterator[dict[str, Any]]:
    """A prompt and a completion for each reply that was played."""
    with_tools, found = _has_tools(request), False
    for match, _, chat in _chats(request):
        if chat.choice is not None and match.returns:
            found = True
            yield _row(chat, with_tools, completion=chat)
    if not found:
        raise InputError("no reply that was played fits these filters")


def dpo_rows(request: Request) -> Iterator[dict[str, Any]]:
    """At each prompt, the choice with the highest mean return against each that got less.

    A preference has to hold whatever the void matches would have given.
    """
    ranges = {spec: g.return_range for run in request.runs() for spec, g in run.games().items()}
    prompts: dict[str, dict[object, _Choice]] = defaultdict(lambda: defaultdict(_Choice))
    # A mean over the won matches alone would say nothing, so `result` only picks the chosen reply.
    for match, seat, chat in _chats(replace(request, result=None)):
        choice = prompts[chat.question][chat.choice]
        if not match.returns:
            choice.void_ranges += [ranges[match.game]] if chat.choice else []
            continue
        choice.example = choice.example or chat
        if chat.choice is not None:
            choice.total += match.returns[seat]
            choice.times += 1
            if request.result in (None, request.result_of(match, seat)):
                choice.fitting_example = choice.fitting_example or chat
    with_tools, found = _has_tools(request), False
    for choices in prompts.values():
        best = max(choices.values(), key=lambda choice: choice.mean_return(min))
        for other in choices.values():
            is_worse = other.mean_return(max) < best.mean_return(min) - _SMALLEST_GAP
            if is_worse and (chosen := best.fitting_example) and other.example:
                found = True
                yield _row(chosen, with_tools, chosen=chosen, rejected=other.example)
    if not found:
        raise InputError(
            "no pair fits these filters: a pair needs one prompt that was answered in two ways, "
            "with different returns. Play more deals, or sample with a higher temperature."
        )


def _chats(request: Request) -> Iterator[tuple[Match, int, Chat]]:
    """The attempts that fit, each with its match and seat."""
    for run in request.runs():
        if run.settings().get("command") == "diagnose":  # Its prompts hold hints and questions.
            _log.warning("Warning: %s is left out: a diagnosis is no ordinary play.", run.folder)
            continue
        reader = ChatReader(run)
        for match in request.matches(run):
            for seat, chat in reader.chats(match, request.seats(match)):
                yield match, seat, chat
        if reader.left_out:
            _log.warning(
                "Warning: %s replies in %s are left out: their prompts had a picture, or were not "
                "kept as messages.",
                reader.left_out,
                run.folder,
            )


def _has_tools(request: Request) -> bool:
    return any(ChatReader(run).has_tools for run in request.runs())


def _row(asked: Chat, with_tools: bool, **answers: Chat) -> dict[str, Any]:
    """Every row of a file has the same keys, as the `datasets` library requires."""
    row: dict[str, Any] = {"prompt": list(asked.prompt)}
    for key, chat in answers.items():
        row[key] = [{"role": "assistant", "content": chat.answer}]
    return row | ({"tools": asked.tools} if with_tools else {})
