"""Agents that use no language model."""
