"""Why matches were lost: what each move cost, and what each agent's losses came from."""
