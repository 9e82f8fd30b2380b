"""Teachers: they score the moves and tokens of the turns that the policy played."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from agents import Decision, Reply
from agents.local.building import RoleAgent, build_agent
from agents.prompts.options import read_text_file
from agents.registry import AgentSpec
from agents.settings import ModelSettings
from arena.engine.referee import Limits, Referee
from arena.jobs.entrants import enter
from arena.records import Fixture, digest
from games import GameInfo, InputError, Stopped
from selfplay.evolution.memory import stored_memory
from selfplay.learning.examples import prompt_text
from selfplay.learning.learner import Learner
from selfplay.learning.policy import Policy
from selfplay.learning.rescoring import Item, as_item, scored_packs
from selfplay.losses.segments import LEAST_PROBABILITY, Experience, PlayedTurn, Segment
from selfplay.losses.teaching import Distil
from selfplay.losses.terms import Term
from selfplay.parts import Metrics

LogProbabilities = tuple[float, ...]

_REMEMBERED_PROMPTS, _LARGEST_FILE = 20_000, 1 << 20
_WHO_CAN_TEACH = "such as nash, minimax, or an hf: model with mode=choose"


def teacher_for(terms: Sequence[Term], mode: str, played: Sequence[GameInfo]) -> "Teacher | None":
    """The teacher that a term needs, checked as far as it can be before any model is loaded."""
    term: Any = next((term for term in terms if term.taught_by), None)
    if term is None or term.taught_by == "anchor":
        return term and ToldAnchor(term.insights)
    spec = enter(term.teacher)
    for game in played:
        spec.check(game)
    if mode == "reply" and spec.kind != "hf":
        raise InputError(
            f"in reply mode a teacher scores the student's tokens, which {spec.name} cannot do; "
            "name an hf: model with the same tokenizer, or use mode=choose"
        )
    if spec.settings.is_async or spec.settings.needs_terminal:
        raise InputError(_no_probabilities(spec.name))
    return (TokenTeacher if spec.kind == "hf" and mode != "choose" else MoveTeacher)(
        spec, term, played
    )


class Teacher(ABC):
    """Turns that pose the same question are scored once."""

    def load(self, policy: Policy) -> None:  # noqa: B027
        """Load any model of its own."""

    def teach(self, experience: Experience, learner: Learner) -> Metrics:
        """Fill `experience.taught`."""
        played = [each for each in experience.played_turns() if self.teaches(each, experience)]
        questions = list(map(self.question, played))
        examples = dict(zip(questions, played, strict=True))
        answers = dict(zip(examples, self.score(list(examples.values()), learner), strict=True))
        experience.taught = taught = [
            replace(each, teacher_log_p=answers[asked])
            for each, asked in zip(played, questions, strict=True)
        ]
        return {"teacher kl": -fmean(sum(each.gaps) for each in taught)} if taught else {}

    def teaches(self, played: PlayedTurn, experience: Experience) -> bool:
        return True

    @abstractmethod
    def question(self, played: PlayedTurn) -> Hashable:
        """All that the teacher's answer depends on."""

    @abstractmethod
    def score(self, played: Sequence[PlayedTurn], learner: Learner) -> list[LogProbabilities]:
        """For each, the log-probability of every entry of its segment."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Most teachers have no state."""


def _decision_at(played: PlayedTurn) -> Decision:
    """The turn as it was asked. A record holds no view and no state, so the match is replayed."""
    match = played.trajectory.recorded_match
    before = match.turns[: played.trajectory.turn_numbers[played.number]]
    attempts = [attempt for turn in before for attempt in turn.attempts]
    attempts += played.turn.attempts[:-1]
    referee = Referee(match, Limits(retries=len(attempts), max_turns=len(before) + 1))
    for attempt in attempts:
        referee.decision()
        referee.submit(attempt.reply)
    return referee.decision()


def shown_to(settings: object, played: PlayedTurn) -> Decision:
    """The turn as an agent with these settings is asked it: with its experience, if it has any."""
    decision, seed = _decision_at(played), played.trajectory.recorded_match.seed
    if isinstance(settings, ModelSettings):
        return settings.with_experience(decision, seed)
    return decision


class _OtherAgent(Teacher):
    """A teacher that sees what the student saw, in as many turns as its term teaches."""

    def __init__(self, spec: AgentSpec, term: Distil, played: Sequence[GameInfo]) -> None:
        self._spec, self._term, self._games = spec, term, played
        self._name = spec.name
        self._settings: Any = spec.settings

    def teaches(self, played: PlayedTurn, experience: Experience) -> bool:
        return played.number < self._term.taught_turns(experience.progress)

    def question(self, played: PlayedTurn) -> Hashable:
        return played.segment


class MoveTeacher(_OtherAgent):
    """Any agent whose replies carry probabilities. It is asked once for each of the prompts."""

    def load(self, policy: Policy) -> None:
        self._agent = self._spec.build()
        self._known: dict[str, LogProbabilities] = {}
        for game in self._games:
            first = Referee(Fixture(game.spec, 0, 0, ("",) * game.players), Limits()).decision()
            if len(first.legal_moves) > 1 and self._ask([first])[0] is None:
                raise InputError(_no_probabilities(self._name))

    def teaches(self, played: PlayedTurn, experience: Experience) -> bool:
        return played.segment.is_choice and super().teaches(played, experience)

    def score(self, played: Sequence[PlayedTurn], learner: Learner) -> list[LogProbabilities]:
        if len(self._known) > _REMEMBERED_PROMPTS:
            self._known.clear()
        keys = [digest(*each.segment.question, each.segment.entries) for each in played]
        new = {key: each for key, each in zip(keys, played, strict=True) if key not in self._known}
        answers = (
            self._ask([shown_to(self._settings, each) for each in new.values()]) if new else []
        )
        for key, log_p in zip(new, answers, strict=True):
            if log_p is None:
                raise Stopped(_no_probabilities(self._name))
            self._known[key] = log_p
        return [self._known[key] for key in keys]

    def state_dict(self) -> dict[str, Any]:
        # A model's last digits depend on its batch, so a continued run must not ask again.
        return {"known": self._known}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._known = state["known"]

    def _ask(self, decisions: Sequence[Decision]) -> list[LogProbabilities | None]:
        replies: Any = self._agent.act(decisions)
        return list(map(_over_legal_moves, decisions, replies))


class TokenTeacher(_OtherAgent):
    """A local model that reads the student's reply after a prompt of its own."""

    def load(self, policy: Policy) -> None:
        settings, name, self._temperature = self._settings, self._name, policy.settings.temperature
        self._agent = build_agent(settings.model_copy(update={"mode": policy.options.mode}))
        any_role = self._member(settings.roles[0] if settings.roles else "")
        if any_role.model.tokenizer.get_vocab() != policy.model.tokenizer.get_vocab():
            raise InputError(
                f"the teacher {name} has another tokenizer than the model, so it cannot score the "
                "model's tokens. Take a teacher of the same family, or use mode=choose, in which "
                "it scores moves."
            )

    @torch.no_grad()
    def score(self, played: Sequence[PlayedTurn], learner: Learner) -> list[LogProbabilities]:
        found: dict[PlayedTurn, LogProbabilities] = {}
        for role in dict.fromkeys(each.trajectory.role for each in played):
            agent = self._member(role)
            items = {e: self._item(agent, e) for e in played if e.trajectory.role == role}
            packs = scored_packs(agent, items.values(), self._temperature)
            scores = {item: log_p.tolist() for pack in packs for item, (log_p, _) in pack.items()}
            found |= {each: tuple(scores[item]) for each, item in items.items()}
        return [found[each] for each in played]

    def _member(self, role: str) -> Any:
        return self._agent.member(role) if isinstance(self._agent, RoleAgent) else self._agent

    def _item(self, agent: Any, played: PlayedTurn) -> Item:
        prompt = agent.prompt_for(shown_to(self._settings, played)).text
        return as_item(agent, replace(played.segment, prompt=prompt))


def _over_legal_moves(decision: Decision, reply: Reply | str) -> LogProbabilities | None:
    given = (reply.probabilities if isinstance(reply, Reply) else None) or {}
    weights = [given.get(move, 0.0) for move in decision.legal_moves]
    if not 0 < (total := sum(weights)) < math.inf:
        return None
    return tuple(math.log(max(weight / total, LEAST_PROBABILITY)) for weight in weights)


def _no_probabilities(name: str) -> str:
    return f"a teacher must give each move's probability, {_WHO_CAN_TEACH}; {name} gives none"


class ToldAnchor(Teacher):
    """It is told `insights`; or without them, each turn's move and how the match then ended."""

    def __init__(self, insights: str | None) -> None:
        self._insights = None if insights is None else read_insights(insights)

    def question(self, played: PlayedTurn) -> Hashable:
        return played.segment, self._insights or _outcome(played)

    def score(self, played: Sequence[PlayedTurn], learner: Learner) -> list[LogProbabilities]:
        told = [self._told(each, learner) for each in played]
        return [tuple(log_p) for log_p in learner.scores_under("anchor", told)]

    def _told(self, played: PlayedTurn, learner: Learner) -> Segment:
        decision = shown_to(learner.policy.settings, played)
        # Each goes where the most prompts can share what comes before it.
        if self._insights:
            decision = replace(decision, rules=f"{decision.rules}\n\nAdvice:\n{self._insights}")
        else:
            decision = replace(decision, text=f"{decision.text}\n\n{_outcome(played)}")
        prompt = prompt_text(learner.policy, decision)
        if prompt == played.segment.prompt:
            variable = "rules" if self._insights else "text"
            raise Stopped(
                f"the teacher is told through the variable `{variable}`, which the prompt template "
                "leaves out"
            )
        return replace(played.segment, prompt=prompt)


def read_insights(source: str) -> str:
    """The last memory of an evolution's run, or the text of a file."""
    if Path(source).expanduser().is_dir():
        text = "\n".join(f"- {insight.text}" for insight in stored_memory(source))
    else:
        try:
            text = read_text_file(source, _LARGEST_FILE, "1 MiB").strip()
        except ValueError as error:
            raise InputError(f"insights: {error}") from None
    if not text:
        raise InputError(f"{source} holds no insight to tell the teacher")
    return text


def _outcome(played: PlayedTurn) -> str:
    match, turn = played.trajectory.recorded_match, played.turn
    done = f"the move was {turn.move}" if turn.played and turn.move else "no move was made"
    return (
        f"Hindsight: when this turn was played before, {done}, and the match ended with a return "
        f"of {match.returns[turn.seat]:+g} for you."
    )
