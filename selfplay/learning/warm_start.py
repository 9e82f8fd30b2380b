"""Supervised updates on recorded matches, before self-play begins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import games
from agents import Reply
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.jobs.entrants import enter
from arena.records import Fixture, Match, Turn
from arena.store import open_run
from games import GameInfo, InputError
from games.errors import unknown
from selfplay.learning.examples import Example, as_segments, examples_in
from selfplay.learning.learner import Learner
from selfplay.learning.options import PolicyOptions, WarmStartOptions
from selfplay.learning.whitening import whiten_adapters
from selfplay.losses.penalties import LegalText
from selfplay.losses.segments import visit_shares
from selfplay.losses.terms import LossSum, PolicyGradient

_TURNS_TO_WHITEN = 1024
_THOUGHTS_TO_WHITEN = 256


def read_examples(recipe: Any, played: Sequence[GameInfo], deals: int) -> list[Example]:
    """From the run `warm_start`; or without one, from deals that the teacher plays now."""
    options, policy = recipe.options(WarmStartOptions), recipe.options(PolicyOptions)
    teacher = options.warm_start_agent
    if options.warm_start is not None:
        with open_run(options.warm_start) as run:
            if teacher is not None and teacher not in run.agents():
                raise unknown(f"agent in {options.warm_start}", teacher, run.agents())
            examples = _examples(run.matches(), run.games(), played, teacher, policy)
    elif teacher is not None:
        entrant, fixtures = enter(teacher), list[Fixture]()
        for game in played:
            entrant.check(game)
            # Negative deals are in neither training nor evaluation.
            tables = [(teacher,) * game.players]
            fixtures += schedule.fixtures(game.spec, tables, range(-deals, 0), options.seed)
        matches = play_in_order(fixtures, {teacher: entrant.build()})
        examples = _examples(matches, {game.spec: game for game in played}, played, teacher, policy)
    else:
        return []
    if not examples:
        raise InputError("the warm start has no turn to learn from")
    return examples


def imitate(learner: Learner, examples: list[Example], options: WarmStartOptions) -> None:
    rng, rate = Random(options.seed), options.warm_start_rate or learner.options.learning_rate
    # The policy gradient with every advantage at 1 is the likelihood's.
    loss = LossSum([PolicyGradient(), LegalText(legal_weight=learner.policy.options.legal_weight)])
    for update in range(options.warm_start_updates if examples else 0):
        learner.policy.use_wording_of(update + 1)
        drawn = rng.choices(examples, k=options.warm_start_turns)
        segments = [segment for each in drawn for segment in as_segments(learner.policy, each)]
        tokens = {segment: sum(segment.visits) for segment in segments}
        for segment, share in visit_shares(dict.fromkeys(segments, 1), tokens, power=1).items():
            segment.share = share
        learner.update(loss, [segments], [rate], update, is_warm_start=True)


def whiten(learner: Learner, survey: list[Match]) -> None:
    """Whiten the adapters' inputs, on a sample of the distinct turns of random play."""
    policy, infos = learner.policy, {m.game: games.info(m.game) for m in survey}
    mode, rng = policy.options.mode, Random(learner.options.seed)
    distinct = {
        (e.decision.rules, e.decision.role, e.decision.text, mode == "reply" and e.turn.move): e
        for e in _examples(survey, infos, list(infos.values()), None, policy.options)
    }
    drawn = rng.sample(list(distinct.values()), min(len(distinct), _TURNS_TO_WHITEN))
    replies: list[Reply | None] = [None] * len(drawn)
    if mode == "reason":  # Whitening would magnify whatever thoughts it had not seen.
        drawn = rng.choices(drawn, k=_THOUGHTS_TO_WHITEN)
        shown = (policy.settings.with_experience(each.decision, each.seed) for each in drawn)
        asked = [replace(decision, rng=Random(rng.random())) for decision in shown]
        parts = (
            asked[at : at + policy.batch_size] for at in range(0, len(asked), policy.batch_size)
        )
        replies = [reply for part in parts for reply in policy.act(part)]
    pairs = zip(drawn, replies, strict=True)
    segments = [segment for pair in pairs for segment in as_segments(policy, *pair)]
    maps = whiten_adapters(policy, lambda: learner.rescorer.log_probabilities(segments))
    learner.start_whitened(maps)


def _examples(
    matches: Iterable[Match],
    infos: Mapping[str, GameInfo],
    played: Sequence[GameInfo],
    teacher: str | None,
    policy: PolicyOptions,
) -> list[Example]:
    # Only templates read views. A stored run's other games are not loaded: they may be code.
    replayed = {game.spec for game in played} if policy.prompt else set()
    return [
        example
        for match in matches
        for example in examples_in(match, infos[match.game].rules, match.game in replayed)
        if teacher in (None, match.seats[example.turn.seat]) and _teaches(example.turn, policy.mode)
    ]


def _teaches(turn: Turn, mode: str) -> bool:
    had_a_choice = len(turn.legal_moves) > 1 and turn.move in turn.legal_moves
    has_words = mode == "reply" or (mode == "reason" and turn.message and not turn.free_text)
    return turn.attempts[0].problem is None and bool(had_a_choice or has_words)
