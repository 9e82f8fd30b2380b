"""Which matches a step plays, against whom, and where."""
