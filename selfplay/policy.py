"""The model in training: it plays, scores what it played, and writes itself out."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from agents import Decision, Reply
from agents.local.building import ModeAgent, RoleAgent, mode_agent
from agents.local.choosing import ChoosingAgent
from agents.local.model import load_model
from agents.local.packing import Continuation
from agents.local.scoring import Scorer
from agents.local.settings import LocalModel, adapter_name
from games import InputError
from games.specs import validate
from selfplay.experience import Experience
from selfplay.objectives import Scores
from selfplay.recipe import Recipe

Question = tuple[str, str, tuple[str, ...]]
"""A game's rules, a turn's text and its legal moves."""

_AGENT_OPTIONS = {"model", "mode", "system", "max_tokens", "batch_size", "device", "dtype"}
_REMEMBERED_REFERENCES = 20_000
_KL_SAMPLE = {"choose": 16, "reply": 2}


class Policy:
    """An agent. `roles` each get an adapter of their own; without any, one serves all."""

    def __init__(self, recipe: Recipe, roles: Sequence[str] = ()) -> None:
        self.recipe = recipe
        options = recipe.model_dump(include=_AGENT_OPTIONS | {"temperature"}, exclude_none=True)
        settings = validate(LocalModel, options, recipe.model)
        if settings.adapters:
            raise InputError(f"{recipe.model} is a LoRA adapter; merge it with `selfplay export`")
        # Small updates to bfloat16 weights round to nothing, so trained weights stay in float32.
        stored_as = recipe.dtype if recipe.lora_rank else "float32"
        self.model = load_model(settings.model_copy(update={"dtype": stored_as}))
        self.settings = settings.model_copy(update={"roles": tuple(roles)})
        network = self.model.network
        low = {"auto": network.device.type == "cuda", "bfloat16": True}.get(recipe.dtype, False)
        self._autocasts = low and not recipe.lora_rank
        self._adapted = self._add_adapters(len(roles)) if recipe.lora_rank else None
        named = network.named_parameters()
        self.weights = [w for name, w in named if "lora_" in name or not recipe.lora_rank]
        keeps_copy = recipe.kl_weight and not recipe.lora_rank
        self._frozen = Scorer(copy.deepcopy(network), recipe.batch_tokens) if keeps_copy else None
        self._references: dict[Any, Tensor] = {}
        self._agent = (RoleAgent if roles else mode_agent)(self.model, self.settings)
        self._members = (
            self._agent.members.values() if isinstance(self._agent, RoleAgent) else [self._agent]
        )
        for member in self._members:
            member.scorer.pack_tokens = recipe.batch_tokens or member.scorer.pack_tokens
        if recipe.gradient_checkpointing:
            network.activation_checkpointing_enable({"use_reentrant": False})
        if recipe.mode == "reply":
            self.batch_size = recipe.batch_size

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        with self._precision():
            return self._agent.act(decisions)

    def prepare(self, expected: Sequence[Question]) -> None:
        if isinstance(self._agent, ChoosingAgent):
            with self._precision():
                self._agent.prepare(expected)

    def flat_weights(self) -> NDArray[np.float32]:
        """An array, which Ray's object store shares without copying."""
        return torch.cat([weight.detach().flatten().cpu() for weight in self.weights]).numpy()

    @torch.no_grad()
    def update(self, news: tuple[NDArray[np.float32], Sequence[Question]]) -> None:
        """Take over another copy's `flat_weights`, and `prepare` with them."""
        (flat, expected), start = news, 0
        for weight in self.weights:
            weight.copy_(
                torch.tensor(flat[start : (start := start + weight.numel())]).view_as(weight)
            )
        self.weights_changed()
        self.prepare(expected)

    def weights_changed(self) -> None:
        for member in self._members:
            if isinstance(member, ChoosingAgent):
                member.forget()

    def score(self, batch: Sequence[Experience]) -> Iterator[list[tuple[int, Scores]]]:
        """Each piece's position and scores, a micro-batch at a time, with gradients."""
        for role in dict.fromkeys(seen.role for seen in batch):
            agent, positions = self._member(role), defaultdict(list)
            for at, seen in enumerate(batch):
                if seen.role == role:
                    positions[self._item(agent, seen)].append(at)
            references = self._reference(agent.scorer, self._compared(list(positions)))
            with self._checkpointing():
                for pack in self._log_probabilities(agent.scorer, list(positions)):
                    yield [
                        (at, Scores(log_p, entropy, _kl(log_p, references.get(item), item)))
                        for item, (log_p, entropy) in pack.items()
                        for at in positions[item]
                    ]

    def states(
        self, role: str | None, turns: Sequence[tuple[str, tuple[int, ...]]]
    ) -> list[Tensor]:
        """For each (prompt, tokens), the last layer's state before each token."""
        items = [
            Continuation(self.model.prompt_tokens(p, 0), tokens or (0,)) for p, tokens in turns
        ]
        with self._precision():
            states = self._member(role).scorer.reply_states(items)
        return [states[item] for item in items]

    def save(self, folder: Path) -> None:
        """Write an ordinary PEFT or transformers folder, and the prompt settings with it."""
        if self._adapted is None:
            self.model.network.save_pretrained(folder)
            self.model.tokenizer.save_pretrained(folder)
        else:
            self._adapted.save_pretrained(folder, save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)  # An empty model card.
        self.settings.remember(folder)

    def _add_adapters(self, roles: int) -> Any:
        recipe = self.recipe
        lora = peft.LoraConfig(
            r=recipe.lora_rank,
            lora_alpha=recipe.lora_alpha,
            target_modules="all-linear",
            exclude_modules=self._lower_layers(),
            task_type="CAUSAL_LM",
        )
        first, *others = [adapter_name(number) for number in range(roles)] or ["default"]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            adapted = peft.get_peft_model(self.model.network, lora, first)
            for name in others:
                adapted.add_adapter(name, copy.deepcopy(adapted.peft_config[first]))
        return adapted.eval()

    def _lower_layers(self) -> str | None:
        """A pattern for the layers below the adapter, which the backward pass never reaches."""
        depth = self.model.network.config.get_text_config().num_hidden_layers
        lower = range(depth - (self.recipe.lora_layers or depth))
        return rf"\D*\.({'|'.join(map(str, lower))})\..*" if lower else None

    def _member(self, role: str | None) -> ModeAgent:
        return self._agent.member(role or "") if isinstance(self._agent, RoleAgent) else self._agent

    def _item(self, agent: ModeAgent, seen: Experience) -> Any:
        if isinstance(agent, ChoosingAgent):
            return agent.choice(seen.prompt, seen.moves)
        return Continuation(self.model.prompt_tokens(seen.prompt, len(seen.tokens)), seen.tokens)

    def _log_probabilities(
        self, scorer: Scorer, items: list[Any]
    ) -> Iterator[dict[Any, tuple[Tensor, Tensor]]]:
        """With each item's entropy."""
        chooses = self.recipe.mode == "choose"
        packs: Iterator[dict[Any, Tensor]] = (scorer.score if chooses else scorer.reply_logits)(
            items
        )
        while True:
            with self._precision():  # Not round the yield: backward must run outside it.
                pack = next(packs, None)
            if pack is None:
                return
            scored = {}
            for item, found in pack.items():
                every = (
                    found if chooses else (found.float() / self.recipe.temperature).log_softmax(1)
                )
                own = every if chooses else every[range(len(every)), list(item.written)]
                # Over a whole vocabulary, a gradient that no loss uses is dear.
                every = every if self.recipe.entropy_start else every.detach()
                scored[item] = own, -torch.linalg.vecdot(every.exp(), every).sum()
            yield scored

    def _compared(self, items: list[Any]) -> list[Any]:
        """KL takes a second pass through the model. If it is only watched, a sample will do."""
        if self._adapted is None and self._frozen is None:
            return []
        most = _KL_SAMPLE[self.recipe.mode]
        return items if self.recipe.kl_weight else items[:: math.ceil(len(items) / most)]

    @torch.no_grad()
    def _reference(self, scorer: Scorer, items: list[Any]) -> dict[Any, Tensor]:
        """The starting model's log-probabilities. They never change, so they are remembered."""
        if len(self._references) > _REMEMBERED_REFERENCES:
            self._references.clear()
        if new := [item for item in items if item not in self._references]:
            with self._adapted.disable_adapter() if self._adapted else nullcontext():
                for pack in self._log_probabilities(self._frozen or scorer, new):
                    self._references.update({item: log_p for item, (log_p, _) in pack.items()})
        return {item: self._references[item] for item in items}

    def reset_references(self) -> None:
        """A score's last digits depend on its batch. A resumed run starts with none remembered."""
        self._references.clear()

    def _precision(self) -> AbstractContextManager[Any]:
        device = self.model.network.device.type
        return torch.autocast(device, torch.bfloat16, enabled=bool(self._autocasts))

    @contextmanager
    def _checkpointing(self) -> Iterator[None]:
        """Layers recompute only in training mode. Their parts, with any dropout, stay out of it."""
        modules = self.model.network.modules() if self.recipe.gradient_checkpointing else ()
        layers = [module for module in modules if isinstance(module, GradientCheckpointingLayer)]
        try:
            for layer in layers:
                layer.training = True
            yield
        finally:
            for layer in layers:
                layer.training = False


def _kl(log_p: Tensor, reference: Tensor | None, item: Any) -> Tensor | None:
    if reference is None:
        return None
    gap = reference - log_p
    if isinstance(item, Continuation):  # From the sampled tokens: unbiased, and never negative.
        return (gap.clamp(max=20).expm1() - gap).sum()
    return -(log_p.exp() * gap).sum()
