"""Whether a trained policy is still a language model: it writes legal moves, and reads prose."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from agents.local.choosing import ChoosingAgent
from agents.local.replying import ReplyingAgent
from arena.records import Match
from selfplay.learning.policy import Policy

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
        (role, turn.prompt, turn.legal_moves, turn.reply.tokens or ()): None
        for role, turn in turns
        if len(turn.legal_moves) > 1
    }
    found = []
    for role, prompt, moves, thought in list(distinct)[:_MOST_CHOICES]:
        agent = policy.member(role)
        assert not isinstance(agent, ReplyingAgent)
        if isinstance(agent, ChoosingAgent):
            choice = agent.choice(prompt, moves)
        else:
            choice = agent.choice(prompt, moves, thought)
        with policy.precision():
            (scored,) = agent.scorer.score_choices([replace(choice, whole=True)])
        found += [
            each.log_legal.exp().item() for each in scored.values() if each.log_legal is not None
        ]
    return found
