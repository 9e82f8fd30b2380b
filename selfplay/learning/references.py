"""Other weights beside the policy's: copies that follow it, and what it first made of prose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from agents.prompts.messages import opening
from selfplay.learning.policy import Policy

_DROPPED = 1 << 16
"""bfloat16 is float32 without its low 16 bits."""
_TEXT = Path(__file__).with_name("rehearsed_text.txt")
"""Passages between blank lines. One of two lines is a question and its answer."""
_EVERY = 3


class WeightCopy:
    """A copy of the trained weights as they are now, which can follow them later.

    In `low_precision` it is bfloat16 and waits in the CPU's memory, which spares the GPU's.
    """

    def __init__(self, policy: Policy, weights: list[Tensor], low_precision: bool = False) -> None:
        """`weights` are the policy's, or one learner's shards of them."""
        self._policy, self._weights, self._low_precision = policy, weights, low_precision
        self.values = [
            weight.detach().to("cpu", torch.bfloat16) if low_precision else weight.detach().clone()
            for weight in weights
        ]

    @torch.no_grad()
    def follow(self, rate: float, seed: int = 0) -> None:
        """Move by this share of the way to the policy's weights. `seed` decides any rounding."""
        weights = self._weights
        generator = torch.Generator(weights[0].device).manual_seed(seed)
        for value, weight in zip(self.values, weights, strict=True):
            if self._low_precision:
                value.copy_(round_at_random(value.to(weight).lerp(weight, rate), generator))
            else:
                value.lerp_(weight, rate)

    @contextmanager
    def applied(self) -> Iterator[Policy]:
        """The policy with these values in the place of its own."""
        own = self.values  # The two sets change places, unless that would round the policy's.
        if self._low_precision:
            own = [torch.empty_like(weight) for weight in self._weights]
        self._exchange(self.values, own)
        try:
            yield self._policy
        finally:
            self._exchange(own, self.values)

    @torch.no_grad()
    def _exchange(self, incoming: Sequence[Tensor], outgoing: Sequence[Tensor]) -> None:
        for weight, source, target in zip(self._weights, incoming, outgoing, strict=True):
            before = weight.clone()
            weight.copy_(source)
            target.copy_(before)
        self._policy.weights_changed()


def round_at_random(exact: Tensor, generator: torch.Generator) -> Tensor:
    """From float32 to one of the two nearest bfloat16 values, so that the mean is `exact`.

    Rounding to the nearest would undo every move of less than half the gap between them.
    """
    bits = exact.view(torch.int32)
    noise = torch.empty_like(bits).random_(_DROPPED, generator=generator)
    return ((bits + noise) & -_DROPPED).view(torch.float32).bfloat16()


class Rehearsal:
    """A loss for reading prose unlike the starting model. Make it before any weight changes.

    The text teaches nothing, since the target is the starting model's own prediction. Evaluation
    uses another text.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy, model = policy, policy.model
        self._passages = []
        for passage in _TEXT.read_text(encoding="utf-8").strip().split("\n\n"):
            question, _, answer = passage.partition("\n")
            text = model.prompt(opening(None, question)) + answer if answer else question
            self._passages.append(model.template.encode(text)[: model.limit])
        with torch.no_grad():
            self._targets = [self._read(at).cpu() for at in range(len(self._passages))]

    def loss(self, update: int) -> Tensor | None:
        """The KL divergence a token on one passage. Only some updates have one, to save time."""
        if update % _EVERY:
            return None
        at = update // _EVERY % len(self._passages)
        log_p = self._read(at)
        target = self._targets[at].to(log_p)
        return _EVERY * torch.nn.functional.kl_div(
            log_p, target, reduction="batchmean", log_target=True
        )

    def _read(self, passage: int) -> Tensor:
        network = self._policy.model.network
        ids = torch.tensor([self._passages[passage]], device=network.device)
        with self._policy.precision(keep_casts=False):
            return network(input_ids=ids, use_cache=False).logits[0].float().log_softmax(1)
