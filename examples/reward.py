"""A reward of your own. Try: --set reward=py:examples/reward.py:TurnCost --set turn_cost=0.1"""

from selfplay import Reward, Trajectory


class TurnCost(Reward):
    """Charges for every turn, so that a quick win is worth more than a slow one."""

    turn_cost: float = 0.02  # A field is a key of the recipe.

    def rewards(self, trajectory: Trajectory) -> list[float]:
        return [-self.turn_cost for _ in trajectory.turns]
