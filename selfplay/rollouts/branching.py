"""Samplers that play a step's matches again from some of the policy's turns, and so grow trees.

All continuations of one position share its weight equally. Each deal therefore counts once however
often it was branched, and a seat's beliefs about what it cannot see stay those of ordinary play.
"""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import Any

from pydantic import Field

from arena.records import Fixture, Match, Turn
from games.registry import definition
from games.tasks import Tasks
from selfplay.credit.advantages import surprisal
from selfplay.credit.challenges import setting_moves
from selfplay.credit.estimators import pooled
from selfplay.credit.trajectories import POLICY
from selfplay.credit.trees import Trees
from selfplay.rollouts.options import SELF
from selfplay.rollouts.samplers import FreshDeals, TurnWeights

BranchPoint = tuple[Match, int]
"""A match, and the number of the turn that is played again."""


class Branches(FreshDeals):
    """Plays fresh deals, and then rounds with up to `branches` branches for each of them."""

    makes_branches = grows_trees = True

    branches: int = Field(1, ge=1, le=100)
    branch_rounds: int = Field(1, ge=1, le=100)

    @abstractmethod
    def branch_points(self, rounds: Sequence[Sequence[Match]], rng: Random) -> list[BranchPoint]:
        """Where the next round begins. A point that is listed twice gets two branches."""

    def more(self, rounds: Sequence[Sequence[Match]], rng: Random) -> Sequence[Fixture]:
        if len(rounds) > self.branch_rounds:
            return ()
        # Two rollouts of a deal may reach one position, so every branch has a number of its own.
        points = enumerate(self.branch_points(rounds, rng), start=sum(map(len, rounds)))
        return [match.branch(turn, rollout) for rollout, (match, turn) in points]

    def weights(self, matches: Sequence[Match]) -> TurnWeights:
        return Trees(matches).turn_weights()


class RandomBranches(Branches):
    """Tree-GRPO: branches at turns that are drawn at random.

    They are drawn from the whole step. Drawn within each match, a turn's chance would depend on how
    long its match went on, and so on the move that it made.
    """

    def branch_points(self, rounds: Sequence[Sequence[Match]], rng: Random) -> list[BranchPoint]:
        points = _all_points(rounds)
        return rng.choices(points, k=self.branches * len(rounds[0])) if points else []


class EntropyBranches(Branches):
    """AT2PO: branches at the turns of the step whose prompts have the highest entropy."""

    def branch_points(self, rounds: Sequence[Sequence[Match]], rng: Random) -> list[BranchPoint]:
        points = _all_points(rounds)
        rng.shuffle(points)  # Turns with one prompt are tied.
        turns = [match.turns[number] for match, number in points]
        # A written reply only estimates its entropy, so a prompt's replies are pooled.
        prompts = pooled([turn.prompt for turn in turns], [[_entropy(turn)] for turn in turns])
        ranked = sorted(range(len(points)), key=lambda at: -prompts[at].mean)
        return [points[at] for at in ranked[: self.branches * len(rounds[0])]]


class LateBranches(Branches):
    """BranPO: branches at a match's last turn, and a turn earlier while all its endings agree."""

    def branch_points(self, rounds: Sequence[Sequence[Match]], rng: Random) -> list[BranchPoint]:
        endings = defaultdict(set)
        for branch in (match for own in rounds[1:] for match in own if match.returns):
            endings[branch.branching and branch.branching.parent].add(branch.returns)
        points = []
        for match in rounds[0]:
            turns = open_turns(match)
            if len(turns) >= len(rounds) and endings[match.id] <= {match.returns}:
                points += [(match, turns[-len(rounds)])] * self.branches
        return points


class Challenges(Branches):
    """Self-Challenging: tries each task that the policy has set `branches` more times."""

    def branch_points(self, rounds: Sequence[Sequence[Match]], rng: Random) -> list[BranchPoint]:
        tasks = ((match, setting_moves(match)) for match in rounds[0] if match.returns)
        return [(match, at) for match, at in tasks if 0 < at < len(match.turns)] * self.branches

    def weights(self, matches: Sequence[Match]) -> TurnWeights:
        return {}  # Each try counts in full: that a task counts for more is the point.

    def conflict_with(self, recipe: Any) -> str | None:
        if not any(isinstance(definition(game), Tasks) for game in recipe.games):
            return "challenges needs a game with tasks, such as tic_tac_toe,task_moves=3"
        if recipe.estimator != "self_challenging" or [*recipe.opponents] != [SELF]:
            return "challenges needs estimator=self_challenging, and no opponent but self"
        return super().conflict_with(recipe)


def open_turns(match: Match) -> list[int]:
    """The numbers of the turns at which the policy could have done something else."""
    return [
        number
        for number, turn in enumerate(match.turns if match.returns else ())
        if match.seats[turn.seat] == POLICY and (len(turn.legal_moves) > 1 or turn.reply.tokens)
    ]


def _all_points(rounds: Sequence[Sequence[Match]]) -> list[BranchPoint]:
    return [(match, number) for own in rounds for match in own for number in open_turns(match)]


def _entropy(turn: Turn) -> float:
    """Of the moves, where their probabilities are known; else an estimate for one token."""
    if policy := turn.reply.probabilities:
        return -sum(p * math.log(p) for p in policy.values() if p)
    return surprisal(turn)
