"""Asks the reflector for text, and asks again with the reason where a reply cannot be used."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from agents import Reply
from agents.replies.thinking import without_thinking

_LONGEST_PROPOSAL = 2000

T = TypeVar("T")

Ask = Callable[[Mapping[str, str]], list[Reply | None]]
"""Gives a reply to each labelled text, or None where the request failed. It pays for each once."""


class UnusableReply(Exception):
    """A reply that cannot be used. The message tells the model what was wrong with it."""


@dataclass(frozen=True, slots=True)
class Question(Generic[T]):
    """A request to the reflector, and the function that reads its reply."""

    text: str
    read: Callable[[str], T]
    """Takes the reply without its thinking, and may raise `UnusableReply`."""
    reminder: str = ""
    """The request's last words, which say in short what to write. A retry ends with them too."""

    def worded(self, problem: str = "") -> str:
        complaint = problem and f"Your last reply could not be used. {problem}"
        return "\n\n".join(filter(None, [self.text, complaint, self.reminder]))


@dataclass(frozen=True, slots=True)
class Tally:
    """How many questions were asked, and how many had a usable reply. Retries add to neither."""

    asked: int = 0
    usable: int = 0
    at_first_try: int = 0

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        rows = [(tally.asked, tally.usable, tally.at_first_try) for tally in tallies]
        return cls(*map(sum, zip(*rows, strict=True)))


def ask_with_retries(
    ask: Ask, questions: Mapping[str, Question[T]], retries: int
) -> tuple[dict[str, T], Tally]:
    """What the usable replies say, by label and in the order of `questions`, and their tally.

    All first tries are asked together, and then all retries, so a local model writes in batches.
    """
    found: dict[str, T] = {}
    problems = dict.fromkeys(questions, "")
    answered: dict[str, str] = {}
    at_first_try = 0
    for attempt in range(retries + 1):
        labels = {label: f"{label} retry {attempt}" if attempt else label for label in problems}
        texts = {labels[label]: questions[label].worded(problems[label]) for label in problems}
        # A job stops if all its requests fail. The answered ones, which cost nothing more, go
        # along so that a retry that always fails does not stop it for good.
        replies = dict(zip(answered | texts, ask(answered | texts), strict=True))
        answered |= {label: text for label, text in texts.items() if replies[label] is not None}
        problems = {}
        for label, sent_as in labels.items():
            if (reply := replies[sent_as]) is None:
                continue
            try:
                found[label] = questions[label].read(_visible_text(reply))
            except UnusableReply as problem:
                problems[label] = str(problem)
        if attempt == 0:
            at_first_try = len(found)
        if not problems:
            break
    in_order = {label: found[label] for label in questions if label in found}
    return in_order, Tally(len(questions), len(found), at_first_try)


def read_proposal(reply: str) -> str:
    """The prompt text that a reply proposes, unless it is empty, unprintable or too long."""
    text = reply.strip()
    if not text:
        raise UnusableReply("It was empty.")
    if len(text) > _LONGEST_PROPOSAL:
        raise UnusableReply("It was too long.")
    if not "".join(text.split()).isprintable():
        raise UnusableReply("It had characters that cannot be printed.")
    return text


def is_copied(text: str, source: str) -> bool:
    """Whether `text` is a passage of `source`, whatever the case and punctuation of either."""
    passage, whole = (" ".join(re.findall(r"\w+", each.casefold())) for each in (text, source))
    return not passage or f" {passage} " in f" {whole} "


def _visible_text(reply: Reply) -> str:
    if reply.cut_off:
        raise UnusableReply("It was too long and was cut off.")
    return without_thinking(reply.written, reply.prompt)
