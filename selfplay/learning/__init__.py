"""The model in training: its adapters, references, learners and checkpoints."""
