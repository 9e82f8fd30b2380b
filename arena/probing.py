"""How far from optimal an agent plays: its policy in every situation, against a best response."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

import games
from agents import Agent
from arena.entrants import enter
from arena.records import Fixture, Turn
from arena.referee import Limits
from arena.runner import play_in_order
from games import InputError, Stopped
from games.solvers import Situation, situations

_RESAMPLES = 200


@dataclass(frozen=True, slots=True)
class Exploitability:
    exploitability: float
    """Chips a hand that a best response wins."""
    policy: dict[str, dict[str, float]]
    """Move probabilities for each text that the agent can be shown."""
    interval: tuple[float, float] | None = None
    """95%, where the policy was sampled; None where it is exact."""
    samples: int = 0
    """Replies asked for in each sampled situation."""
    failures: int = 0
    """Samples that failed or had no legal move. They are left out."""
    unanswered: int = 0
    """Situations without any legal move. They are counted as uniform play."""


def exploitability(
    game: str, agent: str | Agent, *, samples: int = 100, seed: int = 0
) -> Exploitability:
    """Exact if the agent's replies carry their probabilities, and otherwise sampled."""
    if samples < 1:
        raise InputError("samples must be at least 1")
    info = games.info(game)
    asked = situations(info.spec)
    entrant = enter(agent)
    entrant.check(info)
    player = entrant.build()

    def ask(situation_list: list[Situation], rollouts: range) -> list[Turn]:
        fixtures = (
            Fixture(info.spec, s.seed, s.seed, ("agent",) * 2, 0, seed * samples + r, s.history)
            for s in situation_list
            for r in rollouts
        )
        matches = play_in_order(fixtures, {"agent": player}, Limits(max_turns=1))
        if matches and all(match.outcome == "void" for match in matches):
            raise Stopped(f"{entrant.name} failed: {matches[0].reason}")
        return [match.turns[0] for match in matches if match.turns]

    first = ask(list(asked), range(1))
    policy = {t.observation: dict(t.reply.probabilities) for t in first if t.reply.probabilities}
    unknown = [situation for situation in asked if situation.text not in policy]
    if not unknown:
        return Exploitability(games.exploitability(info.spec, policy), policy)
    turns = first + ask(unknown, range(1, samples))
    tally = Counter((turn.observation, turn.move) for turn in turns)
    counts = {s.text: {move: tally[s.text, move] for move in s.moves} for s in unknown}
    return _estimate(info.spec, policy, counts, samples, seed)


def _estimate(
    game: str,
    known: dict[str, dict[str, float]],
    counts: Mapping[str, Mapping[str, int]],
    samples: int,
    seed: int,
) -> Exploitability:
    rng = np.random.default_rng(abs(seed))

    def policy(resampled: bool) -> dict[str, dict[str, float]]:
        rows = dict(known)
        for text, row in counts.items():
            seen = np.array(list(row.values()), dtype=float)
            # A little prior weight keeps a move that never came up possible.
            weights = rng.dirichlet(seen + 0.25) if resampled else seen + (not seen.any())
            rows[text] = dict(zip(row, (weights / weights.sum()).tolist(), strict=True))
        return rows

    estimate = games.exploitability(game, policy(resampled=False))
    draws = np.array([games.exploitability(game, policy(True)) for _ in range(_RESAMPLES)])
    # Noise only adds exploitability, so the draws lie high; the interval reaches as far down.
    low, high = np.quantile(draws, [0.025, 0.975])
    reach = max(high - estimate, estimate - low)
    answered = [sum(row.values()) for row in counts.values()]
    return Exploitability(
        estimate,
        policy(resampled=False),
        interval=(max(0.0, float(estimate - reach)), float(estimate + reach)),
        samples=samples,
        failures=samples * len(counts) - sum(answered),
        unanswered=answered.count(0),
    )
