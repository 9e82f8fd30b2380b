"""From advantages to a loss: segments, and the objectives on them.

Nothing here imports torch at the top, so that a recipe is checked before torch is loaded.
"""
