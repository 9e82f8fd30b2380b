"""Measurements of one agent or one game."""
