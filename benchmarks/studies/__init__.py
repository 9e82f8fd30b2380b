"""Methods that need a game or a measure of their own, each beside its control."""
