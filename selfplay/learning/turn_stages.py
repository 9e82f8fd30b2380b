"""SeeUPO: a step's updates in stages, from the seats' last turns back to their first.

An earlier turn's advantage is weighted by how much likelier the later turns of its trajectory have
become. It is thus judged by what the policy does afterwards now, and not by what it did in play.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from selfplay.credit.advantages import scaled
from selfplay.learning.learner import Learner
from selfplay.losses.segments import Experience

_LARGEST_LOG_RATIO = math.log(4)


def last_turns_first(whole: Experience, stages: int, learner: Learner) -> Iterator[Experience]:
    """Stage n has each seat's turn n, and the last all later turns too. Learn each as it comes."""
    log_ratios = [0.0] * len(whole.trajectories)
    for number in reversed(range(stages)):
        part = slice(number, None if number == stages - 1 else number + 1)
        cut = [replace(p, turns=p.turns[part], weights=p.weights[part]) for p in whole.trajectories]
        weighted = [
            scaled(own[part], [math.exp(min(log_ratio, _LARGEST_LOG_RATIO))] * len(own[part]))
            for log_ratio, own in zip(log_ratios, whole.advantages, strict=True)
        ]
        stage = replace(whole, trajectories=cut, advantages=weighted)
        for played in cut:
            for turn in played.turns:
                pairs = stage.segments_of(played, turn), whole.segments_of(played, turn)
                for segment, same in zip(*pairs, strict=True):
                    segment.sampled_from = same.sampled_from
        if stage.segments:
            yield stage
        now = learner.rescorer.log_probabilities(stage.segments if number else [])
        for at, played in enumerate(cut if now else ()):
            log_ratios[at] += sum(
                now[segment][entry] - segment.sampled_from[entry]
                for turn in played.turns
                for segment in stage.segments_of(played, turn)
                for entry in segment.taken(turn)
            )
