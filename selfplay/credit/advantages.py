"""From a step's matches to each turn's advantage. Training and the audit share it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field

from arena.records import Match, Turn
from games import Stopped
from games.specs import Options
from selfplay.credit.estimators import Estimates, Estimator, StateReader, pooled
from selfplay.credit.rewards import Reward, add_rewards
from selfplay.credit.trajectories import (
    POLICY,
    Batch,
    ByTurn,
    Trajectory,
    policy_turns,
    trajectories,
)
from selfplay.parts import WITH_ADVANTAGES, Needs

_LEAST_RANGE = 0.1
"""A group whose surprisals lie closer together is left alone, or rounding would be magnified."""


_IS_SCALED = Needs(
    "advantages or weigh_pairs, with neither normalise_by_game nor whiten_advantages",
    lambda recipe: (
        (WITH_ADVANTAGES.is_met(recipe) or recipe.weigh_pairs)
        and not (recipe.normalise_by_game or recipe.whiten_advantages)
    ),
)


def assign_credit(
    matches: Sequence[Match],
    weights: Mapping[str, Sequence[float]],
    rewards: Sequence[Reward],
    estimator: Estimator,
    policy: StateReader,
) -> tuple[Batch, list[ByTurn]]:
    """The policy's trajectories, and their advantages. `weights` are the sampler's."""
    batch = trajectories(matches)
    for played in batch:
        if any(len(turn.attempts) > 1 for turn in played.turns):
            _split_retries(played)
        if weights and (own := weights.get(played.recorded_match.id)) is not None:
            if len(own) != len(played.recorded_match.turns) or not all(w > 0 for w in own):
                raise Stopped("a sampler's weights must be above 0, one for each turn of a match")
            played.weights = [own[number] for number in played.turn_numbers]
    if rewards:
        add_rewards(batch, rewards, policy)
    return batch, by_turn(batch, estimator.estimate(batch, policy))


def _split_retries(played: Trajectory) -> None:
    """Make each refused reply a turn of its own, since the policy sampled that as well."""
    turns = []
    for turn in played.turns:
        for count in range(1, len(turn.attempts)):
            attempts = turn.attempts[:count]
            turns.append(replace(turn, attempts=attempts, move=None, message=None, reward=0.0))
        turns.append(turn)
    played.turns, played.rewards = turns, [turn.reward for turn in turns]


class AdvantageOptions(Options):
    """What is done to advantages, whichever estimator gave them."""

    keep_groups: float = Field(1.0, gt=0, le=1)
    normalise_by_game: Annotated[bool, WITH_ADVANTAGES] = False
    whiten_advantages: Annotated[bool, WITH_ADVANTAGES] = False
    scale_returns: Annotated[bool, _IS_SCALED] = False
    reward_scale: Annotated[float, WITH_ADVANTAGES] = Field(1.0, gt=0)
    surprisal_scaling: Annotated[float, WITH_ADVANTAGES] = Field(0.0, ge=0, le=10)
    turn_stages: int = Field(1, ge=1, le=100)

    def conflict_with(self, recipe: Any) -> str | None:
        """As `Part.conflict_with`."""
        sampler = recipe.sampler_class()
        if self.surprisal_scaling and recipe.group_size == 1:
            return "surprisal_scaling compares the replies of a group, so group_size must exceed 1"
        if self.keep_groups < 1 and sampler.grows_trees:
            return f"keep_groups would drop the branches of {recipe.sampler}, which have no group"
        if self.turn_stages == 1:
            return None
        if recipe.objective not in ("reinforce", "ppo"):
            return "turn_stages weights a policy gradient, so it needs objective reinforce or ppo"
        if sampler.makes_branches:
            return f"turn_stages follows a seat through a whole match, which {recipe.sampler} cuts"
        if recipe.max_staleness or recipe.rollout_url:
            return (
                "turn_stages needs the probabilities that the learner's own weights played with, "
                "so it takes neither max_staleness nor a rollout_url"
            )
        return None

    def filter_and_normalise(
        self, batch: Batch, advantages: list[ByTurn]
    ) -> tuple[Batch, list[ByTurn]]:
        if self.keep_groups < 1:
            kept = most_varied(batch, self.keep_groups)
            batch, advantages = [batch[at] for at in kept], [advantages[at] for at in kept]
        if self.normalise_by_game:
            advantages = normalise_by_game(batch, advantages)
        if self.whiten_advantages:
            advantages = whiten_over_tokens(batch, advantages)
        if self.surprisal_scaling:
            factors = surprisal_factors(batch, self.surprisal_scaling)
            advantages = [scaled(*pair) for pair in zip(advantages, factors, strict=True)]
        return batch, advantages

    def scale(self, deviation: float) -> float:
        """The factor on the advantages of a game whose returns have this deviation."""
        divides = self.scale_returns and not (self.normalise_by_game or self.whiten_advantages)
        return self.reward_scale / deviation if divides else self.reward_scale


def by_turn(batch: Batch, estimates: Estimates) -> list[ByTurn]:
    try:
        return [_by_turn(own, len(p.rewards)) for p, own in zip(batch, estimates, strict=True)]
    except (TypeError, ValueError) as error:
        raise Stopped(
            f"an estimator must return a number, or one for each turn, for each trajectory: {error}"
        ) from error


def scaled(advantages: ByTurn, factors: Sequence[float]) -> ByTurn:
    pairs = zip(advantages, factors, strict=True)
    return [[factor * value for value in turn] for turn, factor in pairs]


def normalise_by_game(batch: Batch, advantages: Sequence[ByTurn]) -> list[ByTurn]:
    """Z-scores within each game, so that a game's stakes do not decide its share of the update."""
    flat = [[value for turn in own for value in turn] for own in advantages]
    normalised = []
    for own, game in zip(advantages, pooled([played.game for played in batch], flat), strict=True):
        deviation = math.sqrt(game.squares / max(1, game.count)) + 1e-6
        normalised.append([[(value - game.mean) / deviation for value in turn] for turn in own])
    return normalised


def whiten_over_tokens(batch: Batch, advantages: Sequence[ByTurn]) -> list[ByTurn]:
    """Z-scores over all tokens of a step. A move that was chosen counts as one token."""
    counted = [
        (value, len(turn.reply.tokens or [0]) / len(values))
        for played, own in zip(batch, advantages, strict=True)
        for turn, values in zip(played.turns, own, strict=True)
        for value in values
    ]
    tokens = sum(count for _, count in counted) or 1
    mean = sum(count * value for value, count in counted) / tokens
    variance = sum(count * (value - mean) ** 2 for value, count in counted) / tokens
    deviation = math.sqrt(variance) + 1e-6
    return [[[(value - mean) / deviation for value in turn] for turn in own] for own in advantages]


def most_varied(batch: Batch, share: float) -> list[int]:
    """The positions of the trajectories in each game's groups whose returns vary most."""
    groups = [played.group for played in batch]
    spreads = dict(zip(groups, pooled(groups, [[p.payoff] for p in batch]), strict=True))
    ranked, kept = sorted(spreads, key=lambda group: -spreads[group].deviation), set[object]()
    for game in {played.game for played in batch}:
        own = [group for group in ranked if group[0] == game]
        kept |= set(own[: max(1, int(share * len(own)))])
    return [at for at, group in enumerate(groups) if group in kept]


def _by_turn(own: Any, turns: int) -> ByTurn:
    if isinstance(own, float | Real):
        return [[float(own)]] * turns
    if len(own) != turns:
        raise ValueError(f"got {len(own)} for {turns} turns")
    return [
        [float(turn)] if isinstance(turn, float | Real) else list(map(float, turn)) for turn in own
    ]


def surprisal(turn: Turn) -> float:
    """Minus the mean log-probability of a reply's tokens. A chosen move counts as one token."""
    reply = turn.reply
    logarithms = list(reply.log_probabilities or ())
    if reply.probabilities and (chance := reply.probabilities.get(turn.move or "")):
        logarithms.append(math.log(chance))
    return -fmean(logarithms or [0.0])


def surprisal_factors(batch: Batch, strength: float) -> list[list[float]]:
    """A factor for each turn, which is the lower the more surprising its reply was in its group.

    A group's factors have a mean of 1, and its highest is `exp(strength)` times its lowest.
    """
    surprisals = [list(map(surprisal, played.turns)) for played in batch]
    by_group: dict[object, list[float]] = defaultdict(list)
    groups = [played.group for played in batch]
    for group, own in zip(groups, surprisals, strict=True):
        by_group[group] += own
    factors = []
    for group, own in zip(groups, surprisals, strict=True):
        low, high = min(by_group[group], default=0.0), max(by_group[group], default=0.0)
        slope = strength / (high - low) if high - low >= _LEAST_RANGE else 0.0
        factors.append([math.exp(-slope * (value - low)) for value in own])
    pairs = zip(factors, pooled(groups, factors), strict=True)
    return [[factor / group.mean for factor in own] for own, group in pairs]


def describe_play(
    matches: Sequence[Match], batch: Batch, advantages: Sequence[ByTurn], name_games: bool
) -> dict[str, float]:
    """Returns are the game's own, without shaping."""
    samples = defaultdict(list)

    def label(game: str, role: str) -> str:
        return f"{game} {role}" if name_games else role

    for match in matches:
        samples["void rate"].append(float(match.outcome == "void"))
        for seat, payoff in enumerate(match.returns):
            if match.seats[seat] == POLICY:
                samples[f"return/{label(match.game, match.roles[seat])}"].append(payoff)
    for played, by_turn in zip(batch, advantages, strict=True):
        samples[f"advantage/{label(played.game, played.role)}"] += [own[0] for own in by_turn]
        for turn in played.turns:
            if turn.reply.tokens:
                samples["reply length"].append(len(turn.reply.tokens))
                samples["invalid rate"].append(not turn.played)
    means = {name: fmean(values) for name, values in samples.items() if values}
    return means | {"matches": len(matches), "turns": policy_turns(matches)}


def advantages_by_match(
    matches: Sequence[Match], batch: Batch, advantages: Sequence[ByTurn]
) -> dict[str, list[float | None]]:
    """Each turn's advantage, as a mean over its tokens; None for a turn that is not the model's."""
    wanted = {id(turn) for match in matches for turn in match.turns}
    found = {
        id(turn): fmean(own)
        for played, by_turn in zip(batch, advantages, strict=True)
        for turn, own in zip(played.turns, by_turn, strict=True)
        if id(turn) in wanted
    }
    return {match.id: [found.get(id(turn)) for turn in match.turns] for match in matches}
