"""Puts the policy to play: in this process, as copies on workers, or through vLLM servers."""

from collections.abc import Sequence

from agents.registry import AgentSpec
from arena.engine.referee import Limits
from arena.engine.runner import IN_FLIGHT_UNSTORED, in_order
from arena.jobs.agent_pool import AgentPool
from arena.jobs.entrants import enter
from arena.records import Fixture, Match
from selfplay.learning.policy import Expected, Policy
from selfplay.learning.policy_copy import PolicyCopy
from selfplay.rollouts.vllm.agent import ServedAgent


class PolicyMatches:
    """Fixtures for the policy under a name. Workers play them with the weights that it has now."""

    def __init__(
        self,
        agent_pool: AgentPool,
        policy: Policy | ServedAgent,
        name: str,
        fixtures: Sequence[Fixture],
        limits: Limits,
        temporary: Sequence[AgentSpec] = (),
        expected: Sequence[Expected] = (),
    ) -> None:
        """`temporary` agents play only these matches. `expected` questions are scored ahead."""
        self._agent_pool, self._fixtures, self._limits = agent_pool, fixtures, limits
        at_once = policy.options.batch_size if isinstance(policy, Policy) else policy.concurrency
        self._in_flight = max(IN_FLIGHT_UNSTORED, at_once)
        self._updates = {}
        if isinstance(policy, ServedAgent):
            self._agents = [enter(policy, name), *temporary]
        elif agent_pool.placement.uses_workers:
            self._agents = [AgentSpec(name, "policy", PolicyCopy.of(policy)), *temporary]
            self._updates[name] = policy.flat_weights(), policy.wording, expected
        else:
            self._agents = [enter(policy, name), *temporary]
            policy.prepare(expected, to_learn=True)

    def play(self, fixtures: Sequence[Fixture] | None = None) -> list[Match]:
        """Its own fixtures; or others, with the same agents and weights."""
        pool, fixtures = self._agent_pool, self._fixtures if fixtures is None else fixtures
        pool.set_temporary(self._agents)
        ended = pool.play(fixtures, self._limits, None, self._in_flight, self._updates)
        return in_order(fixtures, ended)
