"""Keeps a policy a language model: a loss for reading ordinary text unlike the starting model.

The text teaches nothing, since the target is the starting model's own prediction. Evaluation uses
another text.
"""

from pathlib import Path

import torch
from torch import Tensor

from agents.prompts.messages import opening
from selfplay.learning.policy import Policy

_TEXT = Path(__file__).with_name("rehearsed_text.txt")
"""Passages between blank lines. One of two lines is a question and its answer."""
_EVERY = 3


class Rehearsal:
    """Some passages, and what the starting model made of them. Make it before weights change."""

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
