"""What another process needs to build its own copy of the policy."""

from typing import Self
from weakref import WeakValueDictionary

from agents.settings import AgentSettings
from arena.records import digest
from selfplay.learning.options import PolicyOptions, agent_settings
from selfplay.learning.policy import Policy

_built: WeakValueDictionary[str, Policy] = WeakValueDictionary()


class PolicyCopy(AgentSettings):
    """A policy's settings. A process builds it once, under however many names it plays."""

    options: PolicyOptions
    roles: tuple[str, ...]
    model_files: list[str]

    @classmethod
    def of(cls, policy: Policy) -> Self:
        source = policy.source.for_another_process()
        options = policy.options.model_copy(update={"model": source.model, "device": source.device})
        return cls(options=options, roles=policy.settings.roles, model_files=policy.source.files())

    @property
    def may_use_gpu(self) -> bool:
        return agent_settings(self.options).may_use_gpu

    def files(self) -> list[str]:
        return self.model_files

    def build(self) -> Policy:
        key = digest(self.options, self.roles)
        policy = _built[key] = _built.get(key) or Policy(self.options, self.roles)
        return policy
