"""Builds the agent for a local model: by its mode, and with any adapters for its roles."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from agents.local.choosing import ChoosingAgent
from agents.local.loading import load_model
from agents.local.model import LanguageModel
from agents.local.options import LocalOptions, adapter_name
from agents.local.reasoning import ReasoningAgent
from agents.local.replying import ReplyingAgent
from agents.local.vision import VisionAgent, VisionModel
from agents.settings import FINGERPRINT
from agents.types import Decision, Reply
from games.errors import unknown

ModeAgent = ChoosingAgent | ReplyingAgent | ReasoningAgent

_MODES: dict[str, type[ModeAgent]] = {
    "choose": ChoosingAgent,
    "reply": ReplyingAgent,
    "reason": ReasoningAgent,
}

_in_use: WeakValueDictionary[tuple[object, ...], LanguageModel] = WeakValueDictionary()


def build_agent(settings: LocalOptions) -> "ModeAgent | RoleAgent | VisionAgent":
    """The agent. Those that differ only in prompt, mode or sampling share their weights."""
    loading = settings.device, settings.dtype, settings.chat_template, settings.roles
    files = [settings.identity().get(key) for key in ("model", FINGERPRINT)]
    key = (settings.model, str(files), bool(settings.images), *loading)
    loaded = _in_use[key] = _in_use.get(key) or load_model(settings)
    model = loaded.with_template_args(settings.template_args)
    if isinstance(model, VisionModel):
        return VisionAgent(model, mode_agent(model, settings))
    return RoleAgent(model, settings) if settings.roles else mode_agent(model, settings)


def mode_agent(model: LanguageModel, settings: LocalOptions) -> ModeAgent:
    model.template.check(settings.system_prompt)
    return _MODES[settings.mode](model, settings)


class RoleAgent:
    """An agent with one network, which switches to the adapter of each decision's role."""

    stateless = True

    def __init__(self, model: LanguageModel, settings: LocalOptions) -> None:
        self.settings = settings
        self.members = {role: mode_agent(model, settings) for role in settings.roles}
        self._layers = [layer for layer in model.network.modules() if hasattr(layer, "lora_A")]
        if not settings.chooses:
            self.batch_size = settings.batch_size

    @property
    def runs_on(self) -> str:
        return next(iter(self.members.values())).runs_on

    def member(self, role: str) -> ModeAgent:
        """The role's agent, with its adapter switched on."""
        if role not in self.members:
            raise unknown("role for this checkpoint", role, self.members)
        for layer in self._layers:
            layer.set_adapter(adapter_name(list(self.members).index(role)))
        return self.members[role]

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        for role in dict.fromkeys(decision.role for decision in decisions):
            own = {at: decision for at, decision in enumerate(decisions) if decision.role == role}
            replies.update(zip(own, self.member(role).act(list(own.values())), strict=True))
        return [replies[at] for at in range(len(decisions))]
