"""Scores segments under the weights that the policy has now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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


class Rescorer:
    """Runs the model on segments. It alone knows how each mode turns one into tokens."""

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
                    by_item[self._item(agent, segment)].append(segment)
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

    def _item(self, agent: ModeAgent, segment: Segment) -> Choice | Continuation:
        if isinstance(agent, ChoosingAgent):
            return self._policy.as_learned(agent.choice(segment.prompt, segment.entries))
        if isinstance(agent, ReasoningAgent) and segment.thought:
            choice = agent.choice(segment.prompt, segment.entries, segment.thought)
            return self._policy.as_learned(choice)
        prompt = self._policy.model.prompt_tokens(segment.prompt, len(segment.entries))
        return Continuation(prompt, segment.entries)

    def _packs(
        self, agent: ModeAgent, items: list[Any], heat: float, gradient: bool
    ) -> Iterator[dict[Any, Any]]:
        choices = [item for item in items if isinstance(item, Choice)]
        if held := _take_held(agent, choices):
            yield held
        yield from agent.scorer.score_choices([choice for choice in choices if choice not in held])
        if written := [item for item in items if isinstance(item, Continuation)]:
            temperature = heat * self._policy.settings.temperature
            yield from agent.scorer.score_replies(written, temperature, gradient)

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


def _take_held(agent: ModeAgent, choices: Sequence[Choice]) -> dict[Choice, MoveScores]:
    """The scores that play has left, if enough of them are wanted to repay their backward pass."""
    if not (isinstance(agent, ChoosingAgent) and torch.is_grad_enabled()):
        return {}
    held, agent.held = agent.held, {}
    wanted = {choice: held[choice] for choice in choices if choice in held}
    return wanted if 2 * len(wanted) >= len(held) else {}
