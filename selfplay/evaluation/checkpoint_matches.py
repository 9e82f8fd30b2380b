"""Measures checkpoints. Only the choice of a past opponent by quality ever uses the results."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any

import games
import ratings
from agents.local.choosing import plain_decision
from agents.prompts.wordings import unseen_wordings
from arena.engine.referee import Limits
from arena.jobs import schedule
from arena.jobs.agent_pool import AgentPool
from arena.jobs.entrants import enter_all
from arena.jobs.fair_measure import check_measures
from arena.measures.exploitability import Exploitability, exploitability
from arena.measures.situation_play import remembers
from arena.records import Match
from arena.reports.transfer import Answers, add_answers
from arena.standings.results import to_results, whole_deals
from arena.store import RunWriter
from games import GameInfo
from games.solvers import POKERS, situations, why_unsolved
from selfplay.evaluation.asking import ask, question_scores
from selfplay.evaluation.ordinary_model import legal_probabilities, text_loss
from selfplay.evaluation.questions import read_questions
from selfplay.learning import checkpoints
from selfplay.learning.policy import Policy
from selfplay.parts import Metrics
from selfplay.rollouts.options import EvaluationOptions
from selfplay.rollouts.playing import Publisher, seated


class Evaluation:
    """Every checkpoint plays the same deals against the same baselines, from every seat.

    With `unseen_wordings`, each deal is played under one of them.
    """

    def __init__(self, options: EvaluationOptions, identity: str) -> None:
        """`identity` tells this run's checkpoints from those of other recipes."""
        self._options, self._identity = options, identity
        self.games = list(dict.fromkeys(map(games.info, [*options.games, *options.held_out])))
        self.questions = {file: read_questions(Path(file)) for file in options.questions}
        self.baselines = enter_all(options.baselines)
        self._rivals = {
            game: [e.name for e in self.baselines if not e.settings.refusal(game)]
            for game in self.games
        }
        for entrant in self.baselines:  # A baseline plays the games that it can, but needs one.
            if not any(entrant.name in names for names in self._rivals.values()):
                entrant.check(self.games[0])

    def measure(
        self,
        policy: Policy,
        step: int,
        run: RunWriter,
        agent_pool: AgentPool,
        publisher: Publisher | None = None,
    ) -> Metrics:
        """With a `publisher`, its servers write the policy's replies."""
        name, metrics, skills, legal = checkpoints.name(step), Metrics(), [], []
        run.add_agent(name, {"kind": "checkpoint", "recipe": self._identity})
        count = self._options.unseen_wordings
        unseen = [w for w in unseen_wordings(count + 1) if w.prompt != policy.settings.prompt]
        unseen = unseen[:count]
        for game in self.games:
            label, matches, exploited = f"{game.spec} " if len(self.games) > 1 else "", [], []
            is_exact = _is_measured_exactly(game, policy)
            for number, wording in enumerate(unseen or [None]):
                policy.use(wording)
                if is_exact and wording:
                    exploited.append(_exploitability(game, policy).exploitability)
                deals = range(number, self._options.evaluation_deals, count or 1)
                with publisher.present_weights() if publisher else nullcontext(policy) as player:
                    played = self._play(game, player, name, deals, agent_pool)
                legal += legal_probabilities(policy, played, name) if wording else []
                matches += played
            policy.use(None)
            if is_exact:
                metrics |= _exact_metrics(game, policy, exploited, label.strip(), step, run)
            check_measures(matches, name)
            run.add_matches(matches, step)
            results = to_results(match for match in whole_deals(matches) if name in match.seats)
            metrics |= _returns(results, name, label)
            if game.kind != "cooperative" and results:
                skills.append(ratings.trueskill(results))
        if skill := ratings.overall_skill(skills).get(name):
            metrics |= {"trueskill/mu": skill.mu, "trueskill/sigma": skill.sigma}
        if legal:
            metrics["legal probability"] = fmean(legal)
        if unseen and not policy.is_fitted:
            metrics["text loss"] = loss = text_loss(policy)
            metrics["text loss ratio"] = loss / run.metrics().get("text loss", {}).get(0, loss)
        return metrics | dict(self._accuracies(policy, step, run))

    def _accuracies(self, policy: Policy, step: int, run: RunWriter) -> Iterator[tuple[str, float]]:
        for file, asked in self.questions.items():
            with policy.precision():
                batches = ask(policy.model, policy.settings, asked, self._options.answer_tokens)
                rows = [row for batch in batches for row in batch]
            add_answers(run, Answers(checkpoints.name(step), file, rows), 0, step)
            yield f"accuracy/{file}", fmean(question_scores(file, rows)[file].values())

    def _play(
        self, game: GameInfo, player: Any, name: str, deals: range, pool: AgentPool
    ) -> list[Match]:
        tables = list(schedule.against_field(game, name, self._rivals[game]))
        fixtures = list(schedule.fixtures(game.spec, tables, deals, self._options.seed))
        limits = Limits(max_turns=self._options.max_turns)
        return seated(pool, player, name, limits)(fixtures) if fixtures else []


def _is_measured_exactly(game: GameInfo, policy: Policy) -> bool:
    """Only where the model reads all situations in about the time of a few steps."""
    options = policy.options
    if options.mode != "choose" or game.kind != "zero-sum":  # First, since a walk takes seconds.
        return False
    return game.spec in POKERS or not (options.is_pretrained or why_unsolved(game.spec))


def _exploitability(game: GameInfo, policy: Policy) -> Exploitability:
    asked, settings = situations(game.spec), policy.settings
    if remembers(settings) or settings.roles or settings.experience:
        return exploitability(game.spec, policy)
    # The text alone decides its prompt, so no match need be played to get there.
    replies = policy.act([plain_decision(game.rules, each.text, each.moves) for each in asked])
    played = {s.text: dict(r.probabilities or {}) for s, r in zip(asked, replies, strict=True)}
    return Exploitability(games.exploitability(game.spec, played), played)


def _exact_metrics(
    game: GameInfo, policy: Policy, unseen: Sequence[float], label: str, step: int, run: RunWriter
) -> Metrics:
    """`unseen` are the exploitabilities under such wordings. If there are any, they lead."""
    own = _exploitability(game, policy)
    if game.spec in POKERS:
        run.add_artefact(f"strategy/{game.spec}", step, own.policy)
    found = {"exploitability": fmean(unseen or [own.exploitability])}
    if unseen:
        found["worst exploitability"] = max(unseen)
        found["own prompt exploitability"] = own.exploitability
    return {f"{metric}/{label}".rstrip("/"): value for metric, value in found.items()}


def _returns(results: Sequence[ratings.Result], name: str, label: str) -> Metrics:
    against: dict[str, list[float]] = {}
    for result in results:
        other = next((agent for agent in result.agents if agent != name), "itself")
        against.setdefault(other, []).append(result.returns[result.agents.index(name)])
    return {f"evaluation return/{label}{other}": fmean(own) for other, own in against.items()}
