"""Plays many sessions at once, with OpenEnv's own client. A model would read `messages`.

arena serve kuhn_poker --opponent nash --out runs/served &
python examples/openenv_client.py http://127.0.0.1:8000
"""

import asyncio
import random
import sys

from openenv import GenericEnvClient


async def play(url: str, deal: int) -> float:
    rng = random.Random(deal)
    async with GenericEnvClient(base_url=url) as env:
        result = await env.reset(seed=deal)
        while not result.done:
            move = rng.choice(result.observation["legal_moves"])
            result = await env.step({"text": f"<answer>{move}</answer>"})
        return result.reward


async def main(url: str, sessions: int = 64) -> None:
    returns = await asyncio.gather(*(play(url, deal) for deal in range(sessions)))
    print(f"Mean return over {sessions} matches: {sum(returns) / sessions:+.2f}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
