"""Rollouts and training beside plain transformers code: the same model, prompts and float32.

Each side runs in turn in a process of its own, which gives its peak memory. Tokens are those that
enter the model, padding included. Name rows as arguments to run only those.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

import agents
import selfplay
from agents.prompts.messages import choose_messages
from arena.engine.referee import Limits
from arena.records import Turn
from benchmarks.plain_transformers import BATCH, Plain
from selfplay import trainer
from selfplay.estimators.trajectories import Trajectory, trajectories
from selfplay.learning.learner import Learner
from selfplay.learning.options import LearnerOptions, PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.objectives.experience import Experience
from selfplay.objectives.policy_gradient import Reinforce
from tests.support import REAL_MODEL, first_decision, self_play

NEW_TOKENS, SAMPLED_TURNS = 32, 32


@dataclass
class Cost:
    seconds: float = 0.0
    tokens: float = 0
    turns: list[Turn] = field(default_factory=list)
    megabytes: int = 0


@contextmanager
def metered() -> Iterator[Cost]:
    cost, embed = Cost(), torch.nn.Embedding.forward

    def counted(layer: Any, ids: torch.Tensor) -> torch.Tensor:
        cost.tokens += ids.numel()
        return embed(layer, ids)

    with patch.object(torch.nn.Embedding, "forward", counted):
        started = time.perf_counter()
        yield cost
        cost.seconds = time.perf_counter() - started


def our_step(game: str, matches: int, measured: int) -> Cost:
    """Step number `measured` of a real run: play, storage, advantages and one update."""
    step, costs, turns = trainer.Trainer.step, [], []

    def timed(*arguments: Any) -> dict[str, float]:
        with metered() as cost:
            metrics = step(*arguments)
        costs.append(cost)
        if len(costs) == measured:
            raise KeyboardInterrupt
        return metrics

    def noted(*arguments: Any) -> list[Trajectory]:
        batch = trajectories(*arguments)
        turns[:] = [turn for played in batch for turn in played.turns if len(turn.legal_moves) > 1]
        return batch

    recipe = {"games": game, "matches_per_step": matches, "baselines": [], "device": "cpu"}
    recipe |= {"objective": "reinforce", "updates_per_step": 1, "learning_rate": 1e-5}
    with (
        TemporaryDirectory() as out,
        patch.object(trainer.Trainer, "step", timed),
        patch.object(trainer, "trajectories", noted),
        suppress(KeyboardInterrupt),
    ):
        selfplay.train("kuhn", out, **recipe)
    return Cost(costs[-1].seconds, costs[-1].tokens, turns)


def plain_step(turns: list[Turn]) -> Cost:
    """Timed on a sample of the turns, and scaled."""
    plain, sample = Plain(REAL_MODEL), Random(0).sample(turns, SAMPLED_TURNS)
    prompts = [turn.prompt for turn in sample]
    with metered() as cost:
        plain.learn(prompts, plain.choose(prompts, [turn.legal_moves for turn in sample]).tolist())
    scale = len(turns) / len(sample)
    return Cost(cost.seconds * scale, cost.tokens * scale)


def our_rollouts(game: str) -> Cost:
    """One turn of each match, since the untrained model seldom writes a legal move."""
    agent = agents.make(f"hf:{REAL_MODEL},mode=reply,max_tokens={NEW_TOKENS},device=cpu")
    with metered() as cost:
        matches = self_play(game, agent, BATCH, Limits(retries=0, max_turns=1))
    cost.turns = [match.turns[0] for match in matches]
    return cost


def plain_rollouts(turns: list[Turn]) -> Cost:
    plain = Plain(REAL_MODEL, adapted=False)
    with metered() as cost:
        plain.generate([turn.prompt for turn in turns], NEW_TOKENS)
    return cost


def our_learning(turns: list[Turn]) -> Cost:
    objective = Reinforce()
    learner = Learner(
        Policy(PolicyOptions(mode="reply", device="cpu")), LearnerOptions(), objective
    )
    with metered() as cost:
        experience = Experience([Trajectory("", 0, "", 1, [], turns)], [[[1.0]] * len(turns)])
        learner.updates([objective.losses(experience)], [1e-5])
    return cost


def plain_learning(turns: list[Turn]) -> Cost:
    plain = Plain(REAL_MODEL)
    with metered() as cost:
        plain.learn([turn.prompt for turn in turns], [turn.reply.tokens for turn in turns])
    return cost


def packed_scoring() -> None:
    """Counts the linear layers' multiplications only, though attention's time is in the total."""
    agent, rules = agents.make(f"hf:{REAL_MODEL},device=cpu"), first_decision("tic_tac_toe").rules
    turns = [turn for match in self_play("tic_tac_toe", deals=24) for turn in match.turns]
    prompts = (choose_messages(rules, t.observation, t.legal_moves, None) for t in turns)
    choices = [
        agent.choice(agent.model.prompt(prompt), turn.legal_moves)
        for prompt, turn in zip(prompts, turns, strict=True)
    ]
    layers = agent.model.network.base_model.modules()
    weights = sum(layer.weight.numel() for layer in layers if isinstance(layer, torch.nn.Linear))
    square, shares = torch.randn(2048, 2048), []
    for _ in range(5):
        with metered() as multiplying:
            for _ in range(8):
                square @ square
        with metered() as scoring, torch.no_grad():
            list(agent.scorer.score(choices))
        peak = 8 * 2 * len(square) ** 3 / multiplying.seconds
        shares.append((2 * weights * scoring.tokens / scoring.seconds / peak, peak))
    share, peak = median(shares)
    print(f"packed scoring: {share:.0%} of {peak / 1e9:.0f} GFLOP/s, on {scoring.tokens:,} tokens")


def with_memory(work: Callable[..., Cost], *arguments: Any) -> Cost:
    cost = work(*arguments)
    cost.megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return cost


def apart(work: Callable[..., Cost], *arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(with_memory, work, *arguments).result()


def report(label: str, ours: Cost, plain: Cost, turns: list[Turn]) -> None:
    print(
        f"{label}: {plain.seconds / ours.seconds:.1f} times; {ours.seconds:.1f} s against "
        f"{plain.seconds:.1f}; {ours.tokens:,.0f} tokens against {plain.tokens:,.0f}; "
        f"{ours.megabytes:,} MB against {plain.megabytes:,}; "
        f"{len({turn.prompt for turn in turns})} distinct prompts in {len(turns)} turns",
        flush=True,
    )


def steps() -> None:
    # From its second step on, a run knows which prompts are frequent.
    for game, matches, measured in (("kuhn_poker", 512, 2), ("tic_tac_toe", 128, 1)):
        ours = apart(our_step, game, matches, measured)
        report(f"training step, {game}", ours, apart(plain_step, ours.turns), ours.turns)


def replies() -> None:
    for game in ("kuhn_poker", "tic_tac_toe,opening=2"):
        turns = (ours := apart(our_rollouts, game)).turns
        report(f"rollouts, {game}", ours, apart(plain_rollouts, turns), turns)
        report(f"learning, {game}", apart(our_learning, turns), apart(plain_learning, turns), turns)


if __name__ == "__main__":
    # In this order: a process that has used torch's threads must not fork.
    for rows in (steps, replies, packed_scoring):
        if rows.__name__ in sys.argv or len(sys.argv) == 1:
            rows()
