"""Plans tournaments and plays them into a run."""
