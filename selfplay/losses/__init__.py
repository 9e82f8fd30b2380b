"""From advantages to a loss: segments, and the terms that are summed over them.

Nothing here imports torch at the top, so that a recipe is checked before torch is loaded.
"""
