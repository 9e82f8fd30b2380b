"""Puts a file's questions to a model, and stores every reply."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from statistics import fmean

from agents import ContextOverflow
from agents.local.model import LanguageModel
from agents.local.options import LocalOptions
from agents.local.replying import ReplyingAgent
from agents.replies.thinking import without_thinking
from arena.reports.boards import Row
from games import InputError
from selfplay.evaluation.grading import grade
from selfplay.evaluation.questions import Question

Scores = dict[str, dict[int, float]]
"""By task, the score of each question or deal."""


def ask(
    model: LanguageModel,
    settings: LocalOptions,
    questions: Sequence[Question],
    tokens: int,
    samples: int = 0,
    first: int = 0,
) -> Iterator[list[Row]]:
    """The rows of the questions from `first` on, a batch at a time.

    A row's first reply is the greedy one. The `samples` after it are drawn at temperature 1.
    """

    def writer(temperature: float) -> Callable[[range, int], list[tuple[str, bool]]]:
        sampling = {"temperature": temperature, "top_p": 1.0, "top_k": None, "max_tokens": tokens}
        agent = ReplyingAgent(model, settings.model_copy(update=sampling))

        def write(numbers: range, sample: int) -> list[tuple[str, bool]]:
            chats = [[{"role": "user", "content": questions[n].prompt}] for n in numbers]
            try:
                replies = agent.write(chats, [Random(f"{n} {sample}") for n in numbers])
            except ContextOverflow as error:
                raise InputError(f"a question is too long: {error}") from error
            visible = [without_thinking(reply.written, reply.prompt) for reply in replies]
            right = grade([questions[n] for n in numbers], visible)
            return list(zip((reply.written for reply in replies), right, strict=True))

        return write

    writers = [writer(0), *[writer(1)] * samples]
    for start in range(first, len(questions), settings.batch_size):
        numbers = range(start, min(len(questions), start + settings.batch_size))
        by_question = zip(*(write(numbers, n) for n, write in enumerate(writers)), strict=True)
        yield [
            {
                "question": questions[number].prompt,
                "answer": questions[number].answer,
                "replies": [text for text, _ in graded],
                "right": [bool(right) for _, right in graded],
            }
            for number, graded in zip(numbers, by_question, strict=True)
        ]


def question_scores(file: str, rows: Sequence[Row]) -> Scores:
    """The greedy reply's accuracy, and with k samples pass@1 and pass@k."""
    rights = [row["right"] for row in rows]
    scores = {file: [float(greedy) for greedy, *_ in rights]}
    if samples := len(rights[0]) - 1:
        scores[f"{file} pass@1"] = [fmean(own[1:]) for own in rights]
        scores[f"{file} pass@{samples}"] = [float(any(own[1:])) for own in rights]
    return {task: dict(enumerate(own)) for task, own in scores.items()}
