"""Puts the policy to play: in this process, or as copies on workers that get its weights."""

from collections.abc import Sequence
from typing import Self
from weakref import WeakValueDictionary

from agents.registry import AgentSpec
from agents.settings import AgentSettings
from arena.engine.referee import Limits
from arena.engine.runner import IN_FLIGHT_UNSTORED, in_order
from arena.jobs.agent_pool import AgentPool
from arena.jobs.entrants import enter
from arena.records import Fixture, Match, digest
from selfplay.policy import Expected, Policy
from selfplay.recipe import Recipe

_built: WeakValueDictionary[str, Policy] = WeakValueDictionary()


class PolicyCopy(AgentSettings):
    """A worker builds it once, whether it plays as the learner or as a checkpoint."""

    recipe: Recipe
    roles: tuple[str, ...]
    model_files: list[str]

    @classmethod
    def of(cls, policy: Policy, **changes: object) -> Self:
        settings = policy.settings
        recipe = policy.recipe.model_copy(update={"model": settings.model, **changes})
        return cls(recipe=recipe, roles=settings.roles, model_files=settings.files())

    def files(self) -> list[str]:
        return self.model_files

    def build(self) -> Policy:
        key = digest(self.recipe, self.roles)
        policy = _built[key] = _built.get(key) or Policy(self.recipe, self.roles)
        return policy


class Lineup:
    """The policy with its weights as they are now, and the matches that it is to play."""

    def __init__(
        self,
        policy: Policy,
        name: str,
        fixtures: Sequence[Fixture],
        limits: Limits,
        temporary: Sequence[AgentSpec] = (),
        expected: Sequence[Expected] = (),
    ) -> None:
        """`temporary` agents play only these matches. `expected` questions are scored ahead."""
        self._fixtures, self._limits, self._updates = fixtures, limits, {}
        self._in_flight = max(IN_FLIGHT_UNSTORED, policy.recipe.batch_size)
        if policy.recipe.uses_workers:
            self._agents = [AgentSpec(name, "policy", PolicyCopy.of(policy)), *temporary]
            self._updates[name] = policy.flat_weights(), expected
        else:
            self._agents = [enter(policy, name), *temporary]
            policy.prepare(expected)

    def play(self, agent_pool: AgentPool) -> list[Match]:
        agent_pool.set_temporary(self._agents)
        ended = agent_pool.play(self._fixtures, self._limits, None, self._in_flight, self._updates)
        return in_order(self._fixtures, ended)
