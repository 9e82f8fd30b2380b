from .api import evolve, train
from .auditing.trials import audit
from .bridges.collecting import collect
from .credit.estimators import Estimator
from .credit.rewards import Reward
from .credit.trajectories import Trajectory
from .curation import curate
from .evaluation.transferring import transfer
from .learning.exporting import export
from .learning.merging import merge
from .losses.terms import Loss, Objective, Term
from .recipe.files import recipes
from .rollouts.samplers import Sampler

__all__ = [
    "Estimator",
    "Loss",
    "Objective",
    "Reward",
    "Sampler",
    "Term",
    "Trajectory",
    "audit",
    "collect",
    "curate",
    "evolve",
    "export",
    "merge",
    "recipes",
    "train",
    "transfer",
]
