"""Plays matches and stores nothing. `runner.py` is the way in."""
