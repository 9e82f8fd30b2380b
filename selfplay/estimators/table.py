"""The estimators by name."""

from selfplay.estimators import baselines, critics, groups
from selfplay.estimators.estimator import Estimator

ESTIMATORS: dict[str, type[Estimator]] = {
    "none": baselines.NoBaseline,
    "rae": baselines.Rae,
    "mars": baselines.Mars,
    "agentwise": groups.Agentwise,
    "grpo": groups.Grpo,
    "rloo": groups.Rloo,
    "magrpo": groups.Magrpo,
    "turn_gae": critics.TurnGae,
    "hierarchical": critics.Hierarchical,
}
