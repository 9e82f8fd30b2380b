"""Whether a trained policy is still a language model: it writes legal moves, and reads prose."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from agents.local.replying import ReplyingAgent
from arena.records import Match
from selfplay.learning.policy import Policy
from selfplay.learning.rescoring import as_item
from selfplay.losses.segments import segments_for

_TEXT = Path(__file__).with_name("ordinary_text.txt")
_MOST_CHOICES = 4


def paragraphs() -> list[str]:
    """Ordinary text, which has nothing to do with games. No run trains on it."""
    return _TEXT.read_text(encoding="utf-8").strip().split("\n\n")


@torch.no_grad()
def text_loss(policy: Policy) -> float:
    """Nats a token on the `paragraphs`."""
    model, losses = policy.model, []
    policy.member(next(iter(policy.settings.roles), None))  # Not whichever role played last.
    for paragraph in paragraphs():
        tokens = model.tokenizer(paragraph).input_ids[: model.limit]
        ids = torch.tensor([tokens], device=model.network.device)
        with policy.precision():
            logits = model.network(input_ids=ids, use_cache=False).logits[0, :-1].float()
        losses += torch.nn.functional.cross_entropy(logits, ids[0, 1:], reduction="none").tolist()
    return fmean(losses)


@torch.no_grad()
def legal_probabilities(policy: Policy, matches: Sequence[Match], name: str) -> list[float]:
    """For turns that it played as `name`, the chance that it writes a legal move unaided.

    Where it wrote its reply, that is 1 or 0. A choice is read again with every token of its moves,
    which is dear, so only the first few are. It must have the wording that it played with.
    """
    turns = [(m.roles[t.seat], t) for m in matches for t in m.turns if m.seats[t.seat] == name]
    if isinstance(policy.member(turns[0][0]) if turns else None, ReplyingAgent):
        return [float(turn.attempts[0].problem is None) for _, turn in turns]
    distinct = {
        (role, turn.prompt, turn.legal_moves, turn.reply.tokens): (role, turn)
        for role, turn in turns
        if len(turn.legal_moves) > 1
    }
    found = []
    for role, turn in list(distinct.values())[:_MOST_CHOICES]:
        agent = policy.member(role)
        choice: Any = as_item(agent, segments_for(turn, None)[-1])
        with policy.precision():
            (scored,) = agent.scorer.score_choices([replace(choice, whole=True)])
        found += [legal.exp().item() for _, legal in scored.values() if legal is not None]
    return found
