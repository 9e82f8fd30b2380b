"""Makes a run of matches that were played elsewhere."""
