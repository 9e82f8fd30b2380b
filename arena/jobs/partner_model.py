"""Fits and calibrates a `PartnerModel` on the matches of a stored run."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.prompts.partner_model import COVERAGE, PartnerModel, Predictor, features
from arena.records import Match
from arena.store import Run
from games import InputError
from games.registry import definition, is_plain

_MOST_MATCHES, _MOST_SAMPLES, _MOST_FEATURES, _MOST_MOVES = 4000, 20_000, 500, 64
_LEAST_SAMPLES = 100
_SHRINKAGE = 1.0


class Sample(NamedTuple):
    """A seat's texts up to one of its turns, and the other's first move that it had not seen."""

    seed: int
    seat: int
    texts: list[str]
    move: str
    agent: str = ""
    """Who made that move."""


def read_partner_model(run: Run) -> PartnerModel:
    predictors = []
    for game in (spec for spec, stored in run.games().items() if stored.players == 2):
        ended = (m.id for m in run.summaries() if m.game == game and m.outcome == "finished")
        samples: list[Sample] = []
        for match in map(run.match, heapq.nsmallest(_MOST_MATCHES, ended)):
            samples += samples_in(match)
            if len(samples) > _MOST_SAMPLES:
                break
        first = set(sorted({sample.seed for sample in samples})[::2])
        halves = [[s for s in samples if (s.seed in first) == own] for own in (True, False)]
        if min(map(len, halves)) >= _LEAST_SAMPLES:
            predictors += [calibrated(_fitted(game, a), b) for a, b in (halves, halves[::-1])]
    if not predictors:
        raise InputError(
            f"a partner model needs a game of two players with {2 * _LEAST_SAMPLES} turns in "
            f"finished matches of several deals, and {run.folder} has none"
        )
    return PartnerModel(predictors=tuple(predictors), run_seed=run.settings().get("seed", 0))


def samples_in(match: Match) -> Iterator[Sample]:
    rules = definition(match.game) if is_plain(match.game) else None
    for seat in (0, 1):
        own = [at for at, turn in enumerate(match.turns) if turn.seat == seat]
        texts = [match.turns[at].observation for at in own]
        for count, at in enumerate(own, start=1):
            start = at - seat if rules and rules.is_simultaneous else at
            move = next((turn.move for turn in match.turns[start:] if turn.seat != seat), None)
            if move is not None:
                yield Sample(match.seed, seat, texts[:count], move, match.seats[1 - seat])


def calibrated(predictor: Predictor, held_out: Sequence[Sample]) -> Predictor:
    """With the highest threshold at which each agent's true move is kept `COVERAGE` of the time."""
    by_agent, thresholds = defaultdict(list), []
    for sample in held_out:
        by_agent[sample.agent].append(predictor.probabilities(sample.texts).get(sample.move, 0.0))
    for chances in by_agent.values():
        missed = math.floor((len(chances) + 1) * (1 - COVERAGE) + 1e-9)
        thresholds.append(sorted(chances)[missed - 1] if missed else 0.0)
    return predictor.model_copy(update={"threshold": min(thresholds)})


def _fitted(game: str, samples: Sequence[Sample]) -> Predictor:
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    moves = sorted(m for m, _ in Counter(s.move for s in samples).most_common(_MOST_MOVES))
    known = [sample for sample in samples if sample.move in moves]
    found = [features(sample.texts) for sample in known]
    counts = Counter(name for own in found for name in sorted(own))
    names = [name for name, _ in counts.most_common(_MOST_FEATURES)]
    inputs = np.array([[own.get(name, 0.0) for name in names] for own in found])
    truths = np.eye(len(moves))[[moves.index(sample.move) for sample in known]]

    def loss(flat: Any) -> tuple[float, Any]:
        log_p = log_softmax(inputs @ flat.reshape(len(names), -1), axis=1)
        slope = (inputs.T @ (np.exp(log_p) - truths)).ravel() + _SHRINKAGE * flat
        return _SHRINKAGE * flat @ flat / 2 - (truths * log_p).sum(), slope

    best = minimize(loss, np.zeros(len(names) * len(moves)), jac=True, method="L-BFGS-B")
    # Rounded, so that another machine's last digits seldom make it another agent.
    rows = best.x.reshape(len(names), -1).round(2) + 0.0
    seeds = sorted({sample.seed for sample in samples})
    weights = dict(zip(names, map(tuple, rows.tolist()), strict=True))
    return Predictor(game=game, seeds=tuple(seeds), moves=tuple(moves), weights=weights)
