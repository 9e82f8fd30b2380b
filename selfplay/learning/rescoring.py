"""Scores segments under the weights that the policy has now."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
from transformers.modeling_layers import GradientCheckpointingLayer

from agents.local.building import ModeAgent
from agents.local.choosing import ChoosingAgent
from agents.local.packing import Choice, Continuation
from agents.local.reasoning import ReasoningAgent
from agents.local.scoring import MoveScores
from selfplay.learning.policy import Policy
from selfplay.losses.segments import Scored, Segment

Item = Choice | Continuation


def as_item(agent: ModeAgent, segment: Segment) -> Item:
    """A segment in the agent's tokens. Nothing else knows how the modes differ in this."""
    if isinstance(agent, ChoosingAgent):
        return agent.choice(segment.prompt, segment.entries)
    if isinstance(agent, ReasoningAgent) and segment.thought:
        return agent.choice(segment.prompt, segment.entries, segment.thought)
    prompt = agent.model.prompt_tokens(segment.prompt, len(segment.entries))
    return Continuation(prompt, segment.entries)


def scored_packs(
    agent: ModeAgent, items: Collection[Item], temperature: float, entropy_gradient: bool = False
) -> Iterator[dict[Any, Any]]:
    """A pack at a time. An item's scores are a pair, which begins with its log-probabilities."""
    yield from agent.scorer.score_choices([item for item in items if isinstance(item, Choice)])
    if written := [item for item in items if isinstance(item, Continuation)]:
        yield from agent.scorer.score_replies(written, temperature, entropy_gradient)


class Rescorer:
    """Runs the policy on segments."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._recomputed: list[Any] = []
        if policy.options.gradient_checkpointing:
            network = policy.model.network
            network.activation_checkpointing_enable({"use_reentrant": False})
            modules = network.modules()
            self._recomputed = [m for m in modules if isinstance(m, GradientCheckpointingLayer)]

    def score(
        self, segments: Sequence[Segment], heat: float = 1.0, entropy_gradient: bool = True
    ) -> Iterator[Scored]:
        """A micro-batch at a time, with gradients: call backward on each to bound the memory.

        `heat` is a factor on the temperature of replies.
        """
        for adapter in dict.fromkeys(segment.adapter for segment in segments):
            agent, by_item = self._policy.member(adapter), defaultdict(list)
            for segment in segments:
                if segment.adapter == adapter:
                    item = as_item(agent, segment)
                    item = self._policy.as_learned(item) if isinstance(item, Choice) else item
                    by_item[item].append(segment)
            with self._checkpointing():
                packs = self._packs(agent, list(by_item), heat, entropy_gradient)
                while pack := self._next(packs):
                    yield _joined({s: own for item, own in pack.items() for s in by_item[item]})

    @torch.no_grad()
    def log_probabilities(self, segments: Sequence[Segment]) -> dict[Segment, list[float]]:
        found: dict[Segment, list[float]] = {}
        for scored in self.score(segments):
            log_p = iter(scored.log_p.tolist())
            found |= {each: list(islice(log_p, len(each.entries))) for each in scored.segments}
        return found

    def _packs(
        self, agent: ModeAgent, items: list[Item], heat: float, gradient: bool
    ) -> Iterator[dict[Any, Any]]:
        if held := _take_held(agent, items):
            yield held
        rest = [item for item in items if item not in held]
        yield from scored_packs(agent, rest, heat * self._policy.settings.temperature, gradient)

    def _next(self, packs: Iterator[dict[Any, Any]]) -> dict[Any, Any] | None:
        # Only round the forward pass: backward runs outside it.
        with self._policy.precision(keep_casts=False):
            return next(packs, None)

    @contextmanager
    def _checkpointing(self) -> Iterator[None]:
        """Layers recompute only in training mode. Their parts, with any dropout, stay out of it."""
        try:
            for layer in self._recomputed:
                layer.training = True
            yield
        finally:
            for layer in self._recomputed:
                layer.training = False


def _joined(pack: dict[Segment, Any]) -> Scored:
    """Beside its log-probabilities, a choice comes with `log_legal` and a reply with entropies."""
    segments, (log_p, extras) = list(pack), zip(*pack.values(), strict=True)
    if not segments[0].is_choice:
        return Scored(segments, torch.cat(log_p), torch.cat(extras))
    log_legal = {at: own for at, own in enumerate(extras) if own is not None}
    return Scored(segments, torch.cat(log_p), log_legal=log_legal)


def _take_held(agent: ModeAgent, items: Collection[Item]) -> dict[Choice, MoveScores]:
    """The scores that play has left, if enough of them are wanted to repay their backward pass."""
    if not (isinstance(agent, ChoosingAgent) and torch.is_grad_enabled()):
        return {}
    held, agent.held = agent.held, {}
    wanted = {item: held[item] for item in items if isinstance(item, Choice) and item in held}
    return wanted if 2 * len(wanted) >= len(held) else {}
