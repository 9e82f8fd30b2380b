"""Supervised updates on recorded matches, before self-play begins."""

from collections.abc import Iterable, Mapping
from random import Random

import games
from agents import Decision
from agents.prompts.messages import choose_messages, reply_messages
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.jobs.entrants import enter
from arena.records import Fixture, Match, Turn
from arena.store import open_run
from games import SILENCE, GameInfo, InputError
from games.errors import unknown
from selfplay.experience import Experience
from selfplay.learner import Learner
from selfplay.objectives import reinforce
from selfplay.policy import Policy
from selfplay.recipe import Recipe

Example = tuple[str, str, Turn]
"""A game's rules, a role and a turn."""

_TURNS_TO_WHITEN = 1024


def read_examples(recipe: Recipe, matches: int) -> list[Example]:
    """From the run `warm_start`; or without one, from `matches` that the teacher plays now."""
    teacher = recipe.warm_start_agent
    if recipe.warm_start is not None:
        with open_run(recipe.warm_start) as run:
            if teacher is not None and teacher not in run.agents():
                raise unknown(f"agent in {recipe.warm_start}", teacher, run.agents())
            return _examples(run.matches(), run.games(), teacher, recipe)
    if teacher is None:
        return []
    entrant, infos = enter(teacher), {info.spec: info for info in map(games.info, recipe.games)}
    fixtures: list[Fixture] = []
    for info in infos.values():
        entrant.check(info)
        # Negative deals are in neither training nor evaluation.
        deals = range(-matches, 0)
        fixtures += schedule.fixtures(info.spec, [(teacher,) * info.players], deals, recipe.seed)
    return _examples(play_in_order(fixtures, {teacher: entrant.build()}), infos, teacher, recipe)


def warm_up(learner: Learner, examples: list[Example]) -> None:
    recipe, rng = learner.recipe, Random(learner.recipe.seed)
    plain = recipe.model_copy(
        update={"kl_weight": 0.0, "average_over": "tokens", "visit_power": 1, "prior_turns": 0}
    )
    for _ in range(recipe.warm_start_updates if examples else 0):
        drawn = rng.choices(examples, k=recipe.warm_start_turns)
        batch = [_experience(learner.policy, *example) for example in drawn]
        # The policy gradient with every advantage at 1 is the likelihood's.
        part = list(zip(batch, reinforce(batch, plain, 0.0, {}), strict=True))
        learner.updates([part], [recipe.learning_rate], anchored=False)


def whiten(learner: Learner, survey: list[Match]) -> None:
    """Whiten the adapters' inputs, on a sample of the distinct turns of random play."""
    recipe, infos = learner.recipe, {m.game: games.info(m.game) for m in survey}
    distinct = {
        (rules, role, turn.observation, turn.move if recipe.mode == "reply" else None): turn
        for rules, role, turn in _examples(survey, infos, None, recipe)
    }
    drawn = Random(recipe.seed).sample(list(distinct), min(len(distinct), _TURNS_TO_WHITEN))
    learner.whiten([_experience(learner.policy, *key[:2], distinct[key]) for key in drawn])


def _examples(
    matches: Iterable[Match], infos: Mapping[str, GameInfo], teacher: str | None, recipe: Recipe
) -> list[Example]:
    examples = [
        (infos[match.game].rules, match.roles[turn.seat], turn)
        for match in matches
        for turn in match.turns
        if teacher in (None, match.seats[turn.seat])
        and turn.attempts[0].problem is None
        and (recipe.mode == "reply" or len(turn.legal_moves) > 1)
    ]
    if not examples:
        raise InputError("the warm start has no turn to learn from")
    return examples


def _experience(policy: Policy, rules: str, role: str, turn: Turn) -> Experience:
    model, system, moves = policy.model, policy.settings.system, turn.legal_moves
    adapter = role if policy.settings.roles else None
    if policy.settings.mode == "choose":
        prompt = model.prompt(
            choose_messages(rules, turn.observation, moves, system), at_answer=True
        )
        taken = [float(move == turn.move) for move in moves]
        return Experience(adapter, prompt, moves, (), taken, [*taken], [0.0] * len(moves))
    decision = Decision(
        match_id="", game="", seat=turn.seat, role=role, rules=rules, text=turn.observation,
        legal_moves=moves, actions=(), view={}, rng=Random(0), talk=turn.message is not None,
    )  # fmt: skip
    said = "" if turn.message is None else f"<say>{turn.message}</say>"
    answer = "" if turn.move in (None, SILENCE) else f"<answer>{turn.move}</answer>"
    tokens = model.template.reply_tokens(turn.reply.text or said + answer, system)
    prompt, size = model.prompt(reply_messages(decision, system)), len(tokens)
    return Experience(adapter, prompt, (), tokens, [1] * size, [1.0] * size, [0.0] * size)
