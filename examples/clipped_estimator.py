"""An estimator with a key. Try: --set estimator=py:examples/clipped_estimator.py:Clipped"""

from selfplay import Estimator


class Clipped(Estimator):
    """The return, cut off at `largest_advantage`."""

    largest_advantage: float = 1.0  # A field is a key of the recipe.

    def estimate(self, batch, policy):
        limit = self.largest_advantage
        for played in batch:
            self.log("clipped advantages", abs(played.payoff) > limit)
        return [max(-limit, min(played.payoff, limit)) for played in batch]
