"""The terms that hold the policy back: to its anchor, to its starting model and to legal text."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from selfplay.losses.segments import Experience, Scored, Segment
from selfplay.losses.terms import BuiltInTerm, Term, log_per_entry
from selfplay.parts import IN_CHOOSE_MODE, Needs, needs_key

if TYPE_CHECKING:
    from torch import Tensor

WHOLE_EVERY = 4
"""Reading a choice's moves whole is dear, so `LegalText` takes one choice in so many."""
_WATCHED_SEGMENTS = {"choose": 16, "reply": 2, "reason": 2}
_FORGOTTEN, _LEAST_PROBABILITY = 0.01, 1e-6
_IS_FREE = Needs("an objective that has the anchor score no texts", lambda r: not r.consults_anchor)

Shares = dict[str, float]
"""A number for each move."""


class Penalty(BuiltInTerm):
    """A term that a user's objective is given in `Scores.penalty`."""

    is_penalty = True


def kl_from(
    reference: str, scored: Scored, term: Term, metric: str, backwards: bool = False
) -> Tensor | None:
    """Each segment's KL divergence from a reference, which `term` logs; None if none has it."""
    if not any(reference in segment.references for segment in scored.segments):
        return None
    present, log_p = scored.reference(reference)
    kl = scored.kl(log_p, scored.log_p) if backwards else scored.kl(scored.log_p, log_p)
    log_per_entry(term, metric, scored, kl, present)
    return kl


class Anchor(Penalty):
    """The KL divergence from the policy's recent past. It damps the circling round an equilibrium.

    That past is a trailing copy of the `weights`, or a moving mean of each situation's `moves`. The
    mean takes no pass of the model, and it is over wordings too, so it holds each wording to what
    the others play. Nothing else would: mixed moves are equally good, so the returns say little.
    """

    anchor_weight: float = Field(0.0, ge=0)
    anchor: Annotated[Literal["moves", "weights"], needs_key("anchor_weight"), _IS_FREE] = "weights"
    anchor_rate: float = Field(0.1, gt=0, le=1)

    @property
    def consulted_reference(self) -> str | None:
        return "anchor" if self.anchor_weight and self.anchor == "weights" else None

    def prepare(self, experience: Experience, learner: Any) -> None:
        if not (self.anchor_weight and self.anchor == "moves"):
            return
        present = _policies(experience.segments)
        anchors = self._follow(present, experience.step)
        for segment in experience.segments:
            if not (policy := present.get(segment.situation)):
                continue
            anchor = anchors[segment.situation]
            if segment.is_choice:
                segment.references["anchor"] = [anchor[move] for move in segment.entries]
            elif segment.move in policy:  # Each token stands as far from the anchor as its move.
                gap = anchor[segment.move] - math.log(policy[segment.move])
                segment.references["anchor"] = [log_p + gap for log_p in segment.sampled_from]

    def _batch_loss(self, scored: Scored) -> Tensor | None:
        # Backwards, it still pulls on a wording under which a move has died out.
        backwards = self.anchor == "moves" and scored.is_choice
        kl = kl_from("anchor", scored, self, "anchor kl", backwards)
        return None if kl is None else self.anchor_weight * kl

    def _follow(self, present: dict[str, Shares], step: int) -> dict[str, Shares]:
        """Take in a step's play. Returns the logarithms of the means as they stood before.

        In a step that a situation misses, its past only fades. What that lacks of 1 is then taken
        from the present play.
        """
        pasts, anchors = self.state.get("past", {}), {}
        for name, policy in present.items():
            past = pasts.get(name, {})
            rest = max(0.0, 1 - sum(past.values()))
            mean = {
                m: max(past.get(m, 0) + rest * p, _LEAST_PROBABILITY) for m, p in policy.items()
            }
            anchors[name] = {move: math.log(p) for move, p in _normalised(mean).items()}
        if step != self.state.get("step"):  # A step in stages comes more than once.
            pasts = {
                name: {move: (1 - self.anchor_rate) * share for move, share in past.items()}
                for name, past in pasts.items()
                if sum(past.values()) > _FORGOTTEN
            }
        for name, policy in present.items():
            past = pasts.setdefault(name, {})
            for move, probability in policy.items():
                past[move] = past.get(move, 0.0) + self.anchor_rate * probability
        self.state.update(past=pasts, step=step)
        return anchors


def _policies(segments: Sequence[Segment]) -> dict[str, Shares]:
    """How each situation was played: by its choices' probabilities, or its valid replies' moves."""
    sums: dict[str, Shares] = defaultdict(lambda: defaultdict(float))
    for segment in (each for each in segments if each.turns):
        if segment.is_choice:
            for move, log_p in zip(segment.entries, segment.sampled_from, strict=True):
                sums[segment.situation][move] += segment.turns * math.exp(log_p)
        elif segment.move is not None:
            sums[segment.situation][segment.move] += segment.turns
    return {name: _normalised(own) for name, own in sums.items()}


def _normalised(shares: Shares) -> Shares:
    total = sum(shares.values())
    return {move: share / total for move, share in shares.items()}


class StartingModel(Penalty):
    """The KL divergence from the model as the run began. At weight 0 it is only measured."""

    kl_weight: float = Field(0.0, ge=0)

    @property
    def consulted_reference(self) -> str | None:
        return "start" if self.kl_weight else None

    def prepare(self, experience: Experience, learner: Any) -> None:
        policy, segments = learner.policy, experience.segments
        if not self.kl_weight and policy.adapted and learner.options.is_checkpoint(experience.step):
            gap = math.ceil(len(segments) / _WATCHED_SEGMENTS[policy.options.mode])
            learner.consult("start", segments[::gap])

    def _batch_loss(self, scored: Scored) -> Tensor | None:
        kl = kl_from("start", scored, self, "kl")
        return None if kl is None else self.kl_weight * kl


class LegalText(Penalty):
    """Minus the log-probability of writing a legal move unaided.

    Alone, that would raise the likeliest move most, until no other was played. So what the legal
    moves still lack is shared among them evenly.
    """

    legal_weight: Annotated[float, IN_CHOOSE_MODE] = Field(0.0, ge=0)

    def _batch_loss(self, scored: Scored) -> Tensor | None:
        import torch

        if not scored.log_legal:
            return None
        certain = scored.log_p.new_zeros(())
        places = range(len(scored.segments))
        log_legal = torch.stack([scored.log_legal.get(at, certain) for at in places])
        even = log_legal.detach().expm1() * scored.means(scored.log_p)
        return WHOLE_EVERY * self.legal_weight * (even - log_legal)
