"""The reflector's two jobs in a generation: to write the new prompts, and to change the memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from random import Random

from arena.jobs.session import Session
from arena.jobs.text_model import TextModel
from arena.records import Match
from selfplay.evolution import long_requests, short_requests
from selfplay.evolution.asking import Tally, ask_with_retries
from selfplay.evolution.memory import Insight, apply
from selfplay.evolution.plan import Plan
from selfplay.evolution.population import Child, Prompt


class Reflector:
    """The model that writes prompts and insights, asked with short requests or long ones."""

    def __init__(self, plan: Plan, session: Session, model: TextModel) -> None:
        is_short = plan.settings.short_requests
        requests = short_requests if is_short else long_requests
        self._proposal, self._reflections = requests.proposal, requests.reflections
        self._retries = plan.settings.retries if is_short else 0
        self._ask = partial(session.ask, model)
        self._plan = plan

    def write_prompts(self, children: Sequence[Child]) -> tuple[list[Prompt], Tally]:
        """The children's prompts with new texts. One that got no usable text is left out."""
        prompts = {child.prompt.name: child.prompt for child in children}
        if not self._plan.settings.evolution:
            return list(prompts.values()), Tally()
        rules = self._plan.game.rules
        questions = {child.prompt.name: self._proposal(rules, child) for child in children}
        texts, tally = ask_with_retries(self._ask, questions, self._retries)
        return [replace(prompts[name], text=text) for name, text in texts.items()], tally

    def reflect(
        self, number: int, matches: Sequence[Match], memory: Sequence[Insight], rng: Random
    ) -> tuple[list[Insight], Tally]:
        """The memory after reflecting on the matches of generation `number`."""
        plan = self._plan
        asked = self._reflections(plan.game.rules, matches, memory, plan.settings.reflections, rng)
        questions = {f"reflection {number}-{at}": question for at, question in enumerate(asked)}
        operations, tally = ask_with_retries(self._ask, questions, self._retries)
        return apply(memory, chain.from_iterable(operations.values())), tally
