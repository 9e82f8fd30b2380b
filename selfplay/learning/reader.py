"""The policy as critics and rewards see it: they may have it read texts, and change nothing."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from agents.local.packing import Choice, Continuation
from agents.prompts.messages import opening
from agents.prompts.template import uses
from games import info
from selfplay.credit.estimators import Question
from selfplay.learning.policy import Policy
from selfplay.learning.references import WeightCopy


class PolicyReader:
    """A `StateReader`. Make it before any weight changes if it `keeps_start`."""

    def __init__(self, policy: Policy, keeps_start: bool = False) -> None:
        self._policy = policy
        low_precision = policy.has_mixed_precision
        self._start = WeightCopy(policy, policy.weights, low_precision) if keeps_start else None

    def adapter_for(self, role: str) -> str | None:
        return self._policy.adapter_for(role)

    def with_rules(self, game: str, text: str) -> str:
        template = self._policy.options.prompt
        return (
            f"{info(game).rules}\n\n{text}"
            if not template or uses(template.text, "rules")
            else text
        )

    def prompt(self, text: str) -> str:
        options = self._policy.options
        # It ends as the policy's own prompts do, since an answer adapter acts from there on.
        return self._policy.model.prompt(opening(options.system, text), options.mode == "choose")

    def states(
        self, adapter: str | None, turns: Sequence[tuple[str, tuple[int, ...]]]
    ) -> list[Tensor]:
        policy = self._policy
        items = [
            Continuation(policy.model.prompt_tokens(p, 0), tokens or (0,)) for p, tokens in turns
        ]
        with policy.precision():
            states = policy.member(adapter).scorer.reply_states(items)
        return [states[item] for item in items]

    @torch.no_grad()
    def answers(
        self, questions: Sequence[Question], at_start: bool
    ) -> dict[Question, dict[str, float]]:
        policy, found = self._policy, {}
        with self._start.applied() if at_start and self._start else nullcontext():
            for adapter in dict.fromkeys(question.adapter for question in questions):
                choices = {q: self._choice(q) for q in questions if q.adapter == adapter}
                with policy.precision():
                    packs = policy.member(adapter).scorer.score(list(choices.values()))
                    scores = {c: log_p.tolist() for pack in packs for c, log_p in pack.items()}
                for question, choice in choices.items():
                    found[question] = dict(zip(question.answers, scores[choice], strict=True))
        return found

    def _choice(self, question: Question) -> Choice:
        model = self._policy.model
        answers = tuple(map(model.template.move_tokens, question.answers))
        prompt = model.prompt_tokens(self.prompt(question.text), max(map(len, answers)))
        return Choice(prompt, answers)
