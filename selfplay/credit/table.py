"""The estimators by name."""

from selfplay.credit import alignment, archer, challenges, critics, estimators, hiper, trees, vrpo
from selfplay.credit.estimators import Estimator

ESTIMATORS: dict[str, type[Estimator]] = {
    "none": estimators.NoBaseline,
    "rae": estimators.Rae,
    "mars": estimators.Mars,
    "agentwise": estimators.Agentwise,
    "grpo": estimators.Grpo,
    "rloo": estimators.Rloo,
    "magrpo": estimators.Rloo,
    "turn_gae": critics.TurnGae,
    "hierarchical": critics.Hierarchical,
    "sweet_rl": critics.SweetRl,
    "vrpo": vrpo.Vrpo,
    "archer": archer.Archer,
    "hiper": hiper.Hiper,
    "self_challenging": challenges.SelfChallenging,
    "aligned": alignment.Aligned,
    "tree_grpo": trees.TreeGrpo,
    "branpo": trees.Branpo,
    "at2po": trees.At2po,
}
