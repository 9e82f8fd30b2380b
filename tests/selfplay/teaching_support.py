"""Small rollouts written by hand, and a quick run that is stopped and continued."""

import math
from types import SimpleNamespace

import pytest
import torch

import arena
import selfplay
from agents import Attempt, Reply
from arena.records import Turn
from selfplay import Loss, Trajectory
from selfplay.losses.segments import Experience, Scored, Scores
from selfplay.losses.terms import LossSum
from tests.support import KUHN

QUICK = {"steps": 2, "matches_per_step": 16, "checkpoint_every": 1, "evaluation_deals": 2}
PLAYED = {"a": 0.8, "b": 0.2}


def rollout(moves, payoff, deal=0, seat=0, tokens=None, chooses=None):
    """A turn for each letter. With `tokens` it writes, and then chooses only if told to."""
    policy = PLAYED if chooses or not tokens else None
    log_p = tuple(map(math.log, PLAYED.values())) if tokens else None
    reply = Reply(probabilities=policy, tokens=tokens, log_probabilities=log_p)
    turns = [
        Turn(seat, f"turn {number}", ("a", "b"), (Attempt(reply),), move)
        for number, move in enumerate(moves)
    ]
    return Trajectory("game", deal, "role", payoff, [0.0] * len(turns), turns, seat=seat)


def experience_of(*rollouts, progress=0.0):
    advantages = [[[played.payoff]] * len(played.turns) for played in rollouts]
    return Experience(rollouts, advantages, progress=progress)


def scored(segment, scores):
    alone = Scored([segment], scores.log_p)
    alone.entropy = alone.entropy if scores.entropy is None else scores.entropy[None]
    return alone


def values(loss, experience, scores):
    """The value of each part of a step's loss, where `scores` gives a segment's."""
    batch = loss.batch(experience, SimpleNamespace(consult=lambda *_: None))
    return [
        each.compute(*map(scores, each.segments))
        if isinstance(each, Loss)
        else loss.total(scored(each, scores(each)), [each])
        for each in batch
    ]


def total(terms, experience, probabilities):
    """The sum of the terms, where every segment has these probabilities or log-probabilities."""
    is_log = isinstance(probabilities, torch.Tensor)
    log_p = probabilities if is_log else torch.tensor(probabilities).log()
    return sum(values(LossSum(terms), experience, lambda _: Scores(log_p, torch.tensor(0.0))))


def same_after_a_stop(folder, **keys):
    """The metrics of a run, which ends with the same weights if it is stopped after step 1."""

    def stop(step, *_):
        if step == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        selfplay.train(KUHN, folder / "stopped", progress=stop, **QUICK | keys)
    weights = set()
    for name in ("stopped", "unbroken"):
        selfplay.train(KUHN, folder / name, **QUICK | keys)
        files = sorted((folder / name / "final").rglob("*.safetensors"))
        weights.add(b"".join(file.read_bytes() for file in files))
    assert len(weights) == 1
    assert all(weights)
    with arena.open_run(folder / "unbroken") as run:
        return run.metrics()
