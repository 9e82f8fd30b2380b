"""Our games inside other trainers. An adapter needs the extra of its name."""
