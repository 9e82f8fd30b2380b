"""Choose mode beside plain transformers code: the same model, prompts and float32.

Each side runs in turn in a process of its own, which gives its peak memory. Tokens are those that
enter the model, padding included. Name rows as arguments to run only those.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

import agents
import selfplay
from agents.prompts.messages import choose_messages
from arena.records import Turn
from benchmarks.metering import Cost, apart, arithmetic_limit, linear_weights, metered, report
from benchmarks.plain_transformers import Plain
from selfplay import trainer
from selfplay.credit import advantages as credit
from selfplay.credit.trajectories import Trajectory, trajectories
from tests.support import KUHN, REAL_MODEL, first_decision, self_play

SAMPLED_TURNS = 32


@contextmanager
def first_steps(count: int) -> Iterator[list[Cost]]:
    """The cost of each step of a training run, which is stopped after `count` of them."""
    step, costs = trainer.Trainer.step, []

    def timed(*arguments: Any) -> dict[str, float]:
        with metered() as cost:
            metrics = step(*arguments)
        costs.append(cost)
        if len(costs) == count:
            raise KeyboardInterrupt
        return metrics

    with patch.object(trainer.Trainer, "step", timed), suppress(KeyboardInterrupt):
        yield costs


def our_step(game: str, matches: int, measured: int, model: str = REAL_MODEL) -> Cost:
    """Step number `measured` of a real run: play, storage, advantages and one update."""
    turns = []

    def noted(*arguments: Any) -> list[Trajectory]:
        batch = trajectories(*arguments)
        turns[:] = [turn for played in batch for turn in played.turns if len(turn.legal_moves) > 1]
        return batch

    recipe = {"games": game, "matches_per_step": matches, "baselines": [], "device": "cpu"}
    recipe |= {"objective": "reinforce", "updates_per_step": 1, "learning_rate": 1e-5}
    with (
        TemporaryDirectory() as out,
        patch.object(credit, "trajectories", noted),
        first_steps(measured) as costs,
    ):
        selfplay.train(KUHN, out, model=model, **recipe)
    return Cost(costs[-1].seconds, costs[-1].tokens, turns)


def plain_step(turns: list[Turn]) -> Cost:
    """Timed on a sample of the turns, and scaled."""
    plain, sample = Plain(REAL_MODEL), Random(0).sample(turns, SAMPLED_TURNS)
    prompts = [turn.prompt for turn in sample]
    with metered() as cost:
        plain.learn(prompts, plain.choose(prompts, [turn.legal_moves for turn in sample]).tolist())
    scale = len(turns) / len(sample)
    return Cost(cost.seconds * scale, cost.tokens * scale)


def packed_scoring() -> None:
    """Counts the linear layers' multiplications only, though attention's time is in the total."""
    agent, rules = agents.make(f"hf:{REAL_MODEL},device=cpu"), first_decision("tic_tac_toe").rules
    turns = [turn for match in self_play("tic_tac_toe", deals=24) for turn in match.turns]
    prompts = (choose_messages(rules, t.observation, t.legal_moves, None) for t in turns)
    choices = [
        agent.choice(agent.model.prompt(prompt), turn.legal_moves)
        for prompt, turn in zip(prompts, turns, strict=True)
    ]
    with metered() as scoring, torch.no_grad():
        list(agent.scorer.score(choices))
    rate = 2 * linear_weights(agent.scorer.decoder) * scoring.tokens / scoring.seconds
    peak = arithmetic_limit()
    print(f"packed scoring: {rate / peak:.0%} of {peak / 1e9:.0f} GFLOP/s")


def steps() -> None:
    # From its second step on, a run knows which prompts are frequent.
    for game, matches, measured in (("kuhn_poker", 512, 2), ("tic_tac_toe", 128, 1)):
        ours = apart(our_step, game, matches, measured)
        report(f"training step, {game}", ours, apart(plain_step, ours.turns), ours.turns)


if __name__ == "__main__":
    # In this order: a process that has used torch's threads must not fork.
    for rows in (steps, packed_scoring):
        if rows.__name__ in sys.argv or len(sys.argv) == 1:
            rows()
