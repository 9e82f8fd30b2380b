"""Our games for verifiers, which finds a taskset by the name of a top-level module.

PYTHONPATH=examples vf-eval arena_games --no-push -n 8 --env.taskset.game kuhn_poker \
    --env.out runs/verifiers -m MODEL --client.base-url http://127.0.0.1:8000/v1 \
    --client.api-key-var LOCAL_KEY
"""

from selfplay.bridges.verifiers import Deals, Game, OneRequest

__all__ = ["Deals", "Game", "OneRequest"]
