"""Agents choose moves: baselines, local models, API models and the user's own classes."""

from agents.registry import make
from agents.replies.parsing import parse_move
from agents.types import Agent, Attempt, ContextOverflow, Decision, Reply, ServerFault, Usage

__all__ = [
    "Agent",
    "Attempt",
    "ContextOverflow",
    "Decision",
    "Reply",
    "ServerFault",
    "Usage",
    "make",
    "parse_move",
]
