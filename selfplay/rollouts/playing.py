"""Plays each step's matches with the policy: how many, where, and how far ahead of learning."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, Protocol

from agents.local.settings import LocalModel
from agents.registry import AgentSpec
from arena.engine.referee import Limits
from arena.engine.runner import IN_FLIGHT_UNSTORED, in_order
from arena.jobs.agent_pool import AgentPool
from arena.jobs.entrants import enter
from arena.records import Fixture, Match, digest
from arena.reports.training_warnings import GAP
from arena.store import Run, RunWriter
from games import Stopped
from selfplay.credit.advantages import advantages_by_match, describe_play
from selfplay.credit.trajectories import POLICY, Batch, ByTurn, policy_turns, with_branches
from selfplay.learning import checkpoints
from selfplay.learning.policy import Expected, Policy
from selfplay.learning.rescoring import Rescorer
from selfplay.losses.segments import Experience
from selfplay.parts import Metrics
from selfplay.rollouts.options import POOL, RolloutOptions
from selfplay.rollouts.policy_copy import PolicyCopy
from selfplay.rollouts.samplers import Deals, Sampler, StepSampling, TurnWeights, pool_weights
from selfplay.rollouts.survey import distinct_prompts

_MOST_VOID = 0.02
_FREQUENT = 2
"""A question that came up so often in one step is scored ahead of the next."""
_NEW_PROMPT_COST = 8
"""Reading a prompt for the first time takes about as long as learning from this many."""
_FASTEST_GROWTH = 1.5


class Publisher(Protocol):
    """Makes agents of weights, whose replies servers write for as long as the context lasts."""

    takes_adapters: bool

    def present_weights(self) -> AbstractContextManager[Any]: ...

    def checkpoint(self, folder: Path) -> AbstractContextManager[Any]: ...


@dataclass(frozen=True, slots=True)
class Played:
    """A step's matches, and what played them."""

    step: int
    matches: list[Match]
    weights: TurnWeights = field(default_factory=dict)
    staleness: int = 0
    """By how many steps the weights that played them are behind."""
    is_served: bool = False

    def correct(self, experience: Experience, rescorer: Rescorer, cap: float) -> Metrics:
        """Make all stand for the learner's own play, if it was not or came without its odds."""
        is_other = self.staleness or self.is_served
        wanted = [s for s in experience.segments if is_other or not s.sampled_from]
        present, metrics = rescorer.log_probabilities(wanted), Metrics()
        if self.staleness:  # The gap would mostly show how far the learner has moved since.
            metrics["staleness"] = self.staleness
        elif self.is_served:
            pairs = (zip(present[s], s.sampled_from, strict=True) for s in wanted)
            gaps = [abs(ours - theirs) for own in pairs for ours, theirs in own]
            turns = [visits for segment in wanted for visits in segment.visits]
            metrics = {GAP: fmean(gaps, turns), f"largest {GAP}": max(gaps)}
        if present:
            experience.reweigh(present, cap)
        return metrics


class Rollouts:
    """The matches of training. Its state is the size of a step, and the frequent questions."""

    def __init__(
        self, recipe: Any, sampler: Sampler, deals: Deals, survey: list[Match], pool: AgentPool
    ) -> None:
        self._options: RolloutOptions = recipe.options(RolloutOptions)
        self._sampler, self._deals, self._agent_pool = sampler, deals, pool
        self._size = StepSize(self._options, survey, reworded=bool(recipe.wordings))
        self._templates = max(1, round(self._size.prompts / (recipe.minibatch_prompts or 1e9)))
        self._frequent: list[Expected] = []
        self._thread = ThreadPoolExecutor(1)
        self._ahead: dict[int, tuple[Future[list[Match]], int]] = {}
        """By step: its matches, and the step at which they began."""
        self.publisher: Publisher | None = None

    def play(self, step: int, policy: Policy, run: Run) -> Played:
        if step in self._ahead:
            playing, begun = self._ahead.pop(step)
            matches = playing.result()
        else:
            matches, begun = self._plan(step, policy, run)(), step
        for later in range(step + 1, step + self._options.max_staleness + 1):
            if self._options.is_checkpoint(later - 1):  # So a continued run meets the same delays.
                break
            if later not in self._ahead:
                self._ahead[later] = self._thread.submit(self._plan(later, policy, run)), step
        policy.use_wording_of(step, self._templates)
        _check_few_are_void(matches, step)
        self._size.observe(matches)
        self._frequent = self._frequent_questions(matches)
        weights = self._sampler.weights(matches)
        self._sampler.observe(matches)
        return Played(step, matches, weights, step - begun, is_served=bool(self.publisher))

    def report(
        self, played: Played, batch: Batch, advantages: Sequence[ByTurn], run: RunWriter
    ) -> Metrics:
        """Store some of a step's matches with their advantages, and describe them all."""
        matches, step = played.matches, played.step
        stored = with_branches(matches[: self._options.stored_matches], matches)
        run.add_matches(stored, step, rated=False)
        run.add_artefact("advantages", step, advantages_by_match(stored, batch, advantages))
        return describe_play(matches, batch, advantages, name_games=len(self._options.games) > 1)

    def state_dict(self) -> dict[str, Any]:
        return {"frequent": self._frequent, **self._size.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._frequent = state["frequent"]
        self._size.state |= {key: own for key, own in state.items() if key != "frequent"}

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _plan(self, step: int, policy: Policy, run: Run) -> Callable[[], list[Match]]:
        """What plays a step's matches, with the weights of this moment."""
        options, rng = self._options, Random(digest(self._options.seed, "rollouts", step))
        served, past, publisher = ExitStack(), [], self.publisher
        policy.use_wording_of(step, self._templates)
        if POOL in options.opponents:  # One a step, since each is a whole model in memory.
            steps = checkpoints.steps(run.folder)
            (earlier,) = rng.choices(steps, pool_weights(options.pool, steps, run.metrics()))
            name, folder = checkpoints.name(earlier), checkpoints.folder(run.folder, earlier)
            if publisher and publisher.takes_adapters:
                past.append(enter(served.enter_context(publisher.checkpoint(folder)), name))
            else:
                shared = {"device", "dtype", "temperature", "top_p", "top_k", "batch_size"}
                settings = policy.settings.model_dump(include=shared)
                past.append(AgentSpec(name, "hf", LocalModel.of_checkpoint(folder, **settings)))
        usual = self._deals.plan(step, past[0].name if past else "")
        sampling = StepSampling(self._sampler, self._deals, usual, self._size.matches, rng)
        player = served.enter_context(publisher.present_weights()) if publisher else policy
        table = seated(self._agent_pool, player, POLICY, sampling.limits, past, self._frequent)

        def play() -> list[Match]:
            with served:
                return sampling.play(table)

        return play

    def _frequent_questions(self, matches: Sequence[Match]) -> list[Expected]:
        rules = {game.spec: game.rules for game in self._deals.games}
        asked = Counter(
            (rules[match.game], turn.observation, turn.legal_moves)
            for match in matches
            for turn in match.turns
            if match.returns and match.seats[turn.seat] == POLICY
        )
        return [question for question, times in asked.items() if times >= _FREQUENT]


def seated(
    pool: AgentPool,
    player: Any,
    name: str,
    limits: Limits,
    temporary: Sequence[AgentSpec] = (),
    expected: Sequence[Expected] = (),
) -> Callable[[Sequence[Fixture]], list[Match]]:
    """What plays fixtures with the policy's present weights: here, on workers or on servers.

    `temporary` agents play only these matches. `expected` questions are scored ahead.
    """
    is_local, updates = isinstance(player, Policy), {}
    in_flight = max(
        IN_FLIGHT_UNSTORED, player.options.batch_size if is_local else player.concurrency
    )
    if is_local and pool.placement.uses_workers:
        entrant = AgentSpec(name, "policy", PolicyCopy.of(player))
        updates[name] = player.flat_weights(), player.wording, expected
    else:
        entrant = enter(player, name)
        if is_local:
            player.prepare(expected, to_learn=True)

    def play(fixtures: Sequence[Fixture]) -> list[Match]:
        pool.set_temporary([entrant, *temporary])
        return in_order(fixtures, pool.play(fixtures, limits, None, in_flight, updates))

    return play


def _check_few_are_void(matches: Sequence[Match], step: int) -> None:
    """What is left would be the short matches, or the other games, and would teach just those."""
    for game, played in Counter(match.game for match in matches).items():
        void = [match for match in matches if match.game == game and match.outcome == "void"]
        if len(void) > _MOST_VOID * played:
            raise Stopped(
                f"in step {step}, {len(void):,} of {played:,} matches of {game} are void, and the "
                f"rest would be no fair sample to learn from. The first: {void[0].reason}"
            )


class StepSize:
    """How many fresh matches the next step plays: `matches_per_step`, or fewer by the last step.

    The model's work grows with a step's distinct prompts, and not with its matches. So a small game
    can afford thousands of matches, and a large one a handful. No clock is read, so the same seed
    gives the same steps on any machine.
    """

    def __init__(
        self, options: RolloutOptions, survey: Sequence[Match], reworded: bool = False
    ) -> None:
        """If prompts are `reworded` at each step, none is cheaper for having been met before."""
        self._options = options
        known, most = distinct_prompts(survey), options.prompts_per_step
        is_small = not most or known <= most
        self._new_prompt_cost = 0 if reworded and is_small else _NEW_PROMPT_COST
        self.prompts = known if is_small else (most or 0) // (1 + _NEW_PROMPT_COST)
        """About how many distinct prompts a step will have."""
        first = len(survey) if most else options.matches_per_step
        self.state: dict[str, Any] = {"matches": float(first), "met": [], "owed": 0}
        if options.turns_per_step:
            length = sum(len(match.turns) for match in survey) / len(survey)
            self._resize(options.turns_per_step / max(1, length))
        else:
            self.observe(survey)
        self.state["met"] = []  # The model has not read them.

    @property
    def matches(self) -> int:
        group = self._options.group_size
        return max(1, int(self.state["matches"] / group)) * group

    def observe(self, matches: Sequence[Match]) -> None:
        if turns := self._options.turns_per_step:
            self._resize(self.matches * self._growth_by_turns(matches, turns))
        elif prompts := self._options.prompts_per_step:
            self._resize(self.matches * self._growth_by_prompts(matches, prompts))

    def _resize(self, matches: float) -> None:
        rounded = matches + self._options.group_size / 2  # To the nearest whole group.
        self.state["matches"] = min(rounded, self._options.matches_per_step)

    def _growth_by_turns(self, matches: Sequence[Match], wanted: int) -> float:
        """Later steps make up for what this one missed, so that a run's total comes out right."""
        played = policy_turns(matches)
        self.state["owed"] += wanted - played
        made_up = max(-wanted / 2, min(self.state["owed"], wanted / 2))
        return (wanted + made_up) / max(1, played)

    def _growth_by_prompts(self, matches: Sequence[Match], wanted: int) -> float:
        asked = [
            (match.game, turn.observation, turn.legal_moves, turn.reply.tokens)
            for match in matches
            for turn in match.turns
        ]
        prompts = {turn[:3] for turn in asked}
        texts = {digest(*turn) for turn in set(asked)}  # Each distinct reply counts as a prompt.
        new = texts.difference(self.state["met"])
        self.state["met"] += sorted(new)
        return min(
            wanted / max(1, len(texts) + self._new_prompt_cost * len(new)),
            self._options.turns_per_prompt * len(prompts) / max(1, len(asked)),
            _FASTEST_GROWTH,
        )
