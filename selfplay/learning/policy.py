"""The model in training: it plays, takes new weights, and writes itself out."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import peft
import torch
from numpy.typing import NDArray

from agents import Decision, Reply
from agents.local.building import ModeAgent, RoleAgent, mode_agent
from agents.local.choosing import ChoosingAgent
from agents.local.loading import load_model
from agents.local.model import LanguageModel
from agents.local.options import ADAPTER_FILE
from agents.local.packing import Choice, Tokens
from agents.local.processor_files import copy_processor
from agents.local.reply_stream import ReplyStream
from agents.local.replying import ReplyingAgent
from agents.local.settings import LocalModel
from agents.prompts.wordings import Wording, training_wording
from games import InputError
from selfplay.learning.adapters import add_adapters, continue_adapters
from selfplay.learning.options import PolicyOptions, agent_settings
from selfplay.losses.penalties import WHOLE_EVERY

Expected = tuple[str, str, tuple[str, ...]]
"""A game's rules, a turn's text and its legal moves."""


class Policy:
    """The agent whose weights are trained. `roles` each get an adapter; without any, one serves."""

    def __init__(self, options: PolicyOptions, roles: Sequence[str] = ()) -> None:
        self.options = options
        self.source = agent_settings(options)
        """The model that training starts from: a whole one, or one with adapters."""
        self.settings = self.source.model_copy(update={"roles": tuple(roles)})
        self.model = self._load()
        network = self.model.network
        low = {"auto": network.device.type == "cuda", "bfloat16": True}.get(options.dtype, False)
        self.has_mixed_precision = low and not options.lora_rank
        """Whether its weights are float32, while it computes in bfloat16."""
        self.adapted: Any = None
        """The peft model round the network, unless all weights are trained."""
        self._invocation: Tokens = ()
        if options.lora_rank:
            self._adapt(roles)
        self.is_fitted = options.whitens or bool(self._invocation) or self.source.is_fitted
        """Whether it is a table of its prompts, which no other prompt or precision would suit."""
        named = network.named_parameters()
        self.weights = [w for name, w in named if "lora_" in name or not options.lora_rank]
        self.wording: Wording | None = None
        """That of its prompts at present. With None they are as its settings say."""
        self._agent = self._agent_for(self.settings)
        self.model.scorer.pack_tokens = options.batch_tokens or self.model.scorer.pack_tokens
        if options.mode != "choose":
            self.batch_size = options.batch_size

    def use(self, wording: Wording | None) -> None:
        """Play and learn under this wording from now on."""
        if wording != self.wording:
            self.weights_changed()  # The old agent leaves nothing behind in the scorer.
            settings = wording.applied_to(self.settings) if wording else self.settings
            self.wording, self._agent = wording, self._agent_for(settings)

    def use_wording_of(self, step: int, templates: int = 1) -> None:
        """Take a step's wording, with so many templates. A conversation keeps to one."""
        if count := self.options.wordings:
            templates = templates if self.options.history == "none" else 1
            number = (step - 1) % math.ceil(count / templates)
            self.use(training_wording(number, self.options.seed, templates))

    def _agent_for(self, settings: LocalModel) -> ModeAgent | RoleAgent:
        return (RoleAgent if settings.roles else mode_agent)(self.model, settings)

    def _load(self) -> LanguageModel:
        source = self.source
        if self.options.lora_rank:
            return load_model(source, with_adapters=False)
        if source.invocation or source.roles:
            raise InputError(
                f"the adapters of {self.options.model} cannot be merged, so they need a lora_rank"
            )
        # Small updates to bfloat16 weights round to nothing, so trained weights stay in float32.
        model = load_model(source.model_copy(update={"dtype": "float32"}))
        model.network.requires_grad_()
        return model

    def _adapt(self, roles: Sequence[str]) -> None:
        options, network = self.options, self.model.network
        if self.source.adapters:
            self.adapted = continue_adapters(network, self.source, roles)
            self._invocation = self.source.invocation
        else:
            self.adapted = add_adapters(network, options, len(roles))
            self._invocation = self._invocation_tokens() if options.adapter == "answer" else ()
        if self._invocation or options.prompt_cache_mb:
            self.model.use_prompt_cache(self._invocation, self.source.prompt_cache_mb)

    @property
    def runs_on(self) -> str:
        with self.precision():
            return self._agent.runs_on

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        with self.precision():
            return self._agent.act(decisions)

    def reply_stream(self) -> ReplyStream | None:
        return (
            self._agent.reply_stream(self.precision)
            if isinstance(self._agent, ReplyingAgent)
            else None
        )

    def prepare(self, expected: Sequence[Expected], to_learn: bool = False) -> None:
        """Score some questions ahead of play. With `to_learn`, that pass may serve learning too."""
        is_light = self.model.cache and not self.options.gradient_checkpointing
        if isinstance(self._agent, ChoosingAgent):
            with self.precision():
                self._agent.prepare(expected, self.as_learned if to_learn and is_light else None)

    def as_learned(self, choice: Choice) -> Choice:
        """Reading moves whole is dear, so the loss for illegal text takes a sample of choices."""
        # Of numbers, a hash is not salted.
        is_drawn = self.options.legal_weight and hash(choice.prompt) % WHOLE_EVERY == 0
        return replace(choice, whole=True) if is_drawn else choice

    def flat_weights(self) -> NDArray[np.float32]:
        """An array, which Ray's object store shares without copying."""
        return torch.cat([weight.detach().flatten().cpu() for weight in self.weights]).numpy()

    @torch.no_grad()
    def update(self, news: tuple[NDArray[np.float32], Wording | None, Sequence[Expected]]) -> None:
        """Take over another copy's `flat_weights` and wording, and `prepare` with them."""
        (flat, wording, expected), start = news, 0
        for weight in self.weights:
            weight.copy_(torch.tensor(flat[start : start + weight.numel()]).view_as(weight))
            start += weight.numel()
        self.weights_changed()
        self.use(wording)
        self.prepare(expected)

    def weights_changed(self) -> None:
        """Call this after any change to the weights: it drops what was computed with the old."""
        agent = self._agent
        for member in agent.members.values() if isinstance(agent, RoleAgent) else [agent]:
            member.forget()

    def adapter_for(self, role: str) -> str | None:
        return role if self.settings.roles else None

    def save(self, folder: Path) -> None:
        """Write an ordinary PEFT or transformers folder, and the prompt settings with it."""
        if self.adapted is None:
            self.model.network.save_pretrained(folder)
            copy_processor(self.model.network, folder)
        else:
            # peft's own model card is empty, and takes longer to write than a small adapter.
            with patch.object(self.adapted, "create_or_update_model_card"):
                self.adapted.save_pretrained(folder, save_embedding_layers=False)
            for file in folder.rglob(ADAPTER_FILE) if self._invocation else ():
                # The prompt cache decides here where the adapter acts. Elsewhere peft must.
                config = peft.PeftConfig.from_pretrained(file.parent)
                config.alora_invocation_tokens = list(self._invocation)
                config.save_pretrained(file.parent)
        self.model.tokenizer.save_pretrained(folder)
        self.settings.remember(folder, with_dtype=self.is_fitted)

    def _invocation_tokens(self) -> Tokens:
        """As few of the prompt's last tokens as will not come up again in an answer."""
        chooses = self.options.mode == "choose"
        ending = self.model.prompt_ending(2, self.options.system, at_answer=chooses)
        ends_line = "\n" in self.model.tokenizer.decode(ending[-1])
        return ending[-1:] if chooses and ends_line else ending

    def member(self, role: str | None) -> ModeAgent:
        return self._agent.member(role or "") if isinstance(self._agent, RoleAgent) else self._agent

    def precision(self, keep_casts: bool = True) -> AbstractContextManager[Any]:
        """Keeping the weights' bfloat16 casts takes memory, and pays only over several passes."""
        device, mixed = self.model.network.device.type, self.has_mixed_precision
        return torch.autocast(device, torch.bfloat16, enabled=mixed, cache_enabled=keep_casts)
