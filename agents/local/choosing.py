"""Choose mode: score the legal moves and sample one."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

import torch

from agents.local.model import LanguageModel
from agents.local.options import LocalOptions
from agents.local.packing import Choice, Tokens
from agents.local.prompting import LocalPrompter
from agents.local.scoring import MoveScores
from agents.prompts.messages import Message
from agents.types import Decision, Reply, sample

_REMEMBERED_PROMPTS = 20_000
_UNUSED = Random(0)


class _Question(NamedTuple):
    """All that a turn's prompt depends on."""

    rules: str
    text: str
    moves: tuple[str, ...]
    prompt: str | None = None
    """The whole prompt, unless the fields above decide it."""


def plain_decision(rules: str, text: str, moves: tuple[str, ...]) -> Decision:
    """A decision with only what a plain prompt depends on."""
    return Decision(
        match_id="", game="", seat=0, role="", rules=rules, text=text, legal_moves=moves,
        actions=(), view={}, rng=_UNUSED,
    )  # fmt: skip


class ChoosingAgent:
    """A local model that samples a legal move. It scores each prompt once, and never talks."""

    def __init__(self, model: LanguageModel, settings: LocalOptions) -> None:
        self.model = model
        self.settings = settings
        self.scorer = model.scorer
        self._prompts = LocalPrompter(model, settings, choosing=True)
        self.prompter = self._prompts.prompter
        self._move_tokens = lru_cache(maxsize=_REMEMBERED_PROMPTS)(model.template.move_tokens)
        self._spelled = lru_cache(maxsize=_REMEMBERED_PROMPTS)(self._spell)
        self._known: dict[_Question, tuple[str | None, dict[str, float]]] = {}
        self._messages: dict[str | None, tuple[Message, ...]] = {}
        self.held: dict[Choice, MoveScores] = {}
        """Scores from `prepare` with their gradients, so that a learner need not score again."""

    @property
    def runs_on(self) -> str:
        return self.model.runs_on

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        if len(self._known) > _REMEMBERED_PROMPTS:
            self.forget()
        questions = [self._question(decision) for decision in decisions]
        self._evaluate([q for q in dict.fromkeys(questions) if q not in self._known])
        known = (self._known[question] for question in questions)
        return [
            sample(policy, decision.rng, prompt, self._messages_of(prompt, decision))
            for decision, (prompt, policy) in zip(decisions, known, strict=True)
        ]

    def forget(self) -> None:
        """Call this when the weights have changed."""
        self._known.clear()
        self._messages.clear()
        self.held = {}

    def prepare(
        self,
        expected: Iterable[tuple[str, str, tuple[str, ...]]],
        as_learned: Callable[[Choice], Choice] | None = None,
    ) -> None:
        """Score some (rules, text, moves) ahead of play: one pass in place of one for each turn.

        `as_learned` gives a choice as a learner will ask for it. The first pack is then `held`.
        """
        # Any other prompt may depend on more than these three.
        if self.prompter.is_plain and not self.settings.experience:
            self._evaluate([_Question(*question) for question in expected], as_learned)

    def prompt_text(self, decision: Decision) -> str:
        return self._prompts.text(decision)

    def choice(self, prompt: str, moves: Sequence[str]) -> Choice:
        spelled = self._spelled(tuple(moves))
        return Choice(self.model.prompt_tokens(prompt, max(map(len, spelled))), spelled)

    def _spell(self, moves: tuple[str, ...]) -> tuple[Tokens, ...]:
        spelled = tuple(self._move_tokens(self.prompter.written(move)) for move in moves)
        if len(set(spelled)) < len(moves):
            raise ValueError(f"the tokenizer spells two of these moves alike: {list(moves)}")
        return spelled

    def _messages_of(self, prompt: str | None, decision: Decision) -> tuple[Message, ...] | None:
        if prompt and prompt not in self._messages:
            self._messages[prompt] = self.prompter.conversation(decision).recorded()
        return self._messages.get(prompt)

    def _question(self, decision: Decision) -> _Question:
        moves = decision.legal_moves
        if not moves:
            raise ValueError("this turn lists no moves to choose from; use mode=reply")
        if (self.prompter.is_plain and self._is_as_expected(decision)) or len(moves) == 1:
            return _Question(decision.rules, decision.text, moves)
        return _Question("", "", moves, self._prompts.text(decision))

    def _is_as_expected(self, decision: Decision) -> bool:
        """Whether it holds nothing beyond a `_Question` that a template could print."""
        return self.prompter.is_default or not (decision.talk or decision.free_text)

    @torch.no_grad()
    def _evaluate(
        self, questions: list[_Question], as_learned: Callable[[Choice], Choice] | None = None
    ) -> None:
        self._known.update({q: (None, {q.moves[0]: 1.0}) for q in questions if len(q.moves) == 1})
        prompts = {
            q: q.prompt or self.prompt_text(plain_decision(*q[:3]))
            for q in questions
            if len(q.moves) > 1
        }
        choices = {q: self.choice(text, q.moves) for q, text in prompts.items()}
        if as_learned:
            choices = {question: as_learned(choice) for question, choice in choices.items()}
            packs = self.scorer.score_choices(list(choices.values()))
            with torch.enable_grad():
                self.held = next(packs, {})
            scores = {c: own.log_p for pack in (self.held, *packs) for c, own in pack.items()}
        else:
            scored = self.scorer.score(list(choices.values()))
            scores = {choice: log_p for pack in scored for choice, log_p in pack.items()}
        for question, choice in choices.items():
            self._known[question] = prompts[question], self._policy(question.moves, scores[choice])

    def _policy(self, moves: Sequence[str], scores: torch.Tensor) -> dict[str, float]:
        log_p, temperature = scores.tolist(), self.settings.temperature
        top = max(log_p)
        if temperature == 0:
            return {move: float(at == log_p.index(top)) for at, move in enumerate(moves)}
        odds = [math.exp((own - top) / temperature) for own in log_p]
        total = sum(odds)
        return {move: own / total for move, own in zip(moves, odds, strict=True)}
