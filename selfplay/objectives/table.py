"""The objectives by name."""

from selfplay.objectives.mirror import Mirror
from selfplay.objectives.objective import Objective
from selfplay.objectives.policy_gradient import Ppo, Reinforce

OBJECTIVES: dict[str, type[Objective]] = {"reinforce": Reinforce, "ppo": Ppo, "mirror": Mirror}
