"""Plays each step's matches: the fixtures that the sampler makes of fresh deals."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

from agents.local.settings import LocalModel
from agents.prompts.wordings import Wording
from agents.registry import AgentSpec
from arena.jobs.agent_pool import AgentPool
from arena.jobs.entrants import enter
from arena.records import Match, digest
from arena.store import Run
from games import Stopped
from selfplay.estimators.trajectories import POLICY
from selfplay.learning import checkpoints
from selfplay.learning.policy import Expected, Policy
from selfplay.rollouts.deals import Deals, pool_weights
from selfplay.rollouts.options import POOL, RolloutOptions
from selfplay.rollouts.overlap import PlayAhead, Playing
from selfplay.rollouts.policy_matches import PolicyMatches
from selfplay.rollouts.samplers import Sampler
from selfplay.rollouts.sampling import StepSampling
from selfplay.rollouts.step_size import StepSize

if TYPE_CHECKING:
    from selfplay.rollouts.vllm.publishing import Publisher

_MOST_VOID = 0.02
_FREQUENT = 2
"""A question that came up so often in one step is scored ahead of the next."""


class Rollouts:
    """The matches of training. Its state is the size of a step, and the frequent questions."""

    def __init__(
        self,
        options: RolloutOptions,
        sampler: Sampler,
        deals: Deals,
        size: StepSize,
        agent_pool: AgentPool,
        wording: Callable[[int], Wording | None],
    ) -> None:
        self._wording = wording
        self._options, self._sampler, self._deals = options, sampler, deals
        self._size, self._agent_pool = size, agent_pool
        self._play_ahead = PlayAhead(options)
        self._frequent: list[Expected] = []

    def play(
        self, step: int, policy: Policy, run: Run, publisher: "Publisher | None" = None
    ) -> tuple[list[Match], int]:
        """A step's matches, and by how many steps the weights that played them are behind.

        With a `publisher`, its servers write the policy's replies.
        """
        plan = partial(self._plan, policy, run, publisher)
        matches, staleness = self._play_ahead.matches(step, plan)
        policy.use(self._wording(step))  # Later steps may have begun under theirs.
        _check_few_are_void(matches, step)
        self._size.observe(matches)
        self._frequent = self._frequent_questions(matches)
        return matches, staleness

    def state_dict(self) -> dict[str, Any]:
        return {"frequent": self._frequent, **self._size.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = self.state_dict() | state
        self._frequent = state["frequent"]
        self._size.load_state_dict(state)

    def close(self) -> None:
        self._play_ahead.close()

    def _plan(self, policy: Policy, run: Run, publisher: "Publisher | None", step: int) -> Playing:
        options, rng = self._options, Random(digest(self._options.seed, "rollouts", step))
        served, past = ExitStack(), []
        policy.use(self._wording(step))
        if POOL in options.opponents:
            past_step = self._past_step(run, rng)
            name, folder = checkpoints.name(past_step), checkpoints.folder(run.folder, past_step)
            if publisher and publisher.takes_adapters:
                past.append(enter(served.enter_context(publisher.checkpoint(folder)), name))
            else:
                past.append(AgentSpec(name, "hf", _local_checkpoint(policy, folder)))
        usual = self._deals.plan(step, past[0].name if past else "")
        sampling = StepSampling(self._sampler, self._deals, usual, self._size.matches, rng)
        player = served.enter_context(publisher.present_weights()) if publisher else policy
        matches = PolicyMatches(
            self._agent_pool,
            player,
            POLICY,
            sampling.fixtures,
            sampling.limits,
            past,
            self._frequent,
        )

        def play() -> list[Match]:
            with served:
                return sampling.play(matches.play)

        return play

    def _past_step(self, run: Run, rng: Random) -> int:
        """One past checkpoint a step, since each is a whole model in memory."""
        steps = checkpoints.steps(run.folder)
        (step,) = rng.choices(steps, pool_weights(self._options.pool, steps, run.metrics()))
        return step

    def _frequent_questions(self, matches: Sequence[Match]) -> list[Expected]:
        rules = {game.spec: game.rules for game in self._deals.games}
        asked = Counter(
            (rules[match.game], turn.observation, turn.legal_moves)
            for match in matches
            for turn in match.turns
            if match.returns and match.seats[turn.seat] == POLICY
        )
        return [question for question, times in asked.items() if times >= _FREQUENT]


def _check_few_are_void(matches: Sequence[Match], step: int) -> None:
    """What is left would be the short matches, or the other games, and would teach just those."""
    for game, played in Counter(match.game for match in matches).items():
        void = [match for match in matches if match.game == game and match.outcome == "void"]
        if len(void) > _MOST_VOID * played:
            raise Stopped(
                f"in step {step}, {len(void):,} of {played:,} matches of {game} are void, and the "
                f"rest would be no fair sample to learn from. The first: {void[0].reason}"
            )


def _local_checkpoint(policy: Policy, folder: Path) -> LocalModel:
    shared = {"device", "dtype", "temperature", "top_p", "top_k", "batch_size"}
    return LocalModel.of_checkpoint(folder, **policy.settings.model_dump(include=shared))
