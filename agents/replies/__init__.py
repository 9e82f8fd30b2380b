"""From a model's text to a move and a message."""
