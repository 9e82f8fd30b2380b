"""An estimator of your own. Try: --set estimator=py:examples/estimator.py:median_baseline"""

from collections import defaultdict
from statistics import median

from selfplay import Trajectory


def median_baseline(batch: list[Trajectory], recipe: object, memory: dict) -> list[float]:
    """The return, less the median of this step's returns in the same game and role."""
    returns = defaultdict(list)
    for played in batch:
        returns[played.game, played.role].append(played.payoff)
    medians = {key: median(values) for key, values in returns.items()}
    return [played.payoff - medians[played.game, played.role] for played in batch]
