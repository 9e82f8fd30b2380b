"""Scores what was played under the policy's present weights, and beside the starting model."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from agents.local.building import ModeAgent
from agents.local.choosing import ChoosingAgent
from agents.local.packing import Continuation
from agents.local.scoring import Scorer
from selfplay.experience import Experience
from selfplay.objectives import Scores
from selfplay.policy import Policy

_REMEMBERED_REFERENCES = 20_000
_KL_SAMPLE = {"choose": 16, "reply": 2}


class Rescorer:
    """Make it before any weight changes: with no adapter to switch off, it keeps a copy."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._recipe = policy, policy.recipe
        recipe, network = policy.recipe, policy.model.network
        keeps_copy = recipe.kl_weight and not recipe.lora_rank
        self._frozen = Scorer(copy.deepcopy(network), recipe.batch_tokens) if keeps_copy else None
        self._references: dict[Any, Tensor] = {}
        if recipe.gradient_checkpointing:
            network.activation_checkpointing_enable({"use_reentrant": False})

    def score(
        self, batch: Sequence[Experience], watch_kl: bool = False
    ) -> Iterator[list[tuple[int, Scores]]]:
        """Each piece's position and scores, a micro-batch at a time, with gradients.

        KL from the starting model takes a second pass. If it is only watched, a sample will do.
        """
        for role in dict.fromkeys(seen.role for seen in batch):
            agent, positions = self._policy.member(role), defaultdict(list)
            for at, seen in enumerate(batch):
                if seen.role == role:
                    positions[self._item(agent, seen)].append(at)
            references = self._reference(agent.scorer, self._compared(list(positions), watch_kl))
            with self._checkpointing():
                for pack in self._log_probabilities(agent.scorer, list(positions)):
                    yield [
                        (at, _scores(batch[at], log_p, entropy, references.get(item)))
                        for item, (log_p, entropy) in pack.items()
                        for at in positions[item]
                    ]

    @torch.no_grad()
    def log_probabilities(self, batch: Sequence[Experience]) -> list[list[float]]:
        found = {at: s.log_p.tolist() for scored in self.score(batch) for at, s in scored}
        return [found[at] for at in range(len(batch))]

    def _item(self, agent: ModeAgent, seen: Experience) -> Any:
        if isinstance(agent, ChoosingAgent):
            return agent.choice(seen.prompt, seen.moves)
        return Continuation(
            self._policy.model.prompt_tokens(seen.prompt, len(seen.tokens)), seen.tokens
        )

    def _log_probabilities(
        self, scorer: Scorer, items: list[Any]
    ) -> Iterator[dict[Any, tuple[Tensor, Tensor]]]:
        """With each item's entropy."""
        recipe = self._recipe
        packs: Iterator[dict[Any, Any]] = (
            scorer.score(items)
            if recipe.mode == "choose"
            else scorer.score_replies(items, recipe.temperature, recipe.entropy_has_gradient)
        )
        while True:
            with self._policy.precision():  # Not round the yield: backward must run outside it.
                pack = next(packs, None)
            if pack is None:
                return
            if recipe.mode == "choose":
                yield {i: (log_p, -(log_p.exp() @ log_p)) for i, log_p in pack.items()}
            else:
                yield {i: (log_p, entropies.sum()) for i, (log_p, entropies) in pack.items()}

    def _compared(self, items: list[Any], watch_kl: bool) -> list[Any]:
        if self._recipe.kl_weight:
            return items
        if not watch_kl or self._policy.adapted is None:
            return []
        return items[:: math.ceil(len(items) / _KL_SAMPLE[self._recipe.mode])]

    @torch.no_grad()
    def _reference(self, scorer: Scorer, items: list[Any]) -> dict[Any, Tensor]:
        """The starting model's log-probabilities. They never change, so they are remembered."""
        if len(self._references) > _REMEMBERED_REFERENCES:
            self._references.clear()
        if new := [item for item in items if item not in self._references]:
            with self._policy.adapted.disable_adapter() if self._policy.adapted else nullcontext():
                for pack in self._log_probabilities(self._frozen or scorer, new):
                    self._references.update({item: log_p for item, (log_p, _) in pack.items()})
        return {item: self._references[item] for item in items}

    def reset_references(self) -> None:
        """A score's last digits depend on its batch. A resumed run starts with none remembered."""
        self._references.clear()

    @contextmanager
    def _checkpointing(self) -> Iterator[None]:
        """Layers recompute only in training mode. Their parts, with any dropout, stay out of it."""
        modules = (
            self._policy.model.network.modules() if self._recipe.gradient_checkpointing else ()
        )
        layers = [module for module in modules if isinstance(module, GradientCheckpointingLayer)]
        try:
            for layer in layers:
                layer.training = True
            yield
        finally:
            for layer in layers:
                layer.training = False


def _scores(seen: Experience, log_p: Tensor, entropy: Tensor, start: Tensor | None) -> Scores:
    anchored = None if seen.anchored is None else log_p.new_tensor(seen.anchored)
    return Scores(log_p, entropy, _kl(seen, log_p, start), _kl(seen, log_p, anchored))


def _kl(seen: Experience, log_p: Tensor, reference: Tensor | None) -> Tensor | None:
    if reference is None:
        return None
    gap = reference - log_p
    if seen.tokens:  # From the sampled tokens: unbiased, and never negative.
        return (gap.clamp(max=20).expm1() - gap).sum()
    return -(log_p.exp() * gap).sum()
