"""One turn of a panel: what each member is told, and how their answers become one reply."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from random import Random

from agents.panels import record
from agents.panels.settings import PanelSettings, Question
from agents.prompts.messages import CHARACTERS_PER_TOKEN, NO_REPLY, estimate_tokens
from agents.prompts.quoting import answer_in_words, quoted, shortened
from agents.replies.free_text import spelling_free
from agents.replies.thinking import without_thinking
from agents.settings import ModelSettings
from agents.types import Reply, Usage

_LONGEST_QUOTE = 2000
_PLACE = "A panel plays this seat together, and no other player sees it. Your place on it: {}."
_TASKS = {
    "reconsider": "Weigh these answers, and answer again.",
    "review": "Review this answer: what is right or wrong with it? Then give your own.",
    "decide": "Weigh the answer and its reviews, and decide. Your answer will be played.",
}


@dataclass(frozen=True, slots=True)
class Opinion:
    """A member's reply, with what it would play and say, or why it is invalid."""

    reply: Reply
    move: str | None = None
    message: str | None = None
    problem: str | None = None

    def vote(self, legal_moves: Sequence[str]) -> Hashable:
        """What all spellings of its move share; on a turn that is only for talk, the message."""
        if self.move is None:
            return self.message
        if self.move in legal_moves:  # Named moves may differ in case alone, as in chess.
            return self.move
        action = spelling_free(self.move)
        named = [move for move in legal_moves if spelling_free(move) == action]
        return named[0] if len(named) == 1 else action

    def in_words(self) -> str:
        return "no valid answer" if self.problem else answer_in_words(self.move, self.message)


class Discussion:
    """The questions of one attempt at a turn, and the opinions given so far."""

    def __init__(self, panel: PanelSettings) -> None:
        self.panel = panel
        self.opinions: list[Opinion] = []
        self._questions = panel.questions()

    @property
    def is_over(self) -> bool:
        return len(self.opinions) == len(self._questions)

    @property
    def question(self) -> Question:
        """The one that is waiting."""
        return self._questions[len(self.opinions)]

    @property
    def asked(self) -> ModelSettings:
        """The model whose answer is awaited."""
        return self.panel.member(self.question.place).settings

    def text(self, position: str) -> str:
        """What the waiting member is shown. A first answer is asked for as if it played alone."""
        question = self.question
        if not question.shown:
            return position
        place = _PLACE.format(self.panel.title(question.place))
        return "\n\n".join(
            [position, place, *map(self._as_shown, question.shown), _TASKS[question.task]]
        )

    def latest(self) -> dict[int, Opinion]:
        """By place, each member's latest valid opinion, or its latest one if it had none."""
        pairs = list(zip(self._questions, self.opinions, strict=True))
        latest = {question.place: opinion for question, opinion in pairs}
        return latest | {q.place: opinion for q, opinion in pairs if not opinion.problem}

    def reply(self, rng: Random, legal_moves: Sequence[str] = ()) -> Reply:
        """The reply that won, with everyone's usage and the whole discussion as its reasoning."""
        winner, ruling = self._settle(rng, legal_moves)
        sections = [*map(self._as_recorded, range(len(self.opinions))), ("Decision", ruling)]
        return replace(
            winner.reply,
            # Beside no text, the discussion would be taken for a server's misplaced reasoning.
            text=winner.reply.text if winner.reply.written.strip() else NO_REPLY,
            reasoning=record.write(sections),
            usage=_total([each.reply.usage for each in self.opinions if each.reply.usage]),
            # These describe one member's policy, and not the panel's.
            probabilities=None,
            tokens=None,
            log_probabilities=None,
            provider_fields=None,
        )

    def _settle(self, rng: Random, legal_moves: Sequence[str]) -> tuple[Opinion, str]:
        """The opinion that is played, and why in words. Without a chair's, the members vote."""
        last = self.opinions[-1]
        if self._questions[-1].task == "decide" and not last.problem:
            return last, f"The chair decides: {last.in_words()}"
        valid = {place: each for place, each in self.latest().items() if not each.problem}
        if not valid:
            return last, "No member gave a valid answer."
        cast = {place: each.vote(legal_moves) for place, each in valid.items()}
        votes = Counter(cast.values())
        most = max(votes.values())
        place = rng.choice([place for place, vote in cast.items() if votes[vote] == most])
        tie = ", drawn from a tie" if list(votes.values()).count(most) > 1 else ""
        count = f"{most} of {len(valid)} valid votes{tie}"
        winner = valid[place]
        return winner, f"With {count}: {winner.in_words()} (the reply of {self.panel.title(place)})"

    def _as_shown(self, number: int) -> str:
        """An opinion as other members see it: without thinking blocks and notes."""
        opinion, title = self.opinions[number], self.panel.title(self._questions[number].place)
        visible = without_thinking(opinion.reply.text or "", opinion.reply.prompt).strip()
        heading = f"{title}: {shortened(opinion.in_words(), _LONGEST_QUOTE)}"
        return f"{heading}\n{quoted(shortened(visible, _LONGEST_QUOTE))}".rstrip()

    def _as_recorded(self, number: int) -> record.Section:
        question, opinion = self._questions[number], self.opinions[number]
        title, name = self.panel.title(question.place), self.panel.member(question.place).name
        reading = (
            f"Invalid: {opinion.problem}" if opinion.problem else f"Answer: {opinion.in_words()}"
        )
        parts = filter(None, [opinion.reply.reasoning, opinion.reply.text, reading])
        return f"Round {question.round + 1}, {title} ({name})", "\n".join(parts)


def longest_requests(panel: PanelSettings) -> list[tuple[ModelSettings, int]]:
    """For a forecast: each request of a turn, as its model and the tokens of discussion in it.

    Every reply is taken to fill its limit.
    """
    discussion, requests = Discussion(panel), []
    while not discussion.is_over:
        requests.append((discussion.asked, estimate_tokens(discussion.text(""))))
        size = min(_LONGEST_QUOTE, int((discussion.asked.reply_limit or 0) * CHARACTERS_PER_TOKEN))
        discussion.opinions.append(Opinion(Reply(text="x" * size)))
    return requests


def _total(used: list[Usage]) -> Usage | None:
    if not used:
        return None
    costs = [usage.cost for usage in used if usage.cost is not None]
    thinking = [usage.reasoning_tokens for usage in used if usage.reasoning_tokens is not None]
    return Usage(
        sum(usage.input_tokens for usage in used),
        sum(usage.output_tokens for usage in used),
        sum(costs) if costs else None,
        sum(usage.seconds for usage in used),
        sum(thinking) if thinking else None,
    )
