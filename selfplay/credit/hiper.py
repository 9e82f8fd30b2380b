"""HiPER: credit within a subgoal's stretch of moves, across the stretches, and for switching.

It is for a game with the option `subgoals`. The upper value is a position's before a goal is
chosen, and the lower value is that with a goal.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from games.registry import definition
from games.subgoals import SWITCHES, Stage, Subgoals, asking, read_text
from selfplay.credit.critics import TurnGae, gae
from selfplay.credit.estimators import Estimates, StateReader
from selfplay.credit.trajectories import Batch, Trajectory


@dataclass(slots=True)
class Move:
    """One move in the game, with the turns about goals that came before it."""

    position: str
    stages: list[Stage] = field(default_factory=list)
    reward: float = 0.0
    old_goal: int | None = None
    goal: int | None = None
    switching: float = 0.0
    """1 if the seat switched and 0 if not, less the probability that it would."""


class Hiper(TurnGae):
    """Two critics, and an advantage for each of the three kinds of turn."""

    def estimate(self, batch: Batch, policy: StateReader) -> Estimates:
        from selfplay.credit.value_head import ValueHead

        moves = list(map(_moves, batch))
        texts = {
            "upper": [[asking(m.position, "goal", None) for m in own] for own in moves],
            "lower": [
                [asking(m.position, "move", goal) for m in own for goal in (m.goal, m.old_goal)]
                for own in moves
            ],
        }
        valued, heads = {level: list(map(replace, batch)) for level in texts}, {}
        for level, by_trajectory in texts.items():
            inputs = [
                [(policy.prompt(policy.with_rules(played.game, text)), ()) for text in own]
                for played, own in zip(batch, by_trajectory, strict=True)
            ]
            heads[level] = ValueHead(
                policy, valued[level], inputs, self.state.setdefault(level, {})
            )
            heads[level].annotate()

        estimates, for_upper, for_lower = [], [], []
        for own, *levels in zip(moves, *valued.values(), strict=True):
            upper, lower = ([value for (value,) in level.values] for level in levels)
            found = self.advantages(own, upper, lower[0::2], lower[1::2])
            estimates.append(
                [by[s] for move, by in zip(own, found, strict=True) for s in move.stages]
            )
            for_upper.append([[by["goal"]] if "goal" in by else [] for by in found])
            for_lower.append([each for by in found for each in ([by["move"]], [])])
            for move in own[1:]:
                self.log("switch rate", float("goal" in move.stages))
        heads["upper"].fit(for_upper, self.ridge)
        heads["lower"].fit(for_lower, self.ridge)
        return estimates

    def advantages(
        self, moves: list[Move], upper: list[float], lower: list[float], kept: list[float]
    ) -> list[dict[Stage, float]]:
        """For each move, by stage. `kept` has the lower values had each old goal been kept."""
        found: list[dict[Stage, float]] = [
            {"switch": move.switching * (high - low)}
            for move, high, low in zip(moves, upper, kept, strict=True)
        ]
        starts = [at for at, move in enumerate(moves) if "goal" in move.stages or not at]
        following = later = 0.0
        for start, end in reversed(list(pairwise([*starts, len(moves)]))):
            rewards = [move.reward for move in moves[start:end]]
            rewards[-1] += self.gamma * following
            within = gae(rewards, lower[start:end], self.gamma, self.gae_lambda)
            for at, advantage in enumerate(within, start):
                found[at]["move"] = advantage
            earned = sum(self.gamma**at * reward for at, reward in enumerate(rewards))
            later = earned - upper[start] + self.gamma ** len(rewards) * self.gae_lambda * later
            found[start]["goal"], following = later, upper[start]
        return found

    def conflict_with(self, recipe: Any) -> str | None:
        if plain := [game for game in recipe.games if not isinstance(definition(game), Subgoals)]:
            return f"hiper needs a game with subgoals, such as pig,subgoals=3, and not {plain[0]}"
        return super().conflict_with(recipe)


def _moves(played: Trajectory) -> list[Move]:
    moves, is_done = list[Move](), True
    for turn, reward in zip(played.turns, played.rewards, strict=True):
        position, stage, goal = read_text(turn.observation)
        if is_done:
            moves.append(Move(position, old_goal=goal))
        move, is_done = moves[-1], stage == "move" and turn.played
        move.stages.append(stage)
        move.reward, move.goal = move.reward + reward, goal
        if stage == "switch":
            chance = (turn.reply.probabilities or {}).get(SWITCHES[1], 0.5)
            move.switching = (turn.move == SWITCHES[1]) - chance
    return moves
