"""Models that run in this process. Only `settings` can be imported without torch."""
