"""An objective of your own, which compares two rollouts of a deal.

Try: --set objective=py:examples/objective.py:PreferBetter --set group_size=2
"""

from collections import defaultdict
from functools import partial

from selfplay import Loss, Objective


class PreferBetter(Objective):
    """Makes the first move of a group's best rollout likelier than that of its worst."""

    sharpness: float = 1.0

    def losses(self, experience):
        groups = defaultdict(list)
        for played in experience.trajectories:
            if played.turns and experience.segment(played, played.turns[0]):
                groups[played.group].append(played)
        losses = []
        for group in groups.values():
            group.sort(key=lambda played: played.payoff)
            worst, best = group[0], group[-1]
            if best.payoff > worst.payoff:
                segments = [experience.segment(p, p.turns[0]) for p in (best, worst)]
                taken = [segments[0].taken(best.turns[0]), segments[1].taken(worst.turns[0])]
                losses.append(Loss(segments, partial(self.loss, *taken, len(groups))))
        return losses

    def loss(self, best_taken, worst_taken, groups, best, worst):
        margin = best.log_p[best_taken].sum() - worst.log_p[worst_taken].sum()
        # The penalty holds the KL from the anchor and the starting model, if the recipe asks.
        return (-(self.sharpness * margin).sigmoid().log() + best.penalty) / groups
