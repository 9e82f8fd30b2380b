"""Improves a model through its context alone: a memory of insights, and evolving prompts."""
